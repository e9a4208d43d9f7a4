"""TensorFlow Lite Micro."""

from circle_tools.runtimes.tflm.description import TFLM

__all__ = ["TFLM"]
