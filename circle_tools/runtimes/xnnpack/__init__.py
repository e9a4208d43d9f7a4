"""LiteRT's default interpreter, which hands most operators to XNNPACK."""

from circle_tools.runtimes.xnnpack.description import XNNPACK, XNNPACK_ARM64

__all__ = ["XNNPACK", "XNNPACK_ARM64"]
