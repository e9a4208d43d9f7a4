"""From a layer's accumulators to its outputs: bias, rescale, zero point, clamp.

`Requantizer.plain` is the formula. For 8-bit outputs with double rounding there is a shortcut of
four passes in float64, which is taken only where it is proven to give the same bytes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from circle_tools.numerics import Array
from circle_tools.numerics.rescale import Rescaler, Rounding

# numpy is slow over a short last axis, so per-channel constants are repeated to about this length.
_ROW_LENGTH = 8192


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

    def plain(self, accumulators: Array) -> Array:
        scaled = self.rescaler(accumulators.astype(np.int64) + self.bias)
        return np.asarray(np.clip(scaled + self.zero_point, *self.bounds), self.dtype)

    def __call__(self, accumulators: Array) -> Array:
        """Channels are on the last axis. The accumulators are whole numbers of any dtype."""
        line = self.shortcut
        if line is None:
            return self.plain(accumulators)
        return line(accumulators.reshape(-1, line.slope.size)).reshape(accumulators.shape)

    @cached_property
    def shortcut(self) -> "_Line | None":
        rescaler = self.rescaler
        if (
            self.dtype.itemsize != 1
            or rescaler.rounding is not Rounding.DOUBLE
            or (rescaler.shift > 0).any()
            or (self.reach + np.abs(self.bias) >= 2**31).any()
        ):
            return None
        line = _Line(self)
        doubtful = np.flatnonzero(~line.is_exact)
        if doubtful.size and not self.channels(doubtful).steps_agree():
            return None
        most = max(_ROW_LENGTH // self.bias.size, 1)
        return _Line(
            self, next(n for n in range(min(most, self.rows), 0, -1) if self.rows % n == 0)
        )

    def channels(self, chosen: Array) -> "Requantizer":
        rescaler = Rescaler(self.rescaler.real[chosen])
        rest = self.zero_point, self.bounds, self.dtype
        return Requantizer(rescaler, self.bias[chosen], *rest, self.reach[chosen])

    def steps_agree(self) -> bool:
        """Both forms are monotone, so they are equal if they are on each side of every step."""
        line = _Line(self)
        levels = np.arange(self.bounds[0] + 1, self.bounds[1] + 1)[:, None]
        offset = line.offset - (levels <= self.zero_point) * line.tie_step
        with np.errstate(all="ignore"):
            first = np.nan_to_num(np.ceil((levels - line.lowest - offset) / line.slope))
        sides = np.clip(np.stack([first - 1, first]), -self.reach, self.reach)
        below, above = expected = self.plain(sides)
        is_bracketed = ((below < levels) | (sides[0] == -self.reach)) & (
            (above >= levels) | (sides[1] == self.reach)
        )
        return bool(is_bracketed.all()) and np.array_equal(line(sides), expected)


class _Line:
    """Double rounding as floor(accumulator * slope + offset).

    With a = accumulator + bias, multiplier m and right shift n > 0, the two roundings make one:
    floor((a * m + 2**30 + 2**31 * (2**(n-1) - [a < 0])) / 2**(31+n)). The offset also moves the
    result into 0..255, where a cast to uint8 is that floor.
    """

    def __init__(self, source: Requantizer, repeats: int = 1) -> None:
        right = -source.rescaler.shift
        slope = np.ldexp(source.rescaler.multiplier, -31 - right)
        self.dtype, self.lowest = source.dtype, int(np.iinfo(source.dtype).min)
        halves = np.ldexp(0.5, -right) + np.where(right > 0, 0.5, 0)
        offset = source.bias * slope + (halves + (source.zero_point - self.lowest))
        # All terms are multiples of 2**-(31+n), so float64 holds them while below 2**(22-n).
        # Only results near 0..255 count, since the rest are clamped and the line is monotone.
        self.is_exact = np.abs(source.bias * slope) + 1024 < np.ldexp(1.0, 22 - right)

        self.slope, self.offset = np.tile(slope, repeats), np.tile(offset, repeats)
        self.tie_step = np.tile(np.where(right > 0, np.ldexp(1.0, -right), 0), repeats)
        self.negative_below = np.tile(-source.bias.astype(np.float64), repeats)
        self.has_negatives = source.bounds[0] < source.zero_point
        self.low, self.high = (np.float64(bound - self.lowest) for bound in source.bounds)

    def __call__(self, accumulators: Array) -> Array:
        line = accumulators.astype(np.float64)
        ties = (line < self.negative_below) * self.tie_step if self.has_negatives else None
        line *= self.slope
        line += self.offset
        if ties is not None:
            line -= ties
        result: Array = line.clip(self.low, self.high, out=line).astype(np.uint8)
        if self.lowest:
            result ^= 0x80
        return result.view(self.dtype)
