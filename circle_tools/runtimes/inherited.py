"""Caveats that several runtimes share, since their kernels descend from the same code."""

from circle_tools.numerics.fixed_point import quantize_multiplier
from circle_tools.ops.control_flow import called_subgraphs, passed_tensors
from circle_tools.ops.core import Call
from circle_tools.ops.elementwise.arithmetic import quotient_ratio
from circle_tools.ops.elementwise.conversion import has_channel_scales
from circle_tools.ops.layers.conditions import is_per_channel
from circle_tools.ops.layers.convolution import fitting_depth_multiplier
from circle_tools.ops.layers.weights import scales_of
from circle_tools.ops.movement.slicing import changes_axes
from circle_tools.runtimes.caveats import (
    EVERY_OPERATOR,
    max_rank,
    miscomputes,
    needs_constant,
    needs_int32,
    needs_same_encoding,
    needs_symmetric_int16,
    refuses,
)
from circle_tools.runtimes.conditions import (
    has_coarse_scale,
    has_stray_bias_scale,
)
from circle_tools.runtimes.overflow import may_overflow
from circle_tools_generated.options import WhileOptions


def _is_shuffled(call: Call) -> bool:
    return bool(call.options.weights_format != "DEFAULT")


def _has_stray_scale_axis(call: Call) -> bool:
    weights = call["weights"]
    if not (call["x"].type.is_integer and is_per_channel(call)):
        return False
    axis = weights.quantization.axis
    return weights.shape[axis : axis + 1] != (len(scales_of(weights)),)


def _may_overshift(call: Call) -> bool:
    """The kernels' last shift is only right from 0 to 31, and grows with |b| / |a|."""
    if not call.meets("q8|qu8|q16"):
        return False
    a, b = call["a"], call["b"]
    a_bits, b_bits = (
        max(abs(end - it.zero_point) for end in it.type.range).bit_length() for it in (a, b)
    )
    _, shift = quantize_multiplier(quotient_ratio(call.y, a, b))
    return not b_bits - 1 <= shift <= 31 - a_bits


def _has_gap_between_axes(call: Call) -> bool:
    axes = [call["x"].axis(axis) for axis in call["axis"].ints]
    return bool(axes) and max(axes) - min(axes) >= len(axes)


def _declares_other_sizes(call: Call) -> bool:
    graphs = [call.model.subgraphs[index] for index in called_subgraphs(call.options)]
    ends = [(passed_tensors(call), graph.inputs) for graph in graphs]
    ends += [(call.operator.outputs, graph.outputs) for graph in graphs]
    if isinstance(call.options, WhileOptions):
        condition = call.model.subgraphs[call.options.cond_subgraph_index]
        ends += [
            (passed_tensors(call), condition.inputs),
            (passed_tensors(call), graphs[0].outputs),
        ]
    return any(a and a.size != b.size for end in ends for a, b in zip(*end, strict=True))


IN_ALL = [
    refuses(
        "FULLY_CONNECTED",
        "shuffled float weights",
        lambda call: call.meets("f32") and _is_shuffled(call),
    ),
    max_rank("BATCH_MATMUL PAD PADV2", 5),
]

IN_REFERENCE_KERNELS = [
    miscomputes(
        EVERY_OPERATOR,
        "overflows 32 bits in a sum, or in scaling it by its multiplier",
        may_overflow,
    ),
    miscomputes(
        "DIV",
        "shifts too far where a quotient is near 0 or far beyond the output's range",
        _may_overshift,
    ),
    refuses(
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV",
        "a quantized_dimension that does not fit",
        _has_stray_scale_axis,
    ),
    refuses(
        "FULLY_CONNECTED",
        "a bias scale that is far from the product of the others",
        lambda call: call.meets("q8|q16") and has_stray_bias_scale(call),
    ),
    miscomputes(
        "LOG_SOFTMAX",
        "overflows on a row with no share above 1/4096",
        lambda call: call.meets("q8|qu8") and call["x"].shape[-1:] >= (4096,),
    ),
    miscomputes(
        "SOFTMAX",
        "aborts on a row with no share above 1/512",
        lambda call: call.meets("any -> q8|qu8") and call["x"].shape[-1:] >= (512,),
    ),
    miscomputes(
        "SOFTMAX",
        "overflows on a row with no share above 1/8192",
        lambda call: call.meets("q8|qu8 -> q16") and call["x"].shape[-1:] >= (8192,),
    ),
    refuses(
        "EMBEDDING_LOOKUP",
        "to dequantize a table with a zero point",
        lambda call: (
            call.meets("any, q8|qu8|q4|q2 -> f32") and any(call["table"].quantization.zero_points)
        ),
    ),
    needs_symmetric_int16("CONCATENATION"),
    max_rank("REVERSE_V2 SQUEEZE", 8),
    refuses("REVERSE_V2", "axes that are not adjacent", _has_gap_between_axes),
    refuses("FILL", "a `value` that is not a scalar", lambda call: call["value"].rank),
    miscomputes(
        "MEAN SUM",
        "does not write the output's zero point for an empty input",
        lambda call: call["x"].is_quantized and not call["x"].size,
    ),
    needs_same_encoding("REDUCE_MAX REDUCE_MIN", when="i8|u8|i16"),
]

ON_MICROCONTROLLERS = [
    refuses(
        "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
        "a scale of 1 or more",
        has_coarse_scale,
    ),
    refuses("QUANTIZE", "a scale for each channel", has_channel_scales),
    miscomputes(
        "DEPTHWISE_CONV_2D",
        "follows a depth_multiplier that does not fit the shapes",
        lambda call: call.options.depth_multiplier != fitting_depth_multiplier(call),
    ),
    max_rank("SLICE TRANSPOSE", 5),
    miscomputes(
        "STRIDED_SLICE",
        "ignores `ellipsis_mask`, `new_axis_mask` and `offset`",
        lambda call: changes_axes(call) or call.options.offset,
    ),
    miscomputes(
        "STRIDED_SLICE",
        "reads an entry of `begin` for every axis, even past its end",
        lambda call: call["begin"].size < call["x"].rank,
    ),
    needs_constant("SPLIT_V", "axis"),
    needs_int32("PAD PADV2", "paddings"),
    refuses("TRANSPOSE", "a negative axis", lambda call: min(call["perm"].ints, default=0) < 0),
    needs_int32("GATHER GATHER_ND", "indices"),
    refuses(
        "GATHER_ND", "indices for more than 5 axes", lambda call: call["indices"].shape[-1] > 5
    ),
    refuses(
        "IF WHILE", "a subgraph that declares other sizes than it is handed", _declares_other_sizes
    ),
]
