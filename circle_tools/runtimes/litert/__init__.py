"""LiteRT."""

from circle_tools.runtimes.litert.description import LITERT

__all__ = ["LITERT"]
