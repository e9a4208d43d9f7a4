"""Arithmetic on lists of sizes. The validator runs these, as other operators' rules need them."""

import numpy as np

from circle_tools.numerics import Array
from circle_tools.tosa.operators.call import TosaCall, TosaKernel, require_within
from circle_tools.tosa.operators.definition import MOVABLE, each, operator

_LARGEST = 2**62


def _formula(name: str, kernel: TosaKernel, *ranges: tuple[int, int]) -> None:
    """`ranges` has the lowest and highest size that each input may hold."""
    operands = " ".join(f"input{number + 1}" for number in range(len(ranges)))

    @operator(f"{name}_SHAPE", operands, ["shape " * len(ranges) + "-> shape"])
    def prepare(op: TosaCall) -> TosaKernel:
        op.has_shape("InputShapeRankMismatch", op.inputs[-1], op.inputs[0].shape)
        op.gives("OutputShapeRankMismatch", op.inputs[0].shape)

        def run(*inputs: Array) -> Array:
            for sizes, limits in zip(inputs, ranges, strict=True):
                require_within("each size", sizes, *limits)
            return np.asarray(kernel(*inputs))

        return run


def _bit_length(sizes: Array) -> Array:
    return np.array([size.bit_length() for size in sizes.tolist()], np.int64)


_ANY, _NATURAL, _POSITIVE = (-_LARGEST, _LARGEST), (0, _LARGEST), (1, _LARGEST)
_formula("ADD", np.add, _ANY, _ANY)
_formula("SUB", np.subtract, _ANY, _ANY)
_formula("MUL", np.multiply, _ANY, _ANY)
_formula("MAX", np.maximum, _ANY, _ANY)
_formula("MIN", np.minimum, _ANY, _ANY)
_formula("MOD", np.mod, _NATURAL, _POSITIVE)
_formula("DIV_FLOOR", np.floor_divide, _NATURAL, _POSITIVE)
_formula("DIV_CEIL", lambda a, b: -(-a // b), _NATURAL, _POSITIVE)
_formula("EXP2", lambda a: np.int64(1) << a, (0, 62))
_formula("LOG2_FLOOR", lambda a: _bit_length(a) - 1, _POSITIVE)
_formula("LOG2_CEIL", lambda a: _bit_length(a - 1), _POSITIVE)


@operator("DIM", "input:1+", each("T -> shape", MOVABLE))
def dimension(op: TosaCall) -> TosaKernel:
    axis = op.axis()
    op.gives("OutputShapeRankMismatch", (1,))
    return lambda _: np.array([op.inputs[0].shape[axis]], np.int64)


@operator("CONCAT_SHAPE", "*input", ["shape -> shape"])
def concatenate(op: TosaCall) -> TosaKernel:
    lengths = tuple(tensor.size for tensor in op.inputs)
    op.at_least("ConcatShapeRankZeroInput", "the inputs' lengths", lengths, 1)
    op.gives("OutputShapeRankMismatch", (sum(lengths),))
    return lambda *parts: np.concatenate(parts)


@operator("SLICE_SHAPE", "input", ["shape -> shape"], start="int32", size="int32")
def cut(op: TosaCall) -> TosaKernel:
    for tensor in op.parameters.values():
        op.has_shape("InputDimensionMismatch", tensor, (1,))
    op.settle()
    [x], [start], [size] = op.inputs, op["start"].tolist(), op["size"].tolist()
    op.at_least("StartSmallerZero", "start", (start,), 0)
    op.at_least("SizeSmallerEqualZero", "size", (size,), 1)
    message = f"start {start} and size {size} reach outside {x}"
    op.check("StartSizeOutsideBounds", start + size <= x.size, message)
    op.gives("SizeOutputShapeMismatch", (size,))
    return lambda sizes: sizes[start : start + size]


@operator("ASSERT_EQUAL_SHAPE", "", ["->"], input1="shape", input2="shape")
def assert_equal(op: TosaCall) -> TosaKernel:
    first = op.ints("input1")
    second = op.ints("input2", len(first), "InputShapeRankMismatch")
    pairs = zip(first, second, strict=True)
    is_equal = all(a == b or (op["allow_broadcast"] and 1 in (a, b)) for a, b in pairs)
    op.check("AssertShapesNotEqual", is_equal, f"{list(first)} differs from {list(second)}")
    return list
