"""Convolutions over channels-last tensors."""

from typing import Any

from circle_tools.numerics.convolution import Convolution, Depthwise
from circle_tools.numerics.windows import Window
from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    TFLM,
    Call,
    Draw,
    Operand,
    Plan,
    Runtime,
    Shape,
    operator,
    require,
)
from circle_tools.ops.layers.arithmetic import Layer, fixed_point_rounding
from circle_tools.ops.layers.conditions import (
    MISREADS_BIAS,
    bias_type,
    is_per_channel,
    names_bias_type,
)
from circle_tools.ops.layers.sampling import draw_operands, draw_window
from circle_tools_generated.options import Conv2DOptions, DepthwiseConv2DOptions

_STRIDES = {"stride_h": 1, "stride_w": 1}


def _window(x: Operand, kernel: Shape, options: Any) -> Window:
    axes = "dhw"[-len(kernel) :]
    strides = tuple(getattr(options, f"stride_{axis}") for axis in axes)
    dilations = tuple(getattr(options, f"dilation_{axis}_factor") for axis in axes)
    window = Window(x.shape[1:-1], kernel, strides, dilations, options.padding)
    window.check_cost(x.shape[0], x.shape[-1])
    return window


def _is_grouped(call: Call) -> bool:
    return call["x"].shape[-1:] != call["weights"].shape[-1:]


def _sample_conv(draw: Draw) -> None:
    size, kernel, options = draw_window(draw, "hw")
    groups, depth = draw.choice(1, 1, 1, 2, 3), draw.integer(1, 6)
    x_shape = (draw.integer(1, 2), *size, groups * depth)
    weights_shape = (groups * draw.integer(1, 5), *kernel, depth)
    draw.apply(*draw_operands(draw, x_shape, weights_shape, 0), **options)


@operator(
    "CONV_2D",
    types={
        "f32, f32, f32 -> f32": EVERYWHERE,
        "q8, q8, i32 -> q8": EVERYWHERE,
        "q16, q8, i64|i32 -> q16": LITERT | TFLM,
        "q8, q4, i32 -> q8": LITERT | TFLM,
        "q16, q4, i64|i32 -> q16": LITERT,
        "qu8, qu8, i32 -> qu8": LITERT,
        "f32, q8|q4|qu8, f32 -> f32": LITERT,
    },
    sample=_sample_conv,
    defaults=_STRIDES,
    derived={"quantized_bias_type": bias_type},
    channel_axis=0,
    versions={
        2: "f32, q8",
        3: "q8",
        4: "q16",
        5: lambda call: call.meets("f32") and is_per_channel(call),
        6: _is_grouped,
        7: "any, q4",
        8: names_bias_type,
    },
    caveats=[MISREADS_BIAS],
)
def conv_2d(
    y: Operand,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    options: Conv2DOptions,
    profile: Runtime,
) -> Plan:
    """Convolve NHWC `x` with OHWI `weights`, in groups if they have fewer input channels."""
    x.require_rank(4)
    weights.require_rank(4)
    channels, depth = weights.shape[0], weights.shape[3]
    groups = x.shape[3] // depth if depth else 0
    require(
        groups and groups * depth == x.shape[3] and channels % groups == 0,
        f"the {x.shape[3]} channels of {x} do not fit weights {weights}, which take {depth}",
    )
    window = _window(x, weights.shape[1:3], options)
    layer = Layer(
        *(y, x, weights, bias),
        options.fused_activation_function,
        channel_axis=0,
        accumulator=lambda values, span: Convolution(window, values, span, groups),
        batch=x.shape,
        shape=(x.shape[0], *window.output, channels),
    )
    if layer.is_hybrid:
        return layer.hybrid(asymmetric=len(set(weights.quantization.scales)) > 1)
    if x.type.is_integer:
        return layer.integer(profile, fixed_point_rounding(x, bias, options))
    return layer.real()


def _depth_multiplier(call: Call) -> int:
    x, weights = call["x"], call["weights"]
    return weights.shape[-1] // x.shape[-1] if x.rank and weights.rank and x.shape[-1] else 1


def _is_dilated(call: Call) -> bool:
    return (call.options.dilation_h_factor, call.options.dilation_w_factor) != (1, 1)


def _sample_depthwise(draw: Draw) -> None:
    size, kernel, options = draw_window(draw, "hw")
    depth = draw.integer(1, 6)
    weights_shape = (1, *kernel, depth * draw.choice(1, 1, 2, 3))
    x_shape = (draw.integer(1, 2), *size, depth)
    draw.apply(*draw_operands(draw, x_shape, weights_shape, 3), **options)


@operator(
    "DEPTHWISE_CONV_2D",
    types={
        "f32, f32, f32 -> f32": EVERYWHERE,
        "q8, q8, i32 -> q8": EVERYWHERE,
        "q16, q8, i64 -> q16": LITERT | TFLM,
        "q8, q4, i32 -> q8": LITERT | TFLM,
        "qu8, qu8, i32 -> qu8": LITERT,
        "f32, q8, f32 -> f32": LITERT,
    },
    sample=_sample_depthwise,
    defaults=_STRIDES,
    derived={"depth_multiplier": _depth_multiplier},
    channel_axis=3,
    versions={
        2: _is_dilated,
        3: "q8",
        4: "f32, q8",
        5: "q16",
        6: lambda call: call.meets("f32") and is_per_channel(call),
    },
)
def depthwise_conv_2d(
    y: Operand,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    options: DepthwiseConv2DOptions,
    profile: Runtime,
) -> Plan:
    """Convolve each channel of NHWC `x` by itself, with 1HWO `weights`."""
    x.require_rank(4)
    weights.require_rank(4)
    channels, depth = weights.shape[3], x.shape[3]
    require(
        weights.shape[0] == 1 and depth and channels % depth == 0,
        f"weights {weights} must be [1, height, width, a multiple of the {depth} channels of {x}]",
    )
    window = _window(x, weights.shape[1:3], options)
    layer = Layer(
        *(y, x, weights, bias),
        options.fused_activation_function,
        channel_axis=3,
        accumulator=lambda values, span: Depthwise(window, values[0], span),
        batch=x.shape,
        shape=(x.shape[0], *window.output, channels),
    )
    if layer.is_hybrid:
        return layer.hybrid(asymmetric=True)
    if x.type.is_integer:
        return layer.integer(profile, fixed_point_rounding(x, bias, options))
    return layer.real()
