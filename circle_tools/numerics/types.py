"""Arithmetic on numpy arrays, as the runtimes do it. Nothing here knows about graphs."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
