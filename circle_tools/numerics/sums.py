"""Float sums in the order of the kernels' loops, which numpy's pairwise sum does not keep."""

import numpy as np

from circle_tools.numerics import Array


def row_sums(values: Array) -> Array:
    """Over the last axis, from first to last, keeping that axis."""
    if not values.shape[-1]:
        return np.zeros((*values.shape[:-1], 1), values.dtype)
    return np.add.accumulate(values, axis=-1, dtype=values.dtype)[..., -1:]
