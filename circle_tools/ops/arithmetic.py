"""Arithmetic on two tensors, with broadcasting and a fused activation."""

from collections.abc import Callable

import numpy as np

from circle_tools.numerics.rescale import Rescaler
from circle_tools.numerics.tables import tabulated_pairs
from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    ONERT_MICRO,
    TFLM,
    Array,
    Draw,
    Operand,
    Plan,
    activator,
    centrer,
    elementwise,
    miscomputes,
    operator,
    require_symmetric,
    saturator,
)
from circle_tools_generated.options import AddOptions, MulOptions

Binary = Callable[[Array, Array], Array]

# Below this many elements, computing all 65,536 pairs costs more than it saves.
_TABLE_FROM = 1024


def _sample(draw: Draw, reach: float = 4.0) -> None:
    a, b = draw.broadcastable()
    operands = draw.tensor(0, a), draw.tensor(1, b, constant=draw.chance(0.3))
    draw.apply(*operands, reach=reach, fused_activation_function=draw.activation())


def _plain(function: Binary, y: Operand, a: Operand, b: Operand, activation: str) -> Plan:
    activate = activator(y, activation)
    return elementwise(lambda left, right: activate(function(left, right)), a, b)


def _quantized(function: Binary, a: Operand, b: Operand) -> Plan:
    if a.type.bits == 8 and max(a.size, b.size) >= _TABLE_FROM:
        function = tabulated_pairs(function, a.dtype)
    return elementwise(function, a, b)


@operator(
    "ADD",
    types={
        "T, T -> T for f32 i32 q8": EVERYWHERE,
        "q16, q16 -> q16": LITERT | TFLM,
        "i64, i64 -> i64": LITERT | ONERT_MICRO,
        "qu8, qu8 -> qu8": LITERT,
    },
    sample=_sample,
    defaults={"pot_scale_int16": False},
    versions={2: "q8", 3: "q16", 4: "i64"},
    newest_version=6,
    caveats=[
        miscomputes(
            TFLM,
            "ignores the fused activation on int32",
            lambda call: call.meets("i32") and call.options.fused_activation_function != "NONE",
        )
    ],
)
def add(y: Operand, a: Operand, b: Operand, *, options: AddOptions) -> Plan:
    """Add two tensors."""
    if not a.is_quantized or a.type.bits not in (8, 16):
        return _plain(np.add, y, a, b, options.fused_activation_function)

    require_symmetric(a, b, y)
    # Both sides move to a common scale, with this many extra bits to keep their precision.
    headroom = 20 if a.type.bits == 8 else 15
    common = 2 * max(a.scale, b.scale)
    centre_a, centre_b = centrer(a), centrer(b)
    rescale_a, rescale_b = Rescaler(a.scale / common), Rescaler(b.scale / common)
    rescale_sum = Rescaler(common / (2**headroom * y.scale))
    saturate = saturator(y, options.fused_activation_function)

    def run(left: Array, right: Array) -> Array:
        total = rescale_a(centre_a(left) << headroom) + rescale_b(centre_b(right) << headroom)
        return saturate(rescale_sum(total))

    return _quantized(run, a, b)


@operator(
    "MUL",
    types={
        "T, T -> T for f32 i32 q8": EVERYWHERE,
        "q16, q16 -> q16": LITERT | TFLM,
        "i64, i64 -> i64": LITERT | ONERT_MICRO,
        "qu8, qu8 -> qu8": LITERT,
    },
    sample=lambda draw: _sample(draw, reach=12),
    versions={2: "q8", 4: "q16", 5: "i64"},
    newest_version=8,
    caveats=[
        miscomputes(
            ONERT_MICRO,
            "adds the inputs' zero points instead of subtracting them",
            lambda call: call.meets("q8") and (call["a"].zero_point or call["b"].zero_point),
        )
    ],
)
def mul(y: Operand, a: Operand, b: Operand, *, options: MulOptions) -> Plan:
    """Multiply two tensors."""
    if not a.is_quantized or a.type.bits not in (8, 16):
        return _plain(np.multiply, y, a, b, options.fused_activation_function)

    require_symmetric(a, b, y)
    centre_a, centre_b = centrer(a), centrer(b)
    rescale = Rescaler(a.scale * b.scale / y.scale)
    saturate = saturator(y, options.fused_activation_function)
    return _quantized(lambda left, right: saturate(rescale(centre_a(left) * centre_b(right))), a, b)
