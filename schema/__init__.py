"""The schemas, and the tools that turn them into generated/. Not part of the wheel."""
