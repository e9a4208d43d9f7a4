"""StableHLO's operators on windows and slices, and REDUCE_WINDOW."""

from circle_tools.ops.stablehlo import slices, windows

__all__ = ["slices", "windows"]
