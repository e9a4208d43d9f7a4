"""What the layers' versions, derived options and caveats ask about a call."""

from circle_tools.ops.core import LITERT, TFLM, Call, refuses
from circle_tools.ops.layers.weights import scales_of

BY_FORMULA = "the formula, term by term, for the types that only luci-interpreter has"


def is_per_channel(call: Call) -> bool:
    return len(scales_of(call["weights"])) > 1


def has_weight_offset(call: Call) -> bool:
    """Signed weights of an integer layer have a zero point."""
    quantization = call["weights"].tensor.quantization
    is_signed = call["x"].type.is_integer and call["weights"].dtype.kind == "i"
    return is_signed and quantization is not None and any(quantization.zero_points)


def has_empty_hybrid_batch(call: Call) -> bool:
    return not call["x"].size and call["weights"].type.is_integer and not call["x"].type.is_integer


def bias_type(call: Call) -> str:
    """Older LiteRT reads an int16 layer's bias by this option; float32 means unset."""
    bias = call.get("bias")
    return bias.type.name if bias and call["x"].type.bits == 16 else "FLOAT32"


def names_bias_type(call: Call) -> bool:
    return call["x"].type.bits == 16 and call.options.quantized_bias_type != "FLOAT32"


def has_stray_bias_scale(call: Call) -> bool:
    """The test in the kernels' GetQuantizedConvolutionMultipler, for weights of one scale."""
    bias = call.get("bias")
    if not (bias and bias.type.is_integer) or is_per_channel(call):
        return False
    scale = (*scales_of(bias), 0)[0]
    return abs(call["x"].scale * call["weights"].scale - scale) > 0.02 * call.y.scale


def _has_stray_scale_axis(call: Call) -> bool:
    weights = call["weights"]
    if not (call["x"].type.is_integer and is_per_channel(call)):
        return False
    axis = weights.quantization.axis
    return weights.shape[axis : axis + 1] != (len(scales_of(weights)),)


SCALE_LIMITS = (
    refuses(LITERT | TFLM, "a quantized_dimension that does not fit", _has_stray_scale_axis),
    refuses(
        LITERT,
        "uint8 weights with several scales",
        lambda call: call["x"].dtype.kind == "u" and is_per_channel(call),
    ),
    refuses(
        LITERT,
        "a uint8 layer whose bias scale is far from the product of the others",
        lambda call: call["x"].dtype.kind == "u" and has_stray_bias_scale(call),
    ),
)
