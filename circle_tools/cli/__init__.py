"""The `circle-tools` command. A command parses, calls and prints."""

from circle_tools.cli.app import app, main

__all__ = ["app", "main"]
