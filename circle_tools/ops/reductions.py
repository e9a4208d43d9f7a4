"""Reductions over any set of axes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from circle_tools.numerics.fixed_point import quantize_multiplier, round_half_away
from circle_tools.numerics.rescale import Rescaler, Rounding, multiply
from circle_tools.numerics.sums import row_sums
from circle_tools.ops.core import (
    EVERYWHERE,
    LITERT,
    ONERT_MICRO,
    TFLM,
    Array,
    Call,
    Draw,
    Operand,
    Plan,
    Runtime,
    TensorType,
    centrer,
    miscomputes,
    operator,
    refuses,
    require_symmetric,
    saturator,
)
from circle_tools.ops.core.call import Caveat, Condition
from circle_tools.ops.core.copying import encoding, needs_same_encoding
from circle_tools.ops.core.quantized import dequantizer
from circle_tools_generated.options import ReducerOptions

Reduce = Callable[[Array], Array]
"""From values with all the reduced axes merged into the last one, to the results."""


class Reduction:
    """What a kernel of this family needs to know about its use."""

    def __init__(self, y: Operand, x: Operand, axes: Operand, profile: Runtime) -> None:
        self.y, self.x, self.profile = y, x, profile
        # The kernels do not look at the axes of a scalar.
        self.axes = sorted({x.axis(axis) for axis in axes.ints}) if x.rank else []
        self.count = math.prod(x.shape[axis] for axis in self.axes)
        self.is_quantized = x.is_quantized and x.type.bits in (8, 16)
        self.is_encoded_alike = not self.is_quantized or encoding(x) == encoding(y)
        self.is_over_image = x.rank == 4 and sorted(axes.ints) == [1, 2]

    def through_floats(self, reduce: Reduce) -> Reduce:
        """onert-micro's way, which adds the zero point before it rounds."""
        y, dequantize = self.y, dequantizer(self.x)
        scale, zero_point = np.float32(y.scale), np.float32(y.zero_point)

        def run(rows: Array) -> Array:
            stored = round_half_away(reduce(dequantize(rows)) / scale + zero_point)
            return stored.clip(*y.type.range)

        return run

    def scaled_sum(self, divisor: int) -> Reduce:
        """The kernels' QuantizedMeanOrSum, which folds the divisor into the multiplier."""
        require_symmetric(self.x, self.y)
        multiplier, shift = map(int, quantize_multiplier(self.x.scale / self.y.scale))
        extra = min(divisor.bit_length() - 1, 32, 31 + shift)
        multiplier, shift = (multiplier << extra) // divisor, shift - extra
        offset, saturate = self.x.zero_point * self.count, saturator(self.y)
        return lambda rows: saturate(multiply(_total(rows) - offset, multiplier, shift))


Kernel = Callable[[Reduction], Reduce]


def _plan(
    kernel: Kernel,
    y: Operand,
    x: Operand,
    axes: Operand,
    *,
    options: ReducerOptions,
    profile: Runtime,
) -> Plan:
    use = Reduction(y, x, axes, profile)
    reduce, rank = kernel(use), x.rank
    kept = tuple(size for axis, size in enumerate(x.shape) if axis not in use.axes)
    ones = tuple(1 if axis in use.axes else size for axis, size in enumerate(x.shape))
    shape, rows = ones if options.keep_dims else kept, math.prod(kept)
    order = sorted(range(rank), key=lambda axis: axis in use.axes)

    def run(values: Array, _: Array) -> Array:
        stack = values.shape[: values.ndim - rank]
        moved = values.transpose(*range(len(stack)), *(axis - rank for axis in order))
        results = reduce(moved.reshape(*stack, rows, use.count))
        return np.asarray(results, y.dtype).reshape(stack + shape)

    return Plan([shape], run, stackable=1)


def _total(rows: Array) -> Array:
    return row_sums(rows) if rows.dtype.kind == "f" else rows.sum(axis=-1, dtype=np.int64)


