"""The last rescaling of a quantized layer, ADD, SUB or MUL, laid open for all outputs at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from circle_tools.errors import UnsupportedError
from circle_tools.graph import Model, Operator, Tensor
from circle_tools.numerics import Array
from circle_tools.numerics.requantize import Requantizer
from circle_tools.numerics.rescale import Rescaler
from circle_tools.ops.core import Arithmetic, centrer, stored_bounds
from circle_tools.ops.core.context import Environment
from circle_tools.ops.core.inference import Inference, Prepared
from circle_tools.ops.elementwise.arithmetic import SUM_HEADROOM
from circle_tools.ops.layers.layer import LayerRun
from circle_tools.runtimes import Runtime


class Rescaling(NamedTuple):
    """output = clamp(rescaler(value) + zero_point). Arrays broadcast to the output's shape."""

    terms: dict[str, Array]
    """What leads up to `value`, in order."""
    value: Array
    rescaler: Rescaler
    zero_point: int
    bounds: tuple[int, int]


def operand_values(operator: Operator, known: Mapping[Tensor, Array]) -> list[Array | None]:
    """Of its inputs, from a run's `known` values and the constants."""
    return [
        (it.data if it.is_constant else known.get(it)) if it else None for it in operator.inputs
    ]


def prepared_for(
    model: Model, operator: Operator, values: Sequence[Array | None], profile: Runtime
) -> Prepared:
    inference = Inference(Environment(model, profile), fold_up_to=-1)
    for tensor, value in zip(operator.inputs, values, strict=True):
        if tensor and value is not None:
            inference.add_input(tensor, value.shape, value)
    return inference.add(operator)


def rescaling_of(
    prepared: Prepared, values: Sequence[Array | None], arithmetic: Arithmetic
) -> Rescaling:
    """For these values of the operator's inputs."""
    call, code = prepared.call, prepared.definition.code
    first, second = values[:2] if len(values) > 1 else (None, None)
    if prepared.plan and first is not None and second is not None:
        if isinstance(kernel := prepared.plan.run, LayerRun):
            accumulate, finish = kernel.stages(second, (*values, None)[2])
            if isinstance(finish, Requantizer):
                layer = kernel.layer
                sums = accumulate(first.reshape(layer.batch)).astype(np.int64).reshape(layer.shape)
                correction = getattr(accumulate, "correction", 0)
                terms = {"accumulator": sums + correction, "bias": finish.bias - correction}
                ending = finish.rescaler, finish.zero_point, finish.bounds
                return Rescaling(terms, sums + finish.bias, *ending)
        elif code in ("ADD", "SUB", "MUL") and call.meets("q8|qu8|q16"):
            return _elementwise(prepared, first, second, arithmetic)
    raise UnsupportedError(
        "only quantized convolutions, dense layers, ADD, SUB and MUL can be shown step by step"
    )


def _elementwise(
    prepared: Prepared, left: Array, right: Array, arithmetic: Arithmetic
) -> Rescaling:
    call, code = prepared.call, prepared.definition.code
    a, b, y = call["a"], call["b"], call.y
    ending = y.zero_point, stored_bounds(y, call.options.fused_activation_function)
    left, right = (terms := {"a": left, "b": right}).values()
    left, right = centrer(a)(left), centrer(b)(right)
    terms |= {"a - zero point": left, "b - zero point": right}
    if code == "MUL":
        return Rescaling(
            terms, left * right, arithmetic.rescaler(a.scale * b.scale / y.scale), *ending
        )

    headroom, common = SUM_HEADROOM[a.type], 2 * max(a.scale, b.scale)
    terms["left shift"] = np.asarray(headroom)
    for name, operand, centred in ("a", a, left), ("b", b, right):
        rescale = arithmetic.rescaler(operand.scale / common)
        terms |= {f"{name} multiplier": rescale.multiplier, f"{name} shift": rescale.shift}
        terms[f"{name} rescaled"] = rescale(centred << headroom)
    total = terms["a rescaled"] + terms["b rescaled"] * (1 if code == "ADD" else -1)
    return Rescaling(terms, total, arithmetic.rescaler(common / 2**headroom / y.scale), *ending)
