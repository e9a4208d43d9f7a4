"""Indices that are only known when running."""

from collections.abc import Callable

import numpy as np

from circle_tools.errors import InputError
from circle_tools.numerics import Array, Shape
from circle_tools.ops.core.operand import Operand, from_constants


def index_checker(indices: Operand, sizes: int | Shape) -> Callable[[Array], Array]:
    """Hands indices on if they are within `sizes`: one size, or one for each of the last axis."""

    def checked(values: Array) -> Array:
        limits = np.broadcast_to(sizes, values.shape)
        is_outside = (values < 0) | (values >= limits)
        if is_outside.any():
            index, size = values[is_outside][0], limits[is_outside][0]
            raise InputError(f"the index {index} in {indices} is outside an axis of size {size}")
        return values

    return from_constants(checked, indices)
