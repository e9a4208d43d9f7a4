"""Sums of products for dense, convolution and depthwise layers, on channels-last arrays.

Each takes float weights, or integer weights with the `Span` of its inputs. Integer sums are exact.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from circle_tools.numerics import Array, Shape
from circle_tools.numerics.gemm import ExactProduct, exact_dtype, reach
from circle_tools.numerics.windows import Window

# Windows are copied into a matrix of at most about this many values at a time.
_PATCH_VALUES = 2**22


class Span(NamedTuple):
    """The range of stored inputs, and the zero point to take from them."""

    low: int
    high: int
    zero_point: int = 0

    @property
    def centred(self) -> tuple[int, int]:
        return self.low - self.zero_point, self.high - self.zero_point


class Accumulator(Protocol):
    reach: Array
    """For integers: a bound on the magnitude of each output channel's sums."""

    def __call__(self, values: Array, /) -> Array: ...


class Dense:
    """(..., K) values times (N, K) weights, or (G, rows, K) values times (G, N, K) weights."""

    def __init__(self, weights: Array, span: Span | None = None) -> None:
        self.zero_point = span.zero_point if span else 0
        self.weights = weights.swapaxes(-1, -2)
        self.exact = ExactProduct(self.weights, span.centred) if span else None
        self.reach = self.exact.reach.ravel() if self.exact else np.empty(0)
        self.dtype: np.dtype[Any] = self.exact.dtype if self.exact else weights.dtype

    def multiply(self, centred: Array) -> Array:
        return self.exact(centred) if self.exact else centred @ self.weights

    def __call__(self, values: Array) -> Array:
        return self.multiply(np.subtract(values, self.zero_point, dtype=self.dtype))


class Convolution:
    """(N, *size, C) values with (O, *kernel, C / groups) weights give (N, *output, O)."""

    def __init__(
        self, window: Window, weights: Array, span: Span | None = None, groups: int = 1
    ) -> None:
        self.window, self.groups, self.channels = window, groups, len(weights)
        self.depth = math.prod(weights.shape[1:])
        matrix = weights.reshape(groups, self.channels // groups, self.depth)
        self.dense = Dense(matrix if groups > 1 else matrix[0], span)
        self.reach = self.dense.reach

    def __call__(self, values: Array) -> Array:
        dense = self.dense
        windows = self.window.view(_centre(self.window, values, dense.dtype, dense.zero_point))
        if windows.size <= _PATCH_VALUES:
            return self._multiply(windows)
        step = max(_PATCH_VALUES // windows[0, 0].size, 1)
        rows = range(0, windows.shape[1], step)
        return np.stack(
            [
                np.concatenate([self._multiply(one[at : at + step]) for at in rows])
                for one in windows
            ]
        )

    def _multiply(self, windows: Array) -> Array:
        positions = windows.shape[: -len(self.window.kernel) - 1]
        rows = math.prod(positions)
        if self.groups == 1:
            sums = self.dense.multiply(np.ascontiguousarray(windows).reshape(rows, self.depth))
        else:
            split = windows.reshape(
                *windows.shape[:-1], self.groups, windows.shape[-1] // self.groups
            )
            patches = np.moveaxis(split, -2, 0).reshape(self.groups, rows, self.depth)
            sums = self.dense.multiply(patches).swapaxes(0, 1)
        return sums.reshape(*positions, self.channels)


class Depthwise:
    """(N, H, W, C) values with (KH, KW, C * M) weights give (N, OH, OW, C * M)."""

    def __init__(self, window: Window, weights: Array, span: Span | None = None) -> None:
        self.window, self.channels = window, weights.shape[-1]
        self.zero_point = span.zero_point if span else 0
        self.reach, self.dtype = np.empty(0), weights.dtype
        if span:
            self.reach = reach(weights.reshape(-1, self.channels), span.centred)
            self.dtype = exact_dtype(int(self.reach.max(initial=0)))
        # One copy of the weights for each output column lets einsum run along whole rows.
        self.weights = np.repeat(weights[:, :, None].astype(self.dtype), window.output[1], axis=2)

    def __call__(self, values: Array) -> Array:
        if values.shape[-1] != self.channels:
            values = np.repeat(values, self.channels // values.shape[-1], axis=-1)
        windows = self.window.view(_centre(self.window, values, self.dtype, self.zero_point))
        sums: Array = np.einsum("nhwijc,ijwc->nhwc", windows, self.weights)
        return sums


class Transposed:
    """(N, *size, C) values with (O, *kernel, C) weights give (N, *window.size, O).

    `window` is that of the convolution which is transposed, so it lies on the output.
    """

    def __init__(self, window: Window, weights: Array, span: Span | None = None) -> None:
        self.window, self.channels = window, len(weights)
        taps = math.prod(window.kernel)
        by_tap = np.moveaxis(weights, 0, -2).reshape(taps * self.channels, weights.shape[-1])
        self.dense = Dense(by_tap, span)
        self.reach, self.dtype = self.dense.reach, weights.dtype
        if span:
            self.reach = self.reach.reshape(taps, self.channels).sum(axis=0)
            self.dtype = exact_dtype(int(self.reach.max(initial=0)))

    def __call__(self, values: Array) -> Array:
        window, (batch, *size, depth) = self.window, values.shape
        products = self.dense(values.reshape(batch * math.prod(size), depth))
        products = products.astype(self.dtype, copy=False)
        products = products.reshape(batch, *size, *window.kernel, self.channels)
        canvas = covering(window, tuple(size))
        sums = np.zeros((batch, *canvas.size, self.channels), self.dtype)
        windows = canvas.view(sums)[(slice(None), *map(slice, size))]
        for tap in np.ndindex(window.kernel):
            windows[(..., *tap, slice(None))] += products[(..., *tap, slice(None))]
        return sums[window.inside]


def covering(window: Window, count: Shape) -> Window:
    """The window on its padded input, which is extended until it lands `count` times or more."""
    axes = zip(window.padded, window.output, count, window.strides, strict=True)
    size = tuple(padded + max(wanted - has, 0) * stride for padded, has, wanted, stride in axes)
    return Window(size, window.kernel, window.strides, window.dilations)


def _centre(window: Window, values: Array, dtype: np.dtype[Any], zero_point: int) -> Array:
    """values - zero_point, padded with zeros."""
    padded = window.pad(values, dtype, zero_point)
    if zero_point:
        padded -= zero_point
    return padded
