"""Sums of products for dense, convolution and depthwise layers, on channels-last arrays.

Each takes float weights, or integer weights with the `Span` of its inputs. Integer sums are exact.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from circle_tools.numerics import Array, Shape
from circle_tools.numerics.gemm import ExactProduct, exact_dtype, reach
from circle_tools.numerics.windows import Window

# Windows are copied into a matrix of at most about this many values at a time.
_PATCH_VALUES = 2**20


class Span(NamedTuple):
    """The range of stored inputs, and the zero point to take from them."""

    low: int
    high: int
    zero_point: int = 0
    is_corrected: bool = False
    """The caller adds the accumulator's `correction`, which saves a pass over the inputs."""

    @property
    def subtracted(self) -> int:
        return 0 if self.is_corrected else self.zero_point

    @property
    def centred(self) -> tuple[int, int]:
        return self.low - self.subtracted, self.high - self.subtracted

    def correction(self, weights: Array) -> Array:
        """For each column of (..., K, N) weights: the zero point's share, if it was left in."""
        totals = weights.sum(axis=-2, dtype=np.int64).ravel()
        return np.asarray((self.subtracted - self.zero_point) * totals)


class Accumulator(Protocol):
    reach: Array
    """For integers: a bound on the magnitude of each output channel's sums."""
    correction: Array | int

    def __call__(self, values: Array, /) -> Array: ...


class Dense:
    """(..., K) values times (N, K) weights, or (G, rows, K) values times (G, N, K) weights."""

    def __init__(self, weights: Array, span: Span | None = None) -> None:
        matrix = weights.swapaxes(-1, -2)
        self.subtracted = span.subtracted if span else 0
        self.correction: Array | int = span.correction(matrix) if span and span.is_corrected else 0
        self.reach, self.dtype = np.empty(0), weights.dtype
        self.multiply: Callable[[Array], Array] = matrix.__rmatmul__
        if span:
            exact = ExactProduct(matrix, span.centred)
            self.reach, self.dtype = exact.reach.ravel(), exact.dtype
            self.multiply = exact if exact.piece else exact.weights.__rmatmul__

    def __call__(self, values: Array) -> Array:
        if self.subtracted:
            return self.multiply(np.subtract(values, self.subtracted, dtype=self.dtype))
        return self.multiply(values.astype(self.dtype, copy=False))


class Convolution:
    """(N, *size, C) values with (O, *kernel, C / groups) weights give (N, *output, O)."""

    def __init__(
        self, window: Window, weights: Array, span: Span | None = None, groups: int = 1
    ) -> None:
        self.window, self.groups, self.channels = window, groups, len(weights)
        self.depth, self.fill = math.prod(weights.shape[1:]), span.zero_point if span else 0
        matrix = weights.reshape(groups, self.channels // groups, self.depth)
        self.dense = Dense(matrix if groups > 1 else matrix[0], span)
        self.reach, self.correction = self.dense.reach, self.dense.correction
        is_pointwise = math.prod(window.kernel) == groups == 1 and window.padded == window.size
        self.pixels: tuple[Any, ...] = (
            ...,
            *(slice(None, None, it) for it in window.strides),
            slice(None),
        )
        self.shape = (-1, *window.output, self.channels) if is_pointwise and weights.size else ()

    def __call__(self, values: Array) -> Array:
        dense, window = self.dense, self.window
        if self.shape and values.size:
            return dense(values[self.pixels].reshape(-1, self.depth)).reshape(self.shape)
        windows = window.view(_centre(window, values, dense.dtype, self.fill, dense.subtracted))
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
            sums = self.dense.multiply(_gathered(windows).reshape(rows, self.depth))
        else:
            split = windows.reshape(
                *windows.shape[:-1], self.groups, windows.shape[-1] // self.groups
            )
            patches = np.moveaxis(split, -2, 0).reshape(self.groups, rows, self.depth)
            sums = self.dense.multiply(patches).swapaxes(0, 1)
        return sums.reshape(*positions, self.channels)


def _gathered(windows: Array) -> Array:
    """A contiguous copy. numpy moves a short run faster as one opaque item than value by value."""
    *rest, width, channels = windows.shape
    if not windows.size or windows.strides[-2] != channels * windows.itemsize:
        return np.ascontiguousarray(windows)
    runs = windows.reshape(*rest, width * channels)
    return runs.view(f"V{runs.shape[-1] * runs.itemsize}").copy().view(windows.dtype)


class Depthwise:
    """(N, H, W, C) values with (KH, KW, C * M) weights give (N, OH, OW, C * M).

    Columns and channels are merged into one axis, so that einsum runs along whole rows.
    """

    def __init__(self, window: Window, weights: Array, span: Span | None = None) -> None:
        self.window, self.channels = window, weights.shape[-1]
        self.fill, self.subtracted = (span.zero_point, span.subtracted) if span else (0, 0)
        self.reach, self.dtype = np.empty(0), weights.dtype
        self.correction: Array | int = 0
        if span:
            taps = weights.reshape(-1, self.channels)
            self.reach, self.correction = reach(taps, span.centred), span.correction(taps)
            self.dtype = exact_dtype(int(self.reach.max(initial=0)))
        (height, width), (down, across), (tall, wide) = (
            window.output,
            window.strides,
            window.dilations,
        )
        self.weights = np.tile(weights.astype(self.dtype), width)
        # With a stride, each tap's columns are first gathered side by side.
        self.columns = None
        pixel, padded_width = self.channels * self.dtype.itemsize, window.padded[1]
        if across > 1:
            self.columns = np.add.outer(
                np.arange(weights.shape[1]) * wide, np.arange(width) * across
            )
            padded_width, wide = self.columns.size, width
        line = padded_width * pixel
        self.shape = height, *self.weights.shape
        self.strides = (
            window.padded[0] * line,
            down * line,
            tall * line,
            wide * pixel,
            self.dtype.itemsize,
        )

    def __call__(self, values: Array) -> Array:
        shape = len(values), *self.window.output, self.channels
        if not values.size or 0 in shape:
            return np.zeros(shape, self.dtype)
        if values.shape[-1] != self.channels:
            values = np.repeat(values, self.channels // values.shape[-1], axis=-1)
        padded = _centre(self.window, values, self.dtype, self.fill, self.subtracted)
        if self.columns is not None:
            padded = padded.take(self.columns, 2)
        rows: Array = np.ndarray((len(values), *self.shape), self.dtype, padded, 0, self.strides)
        sums: Array = np.einsum("nhijk,ijk->nhk", rows, self.weights)
        return sums.reshape(shape)


class Transposed:
    """(N, *size, C) values with (O, *kernel, C) weights give (N, *window.size, O).

    `window` is that of the convolution which is transposed, so it lies on the output.
    """

    def __init__(self, window: Window, weights: Array, span: Span | None = None) -> None:
        self.window, self.channels = window, len(weights)
        taps = math.prod(window.kernel)
        by_tap = np.moveaxis(weights, 0, -2).reshape(taps * self.channels, weights.shape[-1])
        # Each output gets another number of taps, so no one correction would fit them all.
        self.dense = Dense(by_tap, span and span._replace(is_corrected=False))
        self.correction: Array | int = 0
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


def _centre(
    window: Window, values: Array, dtype: np.dtype[Any], fill: int, subtracted: int
) -> Array:
    padded = window.pad(values, dtype, fill)
    if subtracted:
        padded -= subtracted
    return padded
