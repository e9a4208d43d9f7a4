"""From a TOSA graph to a circle model that gives the same results."""

from circle_tools.tosa.export.exporting import export

__all__ = ["export"]
