"""numpy calls, recorded once on scratch memory and then replayed without Python in between.

On small tensors, allocating, reshaping and Python's own calls cost as much as the arithmetic.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from circle_tools.numerics import Array, Shape

_AREAS = 3


class Scratch:
    """Memory for tapes that never play at the same time."""

    def __init__(self) -> None:
        self.areas = [np.empty(0, np.uint8)] * _AREAS

    def area(self, index: int, size: int) -> Array:
        if self.areas[index].size < size:  # Earlier tapes keep the smaller one.
            self.areas[index] = np.empty(max(size, 2 * self.areas[index].size), np.uint8)
        return self.areas[index]


class Tape:
    """Without `scratch`, nothing is recorded: buffers are new, and each call is made at once."""

    def __init__(self, scratch: Scratch | None = None) -> None:
        self._scratch, self._taken = scratch, 0
        self._calls: list[Callable[[], object]] = []

    def buffer(self, shape: Shape, dtype: DTypeLike) -> Array:
        """It lasts while two more are taken; the third takes its place."""
        if self._scratch is None:
            return np.empty(shape, dtype)
        self._taken += 1
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, self._scratch.area(self._taken % _AREAS, size))

    def do(self, function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        if self._scratch is None:
            function(*arguments, **keywords)
        else:
            self._calls.append(partial(function, *arguments, **keywords))

    def copy(self, values: Array, dtype: DTypeLike) -> Array:
        """A contiguous copy, cast as `astype` does."""
        result = self.buffer(values.shape, dtype)
        self.do(result.__setitem__, ..., values)
        return result

    def apply(self, function: Callable[[Array], Array], values: Array, result: Array) -> Array:
        """For a function that allocates by itself."""
        self.do(lambda: np.copyto(result, function(values)))
        return result

    def play(self) -> None:
        for call in self._calls:
            call()


AT_ONCE = Tape()
