"""ONE's interpreter, with which its compiler records ranges and checks models."""

from circle_tools.runtimes.luci.description import LUCI

__all__ = ["LUCI"]