def _sample(draw: Draw) -> None:
    is_product = draw.definition.code == "REDUCE_PROD"
    shape = draw.shape(0, 5, largest=3 if is_product else 6)
    count = min(draw.choice(1, 2, draw.integer(0, 5)), len(shape))
    axes = [draw.axis(len(shape)) for _ in range(count)]
    axes = [axis % len(shape) for axis in axes] if draw.chance() else axes
    axes = draw.choice([1, 2], [2, 1]) if len(shape) == 4 and draw.chance() else axes
    is_bool = draw.type(0) is TensorType.BOOL
    x = draw.tensor(0, shape, values=draw.rng.random(shape) < draw.real(0, 1) if is_bool else None)
    own = {"reach": draw.choice(2, 16)} if draw.chance(0.7) else draw.keywords_like(x)
    given = draw.indices(1, axes[0] if len(axes) == 1 and draw.chance() else axes)
    draw.apply(x, given, keep_dims=draw.chance(), **own)


def _axes(call: Call) -> list[int]:
    return call["axes"].ints


def _use(call: Call) -> Reduction:
    return Reduction(call.y, call["x"], call["axes"], LITERT)


_ONERT_MICRO_LIMITS = [
    refuses(ONERT_MICRO, "no axes, or more than two", lambda call: call["axes"].size not in (1, 2)),
    refuses(
        ONERT_MICRO, "a scalar or empty input", lambda call: not (call["x"].rank and call["x"].size)
    ),
    miscomputes(
        ONERT_MICRO,
        "ignores negative axes",
        lambda call: not call["axes"].is_constant or min([0, *_axes(call)]) < 0,
    ),
    miscomputes(
        ONERT_MICRO,
        "ignores axis 0 after another axis",
        lambda call: _axes(call)[1:] == [0] and _axes(call)[0] != 0,
    ),
]
_EMPTY_IS_STORED_ZERO = miscomputes(
    LITERT | TFLM,
    "does not write the output's zero point for an empty input",
    lambda call: call["x"].is_quantized and not call["x"].size,
)
_KEEPS_QUANTIZATION = needs_same_encoding(LITERT | TFLM, when="i8|u8|i16")


def _reduction(
    code: str,
    types: Mapping[str, Runtime],
    versions: Mapping[int, Condition] = {},
    caveats: Sequence[Caveat] = (),
) -> Callable[[Kernel], Kernel]:
    """`types` names the types of the values, which the output shares."""
    is_in_onert_micro = any(ONERT_MICRO in runtimes for runtimes in types.values())

    def define(kernel: Kernel) -> Kernel:
        operator(
            code,
            {f"T, i32 -> T for {names}": runtimes for names, runtimes in types.items()},
            summary=kernel.__doc__ or "",
            sample=_sample,
            quantization="same" if _KEEPS_QUANTIZATION in caveats else "own",
            versions=versions,
            caveats=[*caveats, *(_ONERT_MICRO_LIMITS if is_in_onert_micro else ())],
            trusts_declared_shape=TFLM | ONERT_MICRO,
        )(partial(_plan, kernel))
        return kernel

    return define


_SUM_TYPES = {"f32 q8": EVERYWHERE, "q16": LITERT | TFLM, "qu8 i32 i64": LITERT}


@_reduction("SUM", {**_SUM_TYPES, "bool": LITERT}, {2: "q8"}, [_EMPTY_IS_STORED_ZERO])
def total(use: Reduction) -> Reduce:
    """Add the values along the axes."""
    if not use.is_quantized:
        return _total
    return use.through_floats(_total) if use.profile is ONERT_MICRO else use.scaled_sum(1)


