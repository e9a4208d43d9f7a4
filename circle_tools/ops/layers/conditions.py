"""What the layers' versions, derived options and caveats ask about a call."""

from circle_tools.ops.core import LITERT, Call, miscomputes


def weight_scales(call: Call) -> tuple[float, ...]:
    quantization = call["weights"].tensor.quantization
    return quantization.scales if quantization and call["weights"].is_quantized else ()


def is_per_channel(call: Call) -> bool:
    return len(weight_scales(call)) > 1


def is_16_bit(call: Call) -> bool:
    return call["x"].type.bits == 16


def bias_type(call: Call) -> str:
    """The option by which LiteRT reads the bias of an int16 layer; float32 stands for unset."""
    bias = call.get("bias")
    return bias.type.name if bias and is_16_bit(call) else "FLOAT32"


def names_bias_type(call: Call) -> bool:
    return is_16_bit(call) and call.options.quantized_bias_type != "FLOAT32"


MISREADS_BIAS = miscomputes(
    LITERT,
    "reads an int32 bias as int64 unless quantized_bias_type is set",
    lambda call: bias_type(call) == "INT32" and not names_bias_type(call),
)
