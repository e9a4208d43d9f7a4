"""The styles of header, one to a module."""
