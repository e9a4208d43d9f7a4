"""ONE's runtime for microcontrollers."""

from circle_tools.runtimes.onert_micro.description import ONERT_MICRO

__all__ = ["ONERT_MICRO"]
