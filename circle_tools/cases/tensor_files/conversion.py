"""From what a file holds to a tensor's type and shape. Nothing is converted unasked."""

from dataclasses import dataclass

import numpy as np

from circle_tools.errors import InputError
from circle_tools.graph import Tensor, TensorType, packing
from circle_tools.numerics import Array


@dataclass(frozen=True)
class Conversion:
    """What the user asked for, with the flags of the same names."""

    quantize: bool = False
    cast: bool = False
    pixels: str | None = None
    """"raw", "shift", or the real values of 0 and 255 as "LOW,HIGH"."""

    def takes_reals(self, tensor: Tensor) -> bool:
        return self.quantize and _is_quantized(tensor)

    def raw_type(self, tensor: Tensor) -> TensorType:
        """What bytes without a header are taken to be."""
        if self.pixels:
            return TensorType.UINT8
        return TensorType.FLOAT32 if self.takes_reals(tensor) else tensor.type

    def apply(self, values: Array, tensor: Tensor, *, is_typed: bool = True) -> Array:
        """Numbers from a text are not typed, so any that fit are taken."""
        kind = tensor.type
        if self.pixels and (values.dtype == np.uint8 or not is_typed):
            return _from_pixels(TensorType.UINT8.cast(values), tensor, self.pixels)
        if self.takes_reals(tensor) and (values.dtype.kind == "f" or not is_typed):
            return _from_reals(values, tensor)
        is_bits = values.dtype.kind == "V" or values.dtype == np.uint8
        if is_bits and kind.is_float and values.itemsize * 8 == kind.bits:
            return values.view(kind.dtype)  # .npy has no name for bfloat16 and float8.
        is_text = kind is TensorType.STRING and values.dtype.kind in "SU"
        is_real_for_stored = values.dtype.kind == "f" and _is_quantized(tensor)
        if not is_typed and is_real_for_stored and (values != np.floor(values)).any():
            raise InputError(f"expected whole {kind} values, found fractions; {_QUANTIZE_HINT}")
        if values.dtype == kind.dtype or is_text or self.cast or not is_typed:
            return kind.cast(values)

        hint = "--cast converts values that fit"
        if is_real_for_stored:
            hint = _QUANTIZE_HINT
        elif values.dtype == np.uint8:
            hint = pixels_hint(tensor)
        raise InputError(
            f"expected {kind}{list(tensor.shape)}, found {values.dtype}{list(values.shape)}; {hint}"
        )


_QUANTIZE_HINT = "--quantize turns real values into stored ones"


def pixels_hint(tensor: Tensor) -> str:
    ranges = "--pixels 0,1 or --pixels=-1,1 maps pixels to that real range"
    if tensor.type is TensorType.INT8:
        return f"--pixels shift subtracts 128 from each pixel, and {ranges}"
    return f"--pixels raw keeps 0 to 255, and {ranges}"


def _is_quantized(tensor: Tensor) -> bool:
    return tensor.is_quantized and tensor.type.is_integer


def _from_reals(values: Array, tensor: Tensor) -> Array:
    if tensor.quantization and _is_quantized(tensor):
        if len(tensor.quantization.scales) > 1 and values.size == tensor.size:
            values = values.reshape(tensor.shape)
        return tensor.quantization.quantize(TensorType.FLOAT32.cast(values), tensor.type)
    return tensor.type.cast(values)


def _from_pixels(pixels: Array, tensor: Tensor, rule: str) -> Array:
    if rule.lower() in ("raw", "shift"):
        return tensor.type.cast(pixels.astype(np.int16) - (128 if rule.lower() == "shift" else 0))
    try:
        low, high = map(float, rule.split(","))
    except ValueError:
        raise InputError(f"--pixels must be raw, shift or LOW,HIGH, found {rule!r}") from None
    return _from_reals(low + pixels * ((high - low) / 255), tensor)


def from_bytes(data: Array, kind: TensorType, tensor: Tensor) -> Array:
    """Little-endian values without a header, as (samples, *shape)."""
    size = packing.stored_size(kind, tensor.size)
    if size is None:
        raise InputError(f"{kind} values cannot be read from raw bytes")
    if data.size == size:
        return packing.unpack(data, kind, tensor.size).reshape(1, *tensor.shape)
    wanted = f"{kind}{list(tensor.shape)} takes {size:,} bytes, found {data.size:,}"
    if kind.is_integer and data.size == 4 * tensor.size and size < data.size:
        raise InputError(f"{wanted}, as float32 would take; {_QUANTIZE_HINT}")
    raise InputError(wanted)


def as_samples(values: Array, tensor: Tensor) -> list[Array]:
    """One sample, perhaps without its leading sizes of 1, or a stack of such samples."""
    for is_stack in False, True:
        shape = values.shape[is_stack:]
        missing = len(tensor.shape) - len(shape)
        whole = (1,) * missing + shape
        if missing >= 0 and tensor.admits(whole) and (not is_stack or values.ndim):
            count = len(values) if is_stack else 1
            stack = values.reshape(count, *whole)
            if count:  # A file can state any number of empty samples, so one stands for all.
                return [stack[index, ...] for index in range(count if stack.size else 1)]
    wanted = tensor.shape_signature if tensor.is_dynamic else tensor.shape
    raise InputError(f"expected shape {list(wanted or ())}, found {list(values.shape)}")
