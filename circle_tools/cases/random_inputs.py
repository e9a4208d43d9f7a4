"""Seeded inputs for any model."""

from collections.abc import Sequence

import numpy as np

from circle_tools.errors import InputError
from circle_tools.graph import Tensor, TensorType
from circle_tools.graph.tensor import check_size
from circle_tools.numerics import Array


def random_samples(tensors: Sequence[Tensor], count: int = 1, seed: int = 0) -> list[list[Array]]:
    """The first samples of a seed are the same for any `count`."""
    if seed < 0 or count < 1:
        raise InputError(
            f"the seed must be 0 or more and the count 1 or more, found {seed}, {count}"
        )
    for tensor in tensors:
        check_size(tensor, (count, *tensor.shape))
    rng = np.random.default_rng(seed)
    return [[_values(tensor, rng) for tensor in tensors] for _ in range(count)]


def _values(tensor: Tensor, rng: "np.random.Generator") -> Array:
    kind, shape = tensor.type, tensor.shape
    if kind is TensorType.STRING:
        return kind.cast(np.asarray(rng.integers(0, 100, shape)).astype(bytes))
    if kind is TensorType.BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if kind.is_integer:
        # Wide integers are mostly counts, divisors or indices, for which small values are valid.
        low, high = kind.range if (kind.bits or 0) <= 16 or tensor.is_quantized else (1, 9)
        return np.asarray(rng.integers(low, high, shape, kind.dtype, endpoint=True))
    return np.asarray(rng.uniform(-1, 1, shape), kind.dtype)
