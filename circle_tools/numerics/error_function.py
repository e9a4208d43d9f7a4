"""The complementary error function, which numpy lacks."""

import math
from functools import cache

import numpy as np

from circle_tools.numerics import Array

# Beyond these ends, the float32 result is 2 or 0.
_LOW, _HIGH, _POINTS_PER_UNIT = -6, 11, 512
# The midpoint rule below is off by at most (2 * x * step)**5 / 1920 of the result, or 3e-12.
_MARGIN = 1e-10


def _one_by_one(values: Array) -> Array:
    return np.fromiter(map(math.erfc, values.tolist()), float)


@cache
def _table() -> Array:
    return _one_by_one(np.arange(_LOW, _HIGH + 1, 1 / _POINTS_PER_UNIT))


def erfc(values: Array) -> Array:
    """`math.erfc`. In float32, it is a table's nearest point, less the integral from there."""
    if values.dtype == np.float64:
        return _one_by_one(values.ravel()).reshape(values.shape)
    x = values.astype(np.float64).ravel().clip(_LOW, _HIGH)
    points = np.rint(x * _POINTS_PER_UNIT)
    step = x - points / _POINTS_PER_UNIT
    square = np.square(x - step / 2)
    integral = step * np.exp(-square) * (1 + step * step * (square - 0.5) / 6)
    nearest = _table().take((points - _LOW * _POINTS_PER_UNIT).astype(np.intp), mode="clip")
    near = nearest - 2 / math.sqrt(math.pi) * integral
    result, above = ((near * (1 + it)).astype(np.float32) for it in (-_MARGIN, _MARGIN))
    is_in_doubt = result != above
    result[is_in_doubt] = _one_by_one(x[is_in_doubt])
    return np.asarray(result).reshape(values.shape)
