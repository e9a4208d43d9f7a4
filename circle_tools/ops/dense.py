"""Matrix products."""

import math

from circle_tools.numerics.convolution import Dense
from circle_tools.numerics.rescale import Rounding
from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    ONERT_MICRO,
    TFLM,
    Draw,
    Operand,
    Plan,
    Runtime,
    UnsupportedError,
    operator,
    require,
)
from circle_tools.ops.layers.arithmetic import Layer, fixed_point_rounding
from circle_tools.ops.layers.conditions import bias_type, is_per_channel, names_bias_type
from circle_tools.ops.layers.sampling import draw_operands
from circle_tools_generated.options import FullyConnectedOptions


def _sample_fully_connected(draw: Draw) -> None:
    depth, keeps = draw.integer(1, 40), draw.chance(0.4)
    x_shape = (*draw.shape(0, 3, largest=3), depth)
    if not keeps and draw.chance(0.3):
        x_shape = x_shape[::-1]
    draw.apply(
        *draw_operands(draw, x_shape, (draw.integer(1, 24), depth), 0),
        fused_activation_function=draw.activation(),
        keep_num_dims=keeps,
        asymmetric_quantize_inputs=draw.chance(),
    )


@operator(
    "FULLY_CONNECTED",
    types={
        "f32, f32, f32 -> f32": EVERYWHERE,
        "q8, q8, i32 -> q8": EVERYWHERE,
        "q16, q8, i64|i32 -> q16": LITERT | TFLM,
        "q8, q4, i32 -> q8": LITERT | TFLM,
        "q8, q2, i32 -> q8": LITERT,
        "q16, q4|q2, i64|i32 -> q16": LITERT,
        "q16, q16, i64|i32 -> q16": LITERT,
        "qu8, qu8, i32 -> T for qu8 q16": LITERT,
        "f32, q8, f32 -> f32": LITERT | ONERT_MICRO,
        "f32, q4|q2|qu8, f32 -> f32": LITERT,
    },
    sample=_sample_fully_connected,
    derived={"quantized_bias_type": bias_type},
    versions={
        3: "f32, q8",
        4: "q8",
        5: lambda call: call.options.keep_num_dims,
        6: lambda call: len(call.inputs) == 2,
        7: "q16",
        8: lambda call: call["weights"].tensor.sparsity,
        9: lambda call: call.meets("f32, q8") and call.options.asymmetric_quantize_inputs,
        10: "any, i4",
        11: names_bias_type,
        12: lambda call: call.meets("f32") and is_per_channel(call),
        13: "q16, q4",
        14: "any, i2",
    },
)
def fully_connected(
    y: Operand,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    options: FullyConnectedOptions,
    profile: Runtime,
) -> Plan:
    """Multiply the rows of `x` by [units, depth] `weights`."""
    if options.weights_format != "DEFAULT":
        raise UnsupportedError(f"the weights format {options.weights_format}")
    weights.require_rank(2)
    units, depth = weights.shape
    if options.keep_num_dims or not depth:
        require(x.shape[-1:] == (depth,), f"the last axis of {x} must fit weights {weights}")
    rows = x.size // depth if depth else math.prod(x.shape[:-1])
    require(rows * depth == x.size, f"{x} does not divide into rows that fit weights {weights}")
    layer = Layer(
        *(y, x, weights, bias),
        options.fused_activation_function,
        channel_axis=0,
        accumulator=Dense,
        batch=(rows, depth),
        shape=(*x.shape[:-1], units) if options.keep_num_dims else (rows, units),
    )
    if layer.is_hybrid and profile is ONERT_MICRO:
        scales = weights.channel_scales(0).astype(x.dtype)
        return layer.real(lambda stored: stored * scales[:, None])
    if layer.is_hybrid:
        return layer.hybrid(asymmetric=options.asymmetric_quantize_inputs)
    if not x.type.is_integer:
        return layer.real()
    if weights.type.bits == 16:
        rounding = Rounding.WIDE
    elif profile is LITERT and not weights.tensor.sparsity:
        rounding = Rounding.FLOAT64
    else:
        rounding = fixed_point_rounding(x, bias, options)
    return layer.integer(profile, rounding, offsets=len(weights.quantization.scales) == 1)
