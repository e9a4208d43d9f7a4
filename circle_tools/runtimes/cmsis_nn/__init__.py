"""TFLM with CMSIS-NN's kernels, as Cortex-M boards run it."""

from circle_tools.runtimes.cmsis_nn.description import CMSIS_NN

__all__ = ["CMSIS_NN"]
