"""From what a file holds to a tensor's type and shape. Nothing is converted unasked."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from circle_tools.errors import CircleToolsWarning, InputError
from circle_tools.graph import Tensor, TensorType, packing
from circle_tools.numerics import Array
from circle_tools.support.text import listed
from circle_tools.tensor_files import images

_PIXEL_RULES = "raw", "shift", "wrap"


@dataclass(frozen=True)
class Conversion:
    """What the user asked for, with the flags of the same names. One serves one reading."""

    quantize: bool = False
    cast: bool = False
    pixels: str | None = None
    """"raw", "shift", "wrap", or the real values of 0 and 255 as "LOW,HIGH"."""
    resize: str | None = field(default=None, kw_only=True)
    """How an image takes the input's size: "stretch", "crop" or "pad"."""
    hop: int | None = field(default=None, kw_only=True)
    """The samples from one frame of a sound to the next."""
    full_scale: float | None = field(default=None, kw_only=True)
    """The real value of the loudest sample that a sound's format can hold."""
    _sounds: set[Tensor] = field(default_factory=set, init=False, compare=False)
    _images: set[Tensor] = field(default_factory=set, init=False, compare=False)
    _uses: set[tuple[Tensor, str | None]] = field(default_factory=set, init=False, compare=False)
    """Each tensor that was read, with the flag that applied to it."""

    def __post_init__(self) -> None:
        if self.pixels is not None and self.pixels.lower() not in _PIXEL_RULES:
            _pixel_range(self.pixels)
        if self.resize is not None and self.resize.lower() not in images.RESIZINGS:
            raise InputError(f"--resize must be {listed(images.RESIZINGS)}, found {self.resize!r}")
        if self.hop is not None and self.hop < 1:
            raise InputError(f"--hop must be at least 1, found {self.hop}")
        if self.full_scale is not None and not 0 < self.full_scale <= 2**32:
            raise InputError(f"--full-scale must be above 0, up to 2^32, found {self.full_scale:g}")

    def sound(self, fractions: Array, tensor: Tensor) -> Array:
        """From samples in parts of the full scale."""
        assert self.full_scale
        if not (tensor.type.is_float or _is_quantized(tensor)):
            raise InputError(f"--full-scale is for float and quantized inputs, not {tensor.type}")
        self._uses.add((tensor, "quantize"))
        return _from_reals(fractions * self.full_scale, tensor)

    def sound_hop(self, tensor: Tensor) -> int | None:
        self._sounds.add(tensor)
        return self.hop

    def converts(self, values: Array, tensor: Tensor) -> bool:
        """Whether a flag asks to bring values of another type to the tensor's."""
        return self.cast or (self.takes_reals(tensor) and values.dtype.kind == "f")

    def image(self, data: bytes | memoryview, tensor: Tensor) -> Array:
        if not self.pixels:
            raise InputError(f"say how to scale the image: {pixels_hint(tensor)}")
        self._images.add(tensor)
        return self.apply(images.parse(data, tensor, self.resize), tensor)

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
            self._uses.add((tensor, "pixels"))
            return _from_pixels(TensorType.UINT8.cast(values), tensor, self.pixels)
        is_real = values.dtype.kind == "f" or (self.cast and values.dtype != kind.dtype)
        if self.takes_reals(tensor) and (is_real or not is_typed):
            self._uses.add((tensor, "quantize"))
            return _from_reals(values, tensor)
        self._uses.add((tensor, None))
        is_bits = values.dtype.kind == "V" or values.dtype == np.uint8
        if is_bits and kind.is_float and values.itemsize * 8 == kind.bits:
            return values.view(kind.dtype)  # .npy has no name for bfloat16 and float8.
        is_text = kind is TensorType.STRING and values.dtype.kind in "SU"
        is_real_for_stored = values.dtype.kind == "f" and _is_quantized(tensor)
        if not is_typed and is_real_for_stored and (values != np.floor(values)).any():
            raise InputError(f"expected whole {kind} values, found fractions; {_QUANTIZE_HINT}")
        if not is_typed and kind is TensorType.INT8 and values.dtype == np.uint8:
            is_typed = bool((values > 127).any())  # For the hint about pixels.
        if values.dtype == kind.dtype or is_text or self.cast or not is_typed:
            return kind.cast(values)

        hint = "--cast converts values that fit"
        if is_real_for_stored:
            hint = _QUANTIZE_HINT
        elif values.dtype == np.uint8:
            hint = pixels_hint(tensor)
        elif kind.is_float and values.dtype.kind == "i":
            hint = "--cast converts the values as they are, without scaling them"
        raise InputError(
            f"expected {kind}{list(tensor.shape)}, found {values.dtype}{list(values.shape)}; {hint}"
        )

    def check_used(self) -> None:
        """Say so if a flag had nothing to apply to. Each need fit only one of several inputs."""
        scaled = {tensor for tensor, flag in self._uses if flag == "pixels"}
        unscaled = {tensor for tensor, flag in self._uses if flag != "pixels"}
        if self.pixels and (not scaled or scaled & unscaled):
            raise InputError(
                "--pixels is for images, text, raw bytes and uint8 arrays, found an array of "
                "another type; leave the flag out, or save the pixels as uint8"
            )
        if (self.hop or self.full_scale) and not self._sounds:
            flag = "--hop" if self.hop else "--full-scale"
            raise InputError(f"{flag} is for WAV files, and found none")
        if self.resize and not self._images:
            raise InputError("--resize is for image files, such as .png or .jpg, and found none")
        is_quantized = any(
            flag == "quantize" or (flag == "pixels" and "," in str(self.pixels))
            for tensor, flag in self._uses
            if _is_quantized(tensor)
        )
        if self.quantize and not is_quantized:
            message = "--quantize has no effect: no quantized input is given real values"
            warnings.warn(message, CircleToolsWarning, stacklevel=2)


_QUANTIZE_HINT = "--quantize turns real values into stored ones"


def pixels_hint(tensor: Tensor) -> str:
    ranges = "--pixels 0,1 or --pixels=-1,1 maps pixels to that real range"
    if tensor.type is TensorType.INT8:
        shift = "--pixels shift subtracts 128 from each pixel"
        return f"{shift}, --pixels wrap takes its byte as int8, and {ranges}"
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
    match rule.lower():
        case "raw":
            return tensor.type.cast(pixels)
        case "shift":
            return tensor.type.cast(pixels.astype(np.int16) - 128)
        case "wrap":
            return tensor.type.cast(pixels.view(np.int8))
    low, high = _pixel_range(rule)
    return _from_reals(low + pixels * ((high - low) / 255), tensor)


def _pixel_range(rule: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, rule.split(","))
        if math.isfinite(high - low):
            return low, high
    raise InputError(f"--pixels must be raw, shift, wrap or LOW,HIGH, found {rule!r}")


def from_bytes(data: Array, kind: TensorType, tensor: Tensor) -> Array:
    """Little-endian values without a header, in the tensor's shape."""
    size = packing.stored_size(kind, tensor.size)
    if size is None:
        raise InputError(f"{kind} values cannot be read from raw bytes")
    if data.size == size:
        return packing.unpack(data, kind, tensor.size).reshape(tensor.shape)
    wanted = f"{kind}{list(tensor.shape)} takes {size:,} bytes, found {data.size:,}"
    if kind.is_integer and data.size == 4 * tensor.size and size < data.size:
        raise InputError(f"{wanted}, as float32 would take; {_QUANTIZE_HINT}")
    raise InputError(wanted)
