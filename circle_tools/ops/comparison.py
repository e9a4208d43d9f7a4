"""Comparisons, logic on their results, and choosing values by them."""

from collections.abc import Callable, Mapping

import numpy as np

from circle_tools.numerics.rescale import Rescaler
from circle_tools.ops.binary import draw_pair
from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    TFLM,
    Array,
    Draw,
    Operand,
    Plan,
    Runtime,
    Shape,
    centrer,
    elementwise,
    operator,
    require,
)


def _sample_comparison(draw: Draw) -> None:
    kind, (a, b) = draw.type(0), draw.broadcastable(high=6)
    if draw.kind(0).is_quantized:
        first = draw.tensor(0, a, (-300, 300))
        second = draw.tensor(1, b, (-300, 300), like=first if draw.chance() else None)
    else:
        # Few distinct values make many pairs equal.
        pool = draw.values(kind, (3,))
        first, second = (
            draw.tensor(at, shape, values=pool[draw.rng.integers(3, size=shape)])
            for at, shape in enumerate((a, b))
        )
    draw.apply(first, second)


def _in_256ths(x: Operand) -> Callable[[Array], Array]:
    """The kernels compare real values rounded to 1/256, so finer steps can count as equal."""
    centre, rescale = centrer(x), Rescaler(x.scale)
    return lambda values: rescale(centre(values) << 8)


def _comparison(
    code: str,
    function: np.ufunc,
    words: str,
    types: Mapping[str, Runtime],
    versions: Mapping[int, str],
) -> None:
    @operator(
        code,
        types={
            "T, T -> bool for f32 i32 i64": EVERYWHERE,
            "q8, q8 -> bool": LITERT | TFLM,
            "T, T -> bool for qu8 q16 i16 f16": LITERT,
            **types,
        },
        summary=f"Tell where `a` {words} `b`.",
        sample=_sample_comparison,
        versions={2: "i8", **versions},
    )
    def compare(y: Operand, a: Operand, b: Operand) -> Plan:
        is_ordering = function not in (np.equal, np.not_equal)
        if (
            not (a.is_quantized or b.is_quantized)
            or a.dtype.itemsize > 2
            or (is_ordering and a.type.bits == 16)
        ):
            return elementwise(function, a, b)
        left, right = _in_256ths(a), _in_256ths(b)
        return elementwise(lambda first, second: function(left(first), right(second)), a, b)


_EQUALITY = {"bool, bool -> bool": LITERT | TFLM, "str, str -> bool": LITERT}
_comparison("EQUAL", np.equal, "equals", _EQUALITY, {3: "str", 5: "i16"})
_comparison("NOT_EQUAL", np.not_equal, "differs from", _EQUALITY, {3: "str", 4: "i16"})
_comparison("LESS", np.less, "is less than", {"bf16, bf16 -> bool": LITERT}, {3: "i16"})
_comparison("LESS_EQUAL", np.less_equal, "is at most", {}, {})
_comparison("GREATER", np.greater, "is greater than", {"bf16, bf16 -> bool": LITERT}, {})
_comparison("GREATER_EQUAL", np.greater_equal, "is at least", {}, {3: "i16"})


def _logical(code: str, function: np.ufunc, summary: str) -> None:
    @operator(
        code,
        types={"bool, bool -> bool": EVERYWHERE},
        summary=summary,
        sample=lambda draw: draw.apply(*draw_pair(draw)),
    )
    def combine(y: Operand, a: Operand, b: Operand) -> Plan:
        return elementwise(function, a, b)


_logical("LOGICAL_AND", np.logical_and, "Tell where both inputs are true.")
_logical("LOGICAL_OR", np.logical_or, "Tell where either input is true.")


@operator(
    "LOGICAL_NOT",
    types={"bool -> bool": EVERYWHERE},
    sample=lambda draw: draw.apply(draw.tensor(0, draw.shape(0, 6))),
)
def logical_not(y: Operand, x: Operand) -> Plan:
    """Tell where the input is false."""
    return elementwise(np.logical_not, x)


def _draw_choice(draw: Draw, condition: Shape, a: Shape, b: Shape) -> None:
    first = draw.tensor(1, a)
    draw.apply(draw.tensor(0, condition), first, draw.tensor(2, b, like=first))


def _sample_select(draw: Draw) -> None:
    shape = draw.shape(0, 6)
    _draw_choice(draw, draw.choice(shape, shape[:1], ()), shape, shape)


def _single_value(y: Operand, *inputs: Operand) -> Plan | None:
    """Where every tensor holds one value, runtimes take any ranks and keep the declared one."""
    if y.shape and all(operand.size == 1 for operand in (y, *inputs)):
        return Plan([y.shape], lambda *values: np.where(*values).reshape(y.shape))
    return None


_OTHER_TYPES = "u8 i32 i64 bool u16 u32 u64 f16 bf16 f64"


@operator(
    "SELECT",
    types={f"bool, T, T -> T for f32 i8 i16 {_OTHER_TYPES}": LITERT},
    sample=_sample_select,
    quantization="same",
    versions={2: "any, i8", 3: lambda call: call["a"].rank == 5, 4: "any, u32"},
)
def select(y: Operand, condition: Operand, a: Operand, b: Operand) -> Plan:
    """Take `a` where `condition` is true, else `b`. A vector of conditions goes by first axis."""
    if plan := _single_value(y, condition, a, b):
        return plan
    b.require_shape(*a.shape)
    require(
        condition.shape in (a.shape, a.shape[:1], ()),
        f"{condition} must have the shape of {a}, that of its first axis, or none",
    )
    widened = (..., *[None] * (a.rank - condition.rank))
    return Plan([a.shape], lambda mask, *values: np.where(mask[widened], *values), stackable=3)


@operator(
    "SELECT_V2",
    types={
        "bool, f32, f32 -> f32": EVERYWHERE,
        "bool, T, T -> T for i8 i16": LITERT | TFLM,
        f"bool, T, T -> T for {_OTHER_TYPES}": LITERT,
    },
    sample=lambda draw: _draw_choice(draw, *draw.broadcastable(3, 6)),
    quantization="same",
    versions={2: "any, u32"},
)
def select_v2(y: Operand, condition: Operand, a: Operand, b: Operand) -> Plan:
    """Take `a` where `condition` is true, else `b`. All three broadcast."""
    return _single_value(y, condition, a, b) or elementwise(np.where, condition, a, b)
