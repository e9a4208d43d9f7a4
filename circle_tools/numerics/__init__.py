"""Arithmetic on numpy arrays, as the runtimes do it. Nothing here knows about graphs."""

from circle_tools.numerics.types import Array, Shape

__all__ = ["Array", "Shape"]
