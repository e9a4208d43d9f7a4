"""Repairs for text that was copied from a web page."""
