"""How stored integers stand for real numbers: real = scale * (stored - zero_point)."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from circle_tools.errors import InputError, require
from circle_tools.graph.types import TensorType
from circle_tools.numerics import Array, Shape
from circle_tools.numerics.fixed_point import round_half_away


@dataclass(frozen=True)
class Details:
    """Another scheme than the affine one: its table's name and fields, as in the schema.

    The fields `scales` and `zero_points` hold tensors, or None, in place of indices.
    """

    table: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, init=False)
class Quantization:
    """One scale and zero point for the tensor, or one for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    min: tuple[float, ...]
    max: tuple[float, ...]
    details: Details | None

    def __init__(
        self,
        scales: ArrayLike = (),
        zero_points: ArrayLike | None = None,
        axis: int = 0,
        min: ArrayLike = (),
        max: ArrayLike = (),
        details: Details | None = None,
    ) -> None:
        """Scales round to float32, as in a file. One zero point, by default 0, serves them all."""
        scales = _float32s(scales)
        if not isinstance(zero_points, tuple):
            points = TensorType.INT64.cast(0 if zero_points is None else zero_points)
            zero_points = tuple(points.ravel().tolist()) * (1 if points.ndim else len(scales))
        vars(self).update(scales=scales, zero_points=zero_points, axis=axis, details=details)
        vars(self).update(min=_float32s(min), max=_float32s(max))

    def __str__(self) -> str:
        if self.details:
            return self.details.table
        if len(self.scales) > 1:
            return f"{len(self.scales)} scales on axis {self.axis}"
        if not self.scales:
            return "no scale"
        return f"scale {np.float32(self.scales[0])!s}, zero point {(*self.zero_points, 0)[0]}"

    def broadcast(self, shape: Shape) -> tuple[Array, Array]:
        """The float32 scales and the zero points, shaped to broadcast against `shape`."""
        count = len(self.scales)
        layout: Shape = ()
        if count != 1:
            require(
                0 <= self.axis < len(shape) and shape[self.axis] == count,
                f"{count} scales do not fit axis {self.axis} of shape {list(shape)}",
            )
            layout = (count, *[1] * (len(shape) - self.axis - 1))
        zero_points = np.resize(np.array(self.zero_points or 0, np.int64), count)
        return np.array(self.scales, np.float32).reshape(layout), zero_points.reshape(layout)

    def quantize(self, values: Array, kind: TensorType) -> Array:
        """As the runtimes' QUANTIZE: divide in float32, round ties away from zero, saturate."""
        scales, zero_points = self.broadcast(values.shape)
        with np.errstate(all="ignore"):
            steps = round_half_away(np.asarray(values, np.float32) / scales)
        if np.isnan(steps).any():
            raise InputError("NaN has no quantized value")
        if self._fits_float32(kind.dtype):
            stored = steps + zero_points.astype(np.float32)
            return np.asarray(stored.clip(*kind.range), kind.dtype)
        # The bound keeps the cast defined for int64, whose maximum is not a float.
        whole = np.clip(steps, -(2.0**62), 2.0**62).astype(np.int64)
        return np.asarray(np.clip(whole + zero_points, *kind.range), kind.dtype)

    def dequantize(self, values: Array) -> Array:
        """As the runtimes' DEQUANTIZE: the exact product, rounded once to float32."""
        scales, zero_points = self.broadcast(values.shape)
        wide = np.float32 if self._fits_float32(values.dtype) else np.float64
        return np.asarray((values.astype(wide) - zero_points.astype(wide)) * scales, np.float32)

    def _fits_float32(self, dtype: np.dtype[Any]) -> bool:
        """Whether float32 holds every stored value less a zero point exactly."""
        is_narrow = dtype.kind in "iu" and dtype.itemsize <= 2
        return is_narrow and max(map(abs, self.zero_points), default=0) < 2**23

    @classmethod
    def fitting(cls, values: Array, kind: TensorType, axis: int | None = None) -> "Quantization":
        """Parameters that cover `values`: symmetric for signed types, as kernels want weights."""
        if not np.isfinite(values).all():
            raise InputError("values to quantize must be finite")
        others = tuple(other for other in range(values.ndim) if other != axis)
        low = np.min(values, axis=others, initial=0).astype(np.float64)
        high = np.max(values, axis=others, initial=0).astype(np.float64)
        lowest, highest = kind.range
        spread = np.maximum(high, -low) if lowest else high - low
        scales = np.where(spread > 0, spread / highest, 1.0)
        return cls(scales, 0 if lowest else round_half_away(-low / scales), axis or 0)


def _float32s(values: Any) -> tuple[float, ...]:
    numbers = values if isinstance(values, tuple) else np.ravel(values).tolist()
    layout = f"<{len(numbers)}f"
    try:
        return struct.unpack(layout, struct.pack(layout, *numbers)) if numbers else ()
    except (struct.error, OverflowError):
        raise InputError(f"{values!r} cannot be stored as float32") from None
