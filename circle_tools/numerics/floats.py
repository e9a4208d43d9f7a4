"""The float type in which a kernel computes."""

from typing import Any

import numpy as np

from circle_tools.numerics import Array


def float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Runtimes compute in float32, also for narrower floats; float64 stays as it is."""
    return np.float64 if dtype == np.float64 else np.float32


def widened(values: Array) -> Array:
    return np.asarray(values, float_type(values.dtype))
