"""Random operands for layers."""

import math
from typing import Any

import numpy as np

from circle_tools.graph import Tensor
from circle_tools.ops.core import Draw, Shape, TensorType


def draw_operands(
    draw: Draw, x_shape: Shape, weights_shape: Shape, channel_axis: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """`x`, `weights` and `bias`, such that outputs are about as large as inputs."""
    x_at, weights_at, bias_at = map(draw.definition.names.index, ("x", "weights", "bias"))
    x = draw.tensor(x_at, x_shape)
    channels, kind = weights_shape[channel_axis], draw.type(weights_at)
    reach = 2 / math.sqrt(max(math.prod(weights_shape) // channels, 1))
    is_constant = draw.chance(0.85)
    if kind.is_integer:
        low, high = kind.range
        zero_point = 0 if low or not x.type.is_integer else draw.integer(low, high)
        # Small weights go with large multipliers, which leave many results on ties.
        largest = draw.choice(2, *[min(high + 1, 512 if low else 128)] * 2)
        count = channels if low and draw.chance(0.7) else 1
        weights = draw.tensor(
            weights_at,
            weights_shape,
            (zero_point - largest, zero_point + largest) if x.type.is_integer else None,
            constant=is_constant or (kind.bits or 0) < 8,
            scale=[draw.scale(reach / largest, 2) for _ in range(count)],
            zero_point=zero_point,
            axis=channel_axis,
        )
    else:
        weights = draw.tensor(weights_at, weights_shape, (-reach, reach), constant=is_constant)

    if draw.chance(0.2):
        return x, weights, None
    real = draw.values(TensorType.FLOAT32, (channels,), (-2, 2))
    if not (x.quantization and weights.quantization):
        return x, weights, draw.tensor(bias_at, (channels,), values=real, constant=is_constant)
    scales = np.multiply(x.quantization.scales, weights.quantization.scales)
    return x, weights, draw.graph.constant(real, draw.type(bias_at), scale=scales)


def draw_window(draw: Draw, axes: str, *, dilates: bool = True) -> tuple[Shape, Shape, Any]:
    """The input's size, the filter's size and the options, along `axes` such as "hw"."""
    options: dict[str, Any] = {"padding": draw.choice("SAME", "VALID")}
    size, kernel = [], []
    for axis in axes:
        taps, dilation = draw.integer(1, 3), draw.choice(1, 1, 1, 2, 3) if dilates else 1
        least = (taps - 1) * dilation + 1 if options["padding"] == "VALID" else 1
        size.append(least + draw.integer(0, 6))
        kernel.append(taps)
        options[f"stride_{axis}"] = draw.choice(1, 1, 2, 3)
        if dilates:
            options[f"dilation_{axis}_factor"] = dilation
    return tuple(size), tuple(kernel), options | {"fused_activation_function": draw.activation()}
