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
_ROW_LENGTH = 4096
# Up to this many values, the number of numpy calls counts for more than their passes.
_FEW = 1024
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
            or self.rescaler.rounding not in (Rounding.DOUBLE, Rounding.FLOAT64)
            or (self.rescaler.shift > 0).any()
            or (self.reach + np.abs(self.bias) >= 2**31 - 2 * _LIFT).any()
            or not (line := _Line(self)).is_proven()
        ):
            return self.plain
        most = min(max(_ROW_LENGTH // self.bias.size, 1), self.rows)
        return line.function(next(n for n in range(most, 0, -1) if self.rows % n == 0))


class _Line:
    """A rounding as floor(accumulator * slope + offset), less `tie_step` for a negative sum.

    With a = accumulator + bias, multiplier m and right shift n > 0, the two roundings of double
    rounding make one: floor((a * m + 2**30 + 2**31 * (2**(n-1) - [a < 0])) / 2**(31+n)). The
    rounding of a float64 product is such a line too, except at its ties.
    """

    def __init__(self, source: Requantizer) -> None:
        self.source, self.right = source, -source.rescaler.shift
        self.is_double = source.rescaler.rounding is Rounding.DOUBLE
        fixed = np.ldexp(source.rescaler.multiplier, -31 - self.right)
        self.slope = fixed if self.is_double else source.rescaler.real
        self.tie_step = np.ldexp(1.0, -self.right) * (self.is_double & (self.right > 0))
        self.offset = source.bias * self.slope + (0.5 + self.tie_step / 2)

    def is_proven(self) -> bool:
        """Whether float64 gives the floor of the true line for every accumulator within reach."""
        source = self.source
        # Only results near the clamp's range count, and there no term is larger than this.
        largest = np.abs(source.bias * self.slope) + 1024
        # Double rounding's terms are multiples of 2**-(31+n), so they are exact below 2**(22-n).
        others = ~(self.is_double & (largest < np.ldexp(1.0, 22 - self.right)))
        # Otherwise, no accumulator may come closer to a step than float64's errors can reach.
        levels = np.arange(source.bounds[0] + 1, source.bounds[1] + 1)[:, None] - source.zero_point
        rises = levels - self.offset[others] + (levels <= 0) * self.tie_step[others]
        slope, reach = self.slope[others], source.reach[others]
        nearest = np.clip(np.rint(rises / np.maximum(slope, 2.0**-200)), -reach, reach)
        return bool((np.abs(rises - nearest * slope) > largest[others] * 2.0**-48).all())

    def function(self, repeats: int) -> Callable[[Array], Array]:
        source, dtype = self.source, self.source.dtype

        def row(values: Array | float) -> Array:
            return np.tile(
                np.broadcast_to(values, self.slope.shape).astype(np.float64), (1, repeats)
            )

        zero, slope = source.zero_point + _LIFT, row(self.slope)
        has_negatives = source.bounds[0] < source.zero_point and bool(self.tie_step.any())
        # No branch is needed: with t the line for negative sums, t + clip(t, 0, step) serves all,
        # since the two only part where either rounds to 0. Each term carries half of `zero`.
        offset = row(self.offset + (zero / 2 - self.tie_step if has_negatives else zero))
        floor, ceiling = (
            (row(zero / 2 + it) for it in (0, self.tie_step)) if has_negatives else ((), ())
        )

        largest = ((source.reach + np.abs(source.bias)) * self.slope).max(initial=0)
        whole = np.int16 if largest + 1024 < 2**15 else np.int32
        low, high = (np.array(bound + _LIFT, whole) for bound in source.bounds)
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
            return levels.clip(low, high, levels).astype(dtype)

        return run