@_reduction(
    "MEAN",
    _SUM_TYPES,
    {2: "q8", 3: "q16"},
    [
        _EMPTY_IS_STORED_ZERO,
        miscomputes(TFLM, "may give 0 for the mean of nothing", lambda call: not call["x"].size),
        miscomputes(
            ONERT_MICRO,
            "ignores the quantization in a mean over the axes 1 and 2 of four",
            lambda call: _use(call).is_over_image and not _use(call).is_encoded_alike,
        ),
        miscomputes(
            ONERT_MICRO,
            "averages only the first image of a batch without `keep_dims`",
            lambda call: _use(call).is_over_image and call.y.rank == 2 and call.y.shape[0] > 1,
        ),
        miscomputes(
            ONERT_MICRO,
            "counts the values of an int8 mean in 8 bits",
            lambda call: (
                call.meets("q8") and _use(call).count > 127 and not _use(call).is_over_image
            ),
        ),
        miscomputes(
            ONERT_MICRO,
            "counts a repeated axis twice",
            lambda call: len(_axes(call)) == 2 and _axes(call)[0] == _axes(call)[1] != 0,
        ),
    ],
)
def mean(use: Reduction) -> Reduce:
    """Average the values along the axes."""
    divisor = max(use.count, 1)

    def real(rows: Array) -> Array:
        return _total(rows) / np.float32(use.count)

    def truncated(rows: Array) -> Array:
        sums = _total(rows)
        return np.asarray(np.sign(sums) * (np.abs(sums) // divisor))

    if not use.is_quantized:
        return truncated if use.x.type.is_integer else real
    if use.profile is not ONERT_MICRO or not use.count:
        return use.scaled_sum(divisor)
    return truncated if use.is_over_image and use.is_encoded_alike else use.through_floats(real)


def _product(rows: Array) -> Array:
    return np.asarray(np.multiply.reduce(rows, axis=-1, dtype=rows.dtype))


@_reduction(
    "REDUCE_PROD",
    {"f32 i32 i64 q8": LITERT | ONERT_MICRO, "q16 bool": LITERT},
    {2: "q8|q16"},
    [
        miscomputes(
            LITERT,
            "leaves the quantized product of nothing unwritten",
            lambda call: call["x"].is_quantized and not call["x"].size,
        )
    ],
)
def product(use: Reduction) -> Reduce:
    """Multiply the values along the axes."""
    if not use.is_quantized:
        return _product
    if use.profile is ONERT_MICRO or not use.count:
        return use.through_floats(_product)
    require_symmetric(use.x, use.y)
    # Each factor brings an equal part of the scaling, to keep the product within 32 bits.
    rescale = Rescaler(use.x.scale / use.y.scale ** (1 / use.count), Rounding.WIDE)
    centre, saturate = centrer(use.x), saturator(use.y)

    def run(rows: Array) -> Array:
        result, *factors = np.moveaxis(centre(rows), -1, 0)
        for factor in factors:
            result = rescale(result * factor).astype(np.int32)
        return saturate(rescale(result).astype(np.int32).astype(np.int64))

    return run


def _extreme(use: Reduction, function: np.ufunc, end: int) -> Reduce:
    """The kernels start at one `end` of the finite range, and pass over NaN."""
    if use.x.type is TensorType.BOOL:
        return partial(function.reduce, axis=-1, initial=bool(end))

    def run(rows: Array) -> Array:
        limits = np.finfo(rows.dtype) if rows.dtype.kind == "f" else np.iinfo(rows.dtype)
        return np.asarray(function.reduce(rows, axis=-1, initial=(limits.min, limits.max)[end]))

    return run if use.is_encoded_alike else use.through_floats(run)


@_reduction(
    "REDUCE_MAX",
    {"f32 i8": EVERYWHERE, "i32 i64": LITERT | ONERT_MICRO, "u8 i16 bool": LITERT},
    {2: "i8", 3: "i16"},
    [
        _KEEPS_QUANTIZATION,
        miscomputes(
            ONERT_MICRO,
            "raises a real maximum below -128 to -128",
            lambda call: call.meets("q8") and call["x"].scale * (128 + call["x"].zero_point) > 128,
        ),
    ],
)
def maximum(use: Reduction) -> Reduce:
    """Take the largest value along the axes."""
    return _extreme(use, np.fmax, 0)


@_reduction(
    "REDUCE_MIN",
    {"f32 i8": LITERT | TFLM, "u8 i16 i32 i64 bool": LITERT},
    {2: "i8", 3: "i16"},
    [_KEEPS_QUANTIZATION],
)
def minimum(use: Reduction) -> Reduce:
    """Take the smallest value along the axes."""
    return _extreme(use, np.fmin, 1)


@_reduction("REDUCE_ANY", {"bool": LITERT})
def any_true(use: Reduction) -> Reduce:
    """Tell whether any value along the axes is true."""
    return partial(np.logical_or.reduce, axis=-1)


@_reduction("REDUCE_ALL", {"bool": LITERT | TFLM})
def all_true(use: Reduction) -> Reduce:
    """Tell whether all values along the axes are true."""
    return partial(np.logical_and.reduce, axis=-1)
