"""Hold one operator against its definition, and ask its kernel for a plan."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from circle_tools.errors import InvalidModelError, UnsupportedError
from circle_tools.graph import Model, Operator, Tensor
from circle_tools.numerics.profiles import LITERT
from circle_tools.ops.core.call import Call
from circle_tools.ops.core.context import Context, Environment
from circle_tools.ops.core.definition import Definition, find
from circle_tools.ops.core.operand import Operand, Plan
from circle_tools.ops.core.rows import Row
from circle_tools.text import counted, listed


def definition_of(operator: Operator) -> Definition:
    definition = find(operator)
    if definition is None:
        kind = "custom operator" if operator.code == "CUSTOM" else "operator"
        raise UnsupportedError(f"this {kind} is not supported")
    return definition


def make_call(
    model: Model, operator: Operator, definition: Definition, inputs: Sequence[Operand | None]
) -> Call:
    table, options = definition.options_type, operator.options
    if table and not isinstance(options, table):
        options = table.zeroed()  # Runtimes take a table of another kind for an absent one.
    outputs = [Operand(tensor) for tensor in operator.outputs]
    return Call(model, operator, inputs, outputs, options, definition.names)


def check_inputs(definition: Definition, inputs: Sequence[Tensor | None]) -> None:
    parameters = definition.parameters
    least = sum(not (it.has_default or it.is_variadic) for it in parameters)
    most = math.inf if any(it.is_variadic for it in parameters) else len(parameters)
    if not least <= len(inputs) <= most:
        count = counted(least, "input")
        count = count if least == most else f"{least} to {most} inputs"
        count = count.replace("to inf", "or more")
        raise InvalidModelError(
            f"takes {count} ({', '.join(definition.names)}), found {len(inputs)}"
        )
    for position, tensor in enumerate(inputs):
        parameter = parameters[min(position, len(parameters) - 1)]
        if tensor is None and not parameter.is_optional:
            raise InvalidModelError(f"input {position} ({parameter.name}) cannot be omitted")


def match_row(definition: Definition, operator: Operator) -> Row:
    """The type row that the operator uses, after checking its counts of operands."""
    inputs, outputs = operator.inputs, operator.outputs
    check_inputs(definition, inputs)
    if definition.has_one_output and len(outputs) != 1:
        raise InvalidModelError(f"has 1 output, found {len(outputs)}")
    for row in definition.rows:
        if row.inputs.admits(inputs) and row.outputs.admits(outputs):
            if len(outputs) < len(row.outputs):
                count = counted(len(row.outputs), "output")
                raise InvalidModelError(f"has {count}, found {len(outputs)}")
            return row
    raise type_error(definition, inputs, outputs)


def type_error(
    definition: Definition, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]
) -> InvalidModelError:
    """Name the first operand at which no row is left, and what the rows would have taken."""
    operands = [
        (side, position, tensor)
        for side, tensors in enumerate((inputs, outputs))
        for position, tensor in enumerate(tensors)
        if tensor is not None
    ]
    rows = [(row.inputs, row.outputs) for row in definition.rows]
    for loosely in True, False:
        for index, (side, position, tensor) in enumerate(operands):
            choices = [row[side].at(position) for row in rows]
            fits = [any(kind.admits(tensor, loosely=loosely) for kind in it) for it in choices]
            if any(fits):
                rows = [row for row, does in zip(rows, fits, strict=True) if does]
                continue
            role = f"{'output' if side else 'input'} {position}, {tensor},"
            if not loosely:
                return InvalidModelError(f"{role} needs quantization, but has no scale")
            wanted = listed({kind.type: None for choice in choices for kind in choice})
            earlier = ", ".join(str(it.type) for at, _, it in operands[:index] if not at)
            given = f" with inputs of {earlier}" if earlier else ""
            return InvalidModelError(f"{role} has the wrong type:{given} it must be {wanted}")
    raise AssertionError("a row admits these operands")


def prepare(definition: Definition, row: Row, call: Call, environment: Environment) -> Plan:
    """May raise `ValueNeeded`."""
    keywords: dict[str, Any] = {}
    for name in definition.keywords:
        if name == "options":
            keywords[name] = call.options
        elif name == "attributes":
            keywords[name] = custom_attributes(call.operator.custom_options)
        elif name == "profile":
            keywords[name] = environment.profile if environment.profile in row.runtimes else LITERT
        else:
            keywords[name] = Context(call.operator, environment)
    outputs = call.outputs[0] if definition.has_one_output else call.outputs
    with np.errstate(all="ignore"):
        plan = definition.kernel(outputs, *call.inputs, **keywords)
    if plan.shapes is not None:
        if len(plan.shapes) != len(call.outputs):
            count = counted(len(plan.shapes), "output")
            raise InvalidModelError(f"has {count}, found {len(call.outputs)}")
        plan.shapes = [tuple(map(int, shape)) for shape in plan.shapes]
        for output, shape in zip(call.outputs, plan.shapes, strict=True):
            if min(shape, default=0) < 0:
                raise InvalidModelError(f"{output} would get the negative shape {list(shape)}")
    return plan


def custom_attributes(custom_options: bytes) -> dict[str, Any]:
    """A custom operator's options, from their FlexBuffer map."""
    from flatbuffers import flexbuffers

    try:
        attributes = flexbuffers.Loads(custom_options) if custom_options else {}
    except (ValueError, TypeError, LookupError, AssertionError, RecursionError, struct.error):
        attributes = None
    if not isinstance(attributes, dict):
        raise InvalidModelError("the custom options are not a FlexBuffer map")
    return attributes
