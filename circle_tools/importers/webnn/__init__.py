"""The WebNN conformance tests of web-platform-tests: old JSON, graph JSON and `.any.js` files."""

from circle_tools.importers.webnn.reading import FORMAT

__all__ = ["FORMAT"]
