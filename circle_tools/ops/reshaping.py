"""Operators that give the same values another shape."""

import math

from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    TFLM,
    Call,
    Draw,
    Operand,
    Plan,
    Shape,
    TensorType,
    operator,
    refuses,
    require,
)
from circle_tools_generated.options import ReshapeOptions


def reshaped(x: Operand, shape: Shape) -> Plan:
    rank = x.rank
    return Plan(
        [shape],
        lambda values, *_: values.reshape(values.shape[: values.ndim - rank] + shape),
        stackable=1,
    )


def _sample_reshape(draw: Draw) -> None:
    shape = draw.shape(0, 5)
    wanted = [int(size) for size in draw.rng.permutation(shape)]
    if len(wanted) > 1 and draw.chance():
        wanted[:2] = [wanted[0] * wanted[1]]
    if wanted and all(wanted) and draw.chance():
        wanted[draw.integer(0, len(wanted) - 1)] = -1
    draw.apply(draw.tensor(0, shape), draw.indices(1, wanted))


def _constant_shape(call: Call) -> list[int]:
    shape = call.get("shape")
    return shape.ints if shape and shape.is_constant else []


@operator(
    "RESHAPE",
    types={
        "T, i32|i64 -> T for f32 i8 u8 i16 i32 i64 bool": EVERYWHERE,
        "T, i32|i64 -> T for f16 bf16 f64 u32 u64 c64 c128": LITERT | TFLM,
        "T, i32|i64 -> T for u16 str": LITERT,
    },
    sample=_sample_reshape,
    quantization="same",
    derived={"new_shape": _constant_shape},
    caveats=[
        refuses(
            LITERT,
            "an int64 `shape` without the option `new_shape`",
            lambda call: (
                call.get("shape") and call.meets("any, i64") and not call.options.new_shape
            ),
        )
    ],
    trusts_declared_shape=TFLM,
)
def reshape(
    y: Operand, x: Operand, shape: Operand | None = None, *, options: ReshapeOptions
) -> Plan:
    """Give the values another shape, in which one size may be -1."""
    if shape and shape.rank == 1 and shape.type is TensorType.INT32:
        sizes = shape.ints
    elif options.new_shape:
        # Old converters wrote a scalar's shape as [0].
        sizes = [] if options.new_shape == (0,) and x.size else list(options.new_shape)
    else:
        sizes = shape.ints if shape else list(y.shape)
    require(
        sizes.count(-1) <= 1 and min(sizes, default=0) >= -1,
        f"shape {sizes} may have one -1, and no other negative size",
    )
    if -1 in sizes:
        # As in TensorFlow, sizes of 0 on both sides do not hide the missing one.
        is_empty = 0 in sizes
        known = math.prod(size for size in sizes if size > 0)
        total = math.prod(size for size in x.shape if size or not is_empty)
        require(total % known == 0, f"the {x.size} elements of {x} do not fit shape {sizes}")
        sizes[sizes.index(-1)] = total // known
    count = math.prod(sizes)
    require(count == x.size, f"shape {sizes} has {count} elements, but {x} has {x.size}")
    return reshaped(x, tuple(sizes))
