"""One output element of a quantized operator, step by step, in every profile."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from circle_tools.analysis.rescaling import Rescaling, operand_values, prepared_for, rescaling_of
from circle_tools.errors import InputError, UnsupportedError, located
from circle_tools.executor import Executor
from circle_tools.executor.inputs import Inputs
from circle_tools.graph import Model
from circle_tools.numerics import Shape
from circle_tools.numerics.fixed_point import high_multiply, saturating_left_shift
from circle_tools.numerics.profiles import Runtime
from circle_tools.numerics.rescale import Rescaler, Rounding, short_multiplier

Steps: TypeAlias = dict[str, int | float | str]


def explain(
    model: Model, operator: int, at: int | Sequence[int], inputs: Inputs, profile: str = "tflm"
) -> dict[str, Steps]:
    """For each profile, the steps to the element `at`, a flat index or one for each axis.

    The operator gets the same inputs in all of them: those that it has under `profile`.
    """
    with located(model.origin.path):
        if not 0 <= operator < len(model.main.operators):
            count = len(model.main.operators)
            raise InputError(f"there is no operator {operator}; the model has {count}")
    known, chosen = Executor(model, profile).trace(inputs), model.main.operators[operator]
    values = operand_values(chosen, known)
    explained = {}
    with located(model.origin.path), located(model.main.place(operator)):
        for runtime in Runtime:
            prepared = prepared_for(model, chosen, values, runtime)
            rescaling = rescaling_of(prepared, values)
            assert prepared.plan is not None
            outputs = np.asarray(prepared.plan.run(*values))
            index = _index(at, outputs.shape)
            steps = explained[str(runtime)] = dict(_steps(rescaling, index, outputs.shape))
            if not _is_whole_story(rescaling, outputs):
                raise UnsupportedError(f"{runtime} has a special kernel for these scales")
            if runtime not in prepared.row.runtimes:
                steps["note"] = "no such kernel"
    return explained


def _is_whole_story(rescaling: Rescaling, outputs: np.ndarray) -> bool:
    _, value, rescaler, zero_point, bounds = rescaling
    return np.array_equal(np.clip(rescaler(value) + zero_point, *bounds), outputs)


def _index(at: int | Sequence[int], shape: Shape) -> Shape:
    index = [at] if isinstance(at, int | np.integer) else list(at)
    if len(index) == 1 and 0 <= index[0] < math.prod(shape):
        return tuple(map(int, np.unravel_index(index[0], shape)))
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        raise InputError(f"the index {index} is outside the output's shape {list(shape)}")
    return tuple(index)


def _steps(
    rescaling: Rescaling, index: Shape, shape: Shape
) -> Iterator[tuple[str, int | float | str]]:
    for name, values in rescaling.terms.items():
        yield name, int(np.broadcast_to(values, shape)[index])
    value = np.broadcast_to(rescaling.value, shape)[index]
    real, rounding = (
        np.broadcast_to(rescaling.rescaler.real, shape)[index],
        rescaling.rescaler.rounding,
    )
    rescaler = Rescaler(real, rounding)
    yield "value to rescale", int(value)
    yield "real multiplier", float(real)
    yield "exact product", float(value * real)
    yield "rounding", rounding.name.lower()
    if rounding is not Rounding.FLOAT64:
        yield "multiplier", int(rescaler.multiplier)
        yield "shift", int(rescaler.shift)
    if rounding is Rounding.WIDE:
        yield "15-bit multiplier", int(short_multiplier(rescaler.multiplier))
    if rounding is Rounding.DOUBLE:
        raised = saturating_left_shift(value, max(int(rescaler.shift), 0))
        yield "first rounding", int(high_multiply(raised, rescaler.multiplier))
    rounded = int(rescaler(value))
    low, high = rescaling.bounds
    yield "rounded", rounded
    yield "plus zero point", rounded + rescaling.zero_point
    yield "clamp", f"{low} to {high}"
    yield "output", min(max(rounded + rescaling.zero_point, low), high)
