"""NNAPI's `.mod.py` test specs, as Android and Samsung's ONE write them."""

from circle_tools.importers.nnapi.reading import FORMAT

__all__ = ["FORMAT"]
