"""From a layer's accumulators to its outputs: bias, rescale, zero point, clamp.

`Requantizer.plain` is the formula. For 8-bit outputs there is a shortcut through one straight line
in float64, which is taken only where it is proven to give the same bytes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from circle_tools.numerics import Array
from circle_tools.numerics.rescale import Rescaler, Rounding

# numpy is slow over a short last axis, so per-channel constants are repeated to about this length.
_ROW_LENGTH = 2048
# Up to this many values, the number of numpy calls counts for more than their passes.
_FEW = 2048
# Added to each result: a cast then rounds down, and the low byte is still the stored value.
_LIFT = 256


@dataclass
class Requantizer:
    rescaler: Rescaler
    """With one multiplier for each channel."""
    bias: Array
    zero_point: int
    bounds: tuple[int, int]
    dtype: np.dtype[Any]
    reach: Array
    """For each channel, a bound on the magnitude of its accumulators."""
    rows: int = 1
    """A number that divides the count of accumulators per channel in every call."""

    def __call__(self, accumulators: Array) -> Array:
        """Channels are on the last axis. The accumulators are whole numbers of any dtype."""
        return self.fastest(accumulators).reshape(accumulators.shape)

    def plain(self, accumulators: Array) -> Array:
        scaled = self.rescaler(accumulators.astype(np.int64) + self.bias)
        return np.asarray(np.clip(scaled + self.zero_point, *self.bounds), self.dtype)

    @cached_property
    def fastest(self) -> Callable[[Array], Array]:
        """As calling this, but the result may have any shape."""
        if (
            self.dtype.itemsize != 1
            or (self.rescaler.shift > 0).any()
            or (self.reach + np.abs(self.bias) >= 2**31 - 2 * _LIFT).any()
        ):
            return self.plain
        doubtful = np.flatnonzero(~_Line(self).is_exact)
        if doubtful.size and not self._channels(doubtful)._steps_agree():
            return self.plain
        most = min(max(_ROW_LENGTH // self.bias.size, 1), self.rows)
        return _Line(self).function(next(n for n in range(most, 0, -1) if self.rows % n == 0))

    def _channels(self, chosen: Array) -> "Requantizer":
        rescaler = Rescaler(self.rescaler.real[chosen], self.rescaler.rounding)
        rest = self.zero_point, self.bounds, self.dtype
        return Requantizer(rescaler, self.bias[chosen], *rest, self.reach[chosen])

    def _steps_agree(self) -> bool:
        """Both forms are monotone, so they are equal if they are on each side of every step."""
        line = _Line(self)
        levels = np.arange(self.bounds[0] + 1, self.bounds[1] + 1)[:, None]
        offset = line.offset - (levels <= self.zero_point) * line.tie_step
        with np.errstate(all="ignore"):
            first = np.nan_to_num(np.ceil((levels - self.zero_point - offset) / line.slope))
        sides = np.clip(np.stack([first - 1, first]), -self.reach, self.reach)
        below, above = expected = self.plain(sides)
        is_bracketed = ((below < levels) | (sides[0] == -self.reach)) & (
            (above >= levels) | (sides[1] == self.reach)
        )
        found = line.function(1)(sides).reshape(sides.shape)
        return bool(is_bracketed.all()) and np.array_equal(found, expected)


class _Line:
    """A rounding as floor(accumulator * slope + offset), less `tie_step` for a negative sum.

    With a = accumulator + bias, multiplier m and right shift n > 0, the two roundings of double
    rounding make one: floor((a * m + 2**30 + 2**31 * (2**(n-1) - [a < 0])) / 2**(31+n)). Any other
    rounding is taken as to the nearest, and must prove that step by step.
    """

    def __init__(self, source: Requantizer) -> None:
        self.source, right = source, -source.rescaler.shift
        if source.rescaler.rounding is Rounding.DOUBLE:
            self.slope = np.ldexp(source.rescaler.multiplier, -31 - right)
            self.tie_step = np.where(right > 0, np.ldexp(1.0, -right), 0)
            self.offset = source.bias * self.slope + (0.5 + self.tie_step / 2)
            # All terms are multiples of 2**-(31+n), so float64 holds them while below 2**(22-n).
            # Only results near the clamp's range count, since the line is monotone.
            self.is_exact = np.abs(source.bias * self.slope) + 1024 < np.ldexp(1.0, 22 - right)
        else:
            self.slope, self.tie_step = source.rescaler.real, np.zeros(right.shape)
            self.offset = source.bias * self.slope + 0.5
            self.is_exact = np.zeros(right.shape, bool)

    def function(self, repeats: int) -> Callable[[Array], Array]:
        source, dtype = self.source, self.source.dtype

        def row(values: Array | float, kind: type = np.float64) -> Array:
            return np.tile(np.broadcast_to(values, self.slope.shape).astype(kind), (1, repeats))

        zero, slope = source.zero_point + _LIFT, row(self.slope)
        has_negatives = source.bounds[0] < source.zero_point and bool(self.tie_step.any())
        # Without a branch: from the line for negative sums, t, that for all is t + clip(t, 0, step),
        # since the two only part where either rounds to 0. Each term carries half of `zero`.
        offset = row(self.offset + (zero / 2 - self.tie_step if has_negatives else zero))
        floor, ceiling = (
            (row(zero / 2 + it) for it in (0, self.tie_step)) if has_negatives else ((), ())
        )

        largest = ((source.reach + np.abs(source.bias)) * self.slope).max(initial=0)
        whole = np.int16 if largest + 1024 < 2**15 else np.int32
        low, high = (row(bound + _LIFT, whole) for bound in source.bounds)
        clamped = np.clip(np.arange(-_LIFT, _LIFT), *source.bounds).astype(dtype)
        shape, maximum, minimum = (-1, slope.size), np.maximum, np.minimum

        def run(accumulators: Array) -> Array:
            line = accumulators.astype(np.float64, "C").reshape(shape)
            line *= slope
            line += offset
            if has_negatives:
                ties = maximum(line, floor)
                line += minimum(ties, ceiling, out=ties)
            if line.size <= _FEW:
                return clamped.take(line.astype(np.int64), None, None, "clip")
            levels = line.astype(whole)
            return minimum(maximum(levels, low, out=levels), high, out=levels).astype(dtype)

        return run
