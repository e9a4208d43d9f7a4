"""Classes of elementwise operators with two inputs."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from circle_tools.numerics import Shape
from circle_tools.ops.core.definition import Definition
from circle_tools.ops.core.rows import Row
from circle_tools.suites.designs.design import (
    Design,
    DesignDraw,
    activation_in_turn,
    draw_clamp,
    purpose_of,
    zero_point_within,
)

_FUNCTIONS = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}


class Pair(NamedTuple):
    purpose: str
    a: Shape
    b: Shape
    ratio: float | None = None
    """Of the second input's scale to the first's."""


_PAIRS = [
    Pair("length67", (1, 67), (1, 67)),
    Pair("ties", (3, 45), (3, 45), 1),
    Pair("channels_second", (1, 3, 4, 19), (19,)),
    Pair("scalar_first", (1,), (2, 35)),
    Pair("near_ties", (4, 67), (4, 67)),
    Pair("extremes", (67,), (67,)),
    Pair("channels_first", (1, 1, 1, 16), (2, 2, 3, 16)),
    Pair("scalar_second", (1, 2, 3, 11), ()),
    Pair("ties_of_unequal_scales", (131,), (131,), 1 / 4),
    Pair("equal_scales", (2, 33), (2, 33), 1),
    Pair("larger_first_scale", (1, 5, 7, 3), (1, 5, 7, 3), 1 / 23),
    Pair("larger_second_scale", (1, 5, 7, 3), (1, 5, 7, 3), 23),
    Pair("left_shift", (71,), (71,)),
    Pair("pixels_second", (1, 3, 5, 9), (1, 3, 5, 1)),
    Pair("pixels_first", (2, 3, 3, 1), (2, 3, 3, 8)),
    Pair("channels_of_each_batch", (2, 3, 3, 17), (2, 1, 1, 17)),
    Pair("batches_second", (3, 2, 2, 5), (1, 2, 2, 5)),
    Pair("outer_product", (33, 1), (1, 31)),
    Pair("alternate_axes", (4, 1, 6, 1), (1, 3, 1, 2)),
    Pair("rank5", (2, 1, 3, 2, 5), (2, 2, 1, 2, 5)),
    *(
        Pair(f"length{length}", (length,), (length,))
        for length in (1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 1030)
    ),
]
# These classes are about rounding and range, which a fused activation would hide.
_ABOUT_VALUES = "ties", "near_ties", "ties_of_unequal_scales", "extremes", "left_shift"


def pair_designs(definition: Definition, row: Row) -> list[Design]:
    code, kind = definition.code, row.inputs[0][0]
    if kind.name not in ("f32", "q8", "qu8", "q16", "i8", "u8", "i16") or row.outputs[0] != (kind,):
        return []
    is_scaled = kind.is_quantized and code in _FUNCTIONS
    designs = []
    for index, pair in enumerate(_PAIRS):
        is_about_values = pair.purpose in _ABOUT_VALUES
        if not is_scaled and (is_about_values or pair.ratio):
            continue
        if pair.purpose == "left_shift" and code != "MUL":
            continue
        is_fused = code in _FUNCTIONS and (is_scaled or kind.name == "f32") and not is_about_values
        activation = activation_in_turn(index) if is_fused else "NONE"
        sample = partial(_sample_scaled if is_scaled else _sample_plain, pair, activation)
        purpose = purpose_of(pair.purpose, activation)
        designs.append(Design(purpose, sample, is_solved=pair.purpose == "near_ties"))
    return designs


def _shapes(draw: DesignDraw, pair: Pair) -> tuple[Shape, Shape]:
    """Both shapes shrink together."""
    full = draw.sizes(*np.broadcast_shapes(pair.a, pair.b))
    a, b = (tuple(map(min, shape, full[len(full) - len(shape) :])) for shape in (pair.a, pair.b))
    return a, b


def _sample_plain(pair: Pair, activation: str, draw: DesignDraw) -> None:
    first, second = _shapes(draw, pair)
    within = {"RELU": (-1, 3), "RELU6": (-1, 3.5), "RELU_N1_TO_1": (-1.1, 1.1)}.get(activation)
    a = draw.tensor(0, first, within)
    options: dict[str, Any] = {}
    if activation != "NONE":
        options["fused_activation_function"] = activation
    draw.apply(a, draw.tensor(1, second, within, like=a), **options)


def _sample_scaled(pair: Pair, activation: str, draw: DesignDraw) -> None:
    code, kind = draw.definition.code, draw.type(0)
    (low, high), draw.wants_ties = kind.range, pair.purpose.startswith("ties")
    # Under a rectifier, most results should be positive.
    is_rectified = activation in ("RELU", "RELU6")
    points, ranges = [], []
    for sign in 1, -1 if code == "SUB" else 1:
        shares = (0.3, 0.7) if not is_rectified else (0.02, 0.1) if sign > 0 else (0.9, 0.98)
        point = zero_point_within(draw, kind, *((0, 0) if pair.purpose == "extremes" else shares))
        within: tuple[float, float] = low, high
        if code == "MUL" and (draw.wants_ties or pair.purpose == "left_shift"):
            reach = math.sqrt(high - low) * (1.5 / (pair.ratio or 1) ** 0.5 if pair.ratio else 0.4)
            within = point - reach, point + reach
        elif is_rectified and not point:
            within = (low / 16, high) if sign > 0 else (low, high / 16)
        points.append(point)
        ranges.append(within)

    # The output's range is fitted to many results, since the case itself may have only one.
    scales = np.array([1, pair.ratio or draw.scale(1, 2.5)]) * draw.scale(4 / (high - low))
    steps = np.array([draw.values(kind, (256,), within) for within in ranges]) - np.c_[points]
    results = _FUNCTIONS[code](*(steps * np.c_[scales]))
    least, most = np.quantile(results, [0, 1] if pair.purpose == "extremes" else [0.02, 0.97])
    least, most = min(least, 0), max(most, 0)
    if activation != "NONE":
        clamp = draw_clamp(draw, kind, activation)
        scale, zero_point = clamp.scale, clamp.zero_point
        scales *= (clamp.high * scale / max(most, -least)) ** (0.5 if code == "MUL" else 1)
    elif kind.bits == 16:
        scale, zero_point = max(most, -least) / high, 0
    else:
        scale = (most - least) / (high - low)
        zero_point = round(low - least / scale)
    if draw.wants_ties:
        scale = 2.0 ** math.ceil(math.log2(scale) + 0.3)

    inputs = []
    for position, shape in enumerate(_shapes(draw, pair)):
        values = draw.values(kind, shape, ranges[position])
        if pair.purpose == "extremes":
            values = draw.rng.choice([low, low + 1, (low + high) // 2, high], shape)
        elif values.size == 1:  # A factor near 0 would leave every product the same.
            values[...] = points[position] + (ranges[position][1] - points[position]) * 0.6
        quantization = {"scale": scales[position], "zero_point": points[position]}
        inputs.append(draw.tensor(position, shape, values=values, **quantization))
    draw.apply(*inputs, fused_activation_function=activation, scale=scale, zero_point=zero_point)
