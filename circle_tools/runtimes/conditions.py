"""Questions about a call that the caveats of several runtimes ask."""

from circle_tools.ops.core import Call, Shape
from circle_tools.ops.core.operands import encoding
from circle_tools.ops.elementwise.comparison import rescaled_types
from circle_tools.ops.layers.conditions import is_per_channel
from circle_tools.ops.layers.weights import scales_of


def matrix_stacks(call: Call) -> list[Shape]:
    """The leading axes of both inputs, at the same rank."""
    rank = max(call["a"].rank, call["b"].rank)
    return [(1,) * (rank - it.rank) + it.shape[:-2] for it in (call["a"], call["b"])]


def has_stray_bias_scale(call: Call) -> bool:
    """The test in the kernels' GetQuantizedConvolutionMultipler, for weights of one scale."""
    bias = call.get("bias")
    if not (bias and bias.type.is_integer) or is_per_channel(call):
        return False
    scale = (*scales_of(bias), 0)[0]
    return abs(call["x"].scale * call["weights"].scale - scale) > 0.02 * call.y.scale


def requantizes(call: Call) -> bool:
    return call.y.is_quantized and encoding(call["x"]) != encoding(call.y)


def is_rescaled_comparison(call: Call) -> bool:
    return call.meets(rescaled_types(call.operator.code))


def has_coarse_scale(call: Call) -> bool:
    return is_rescaled_comparison(call) and max(call["a"].scale, call["b"].scale) >= 1


def has_empty_tensor(call: Call) -> bool:
    return any(not operand.size for operand in call.operands)
