"""Hold each operator against its definition, and declared shapes against inferred ones."""

from collections.abc import Iterator

import numpy as np

from circle_tools.errors import CircleToolsError, LimitError, UnsupportedError
from circle_tools.graph import MissingTensor, Operator, Tensor
from circle_tools.numerics.profiles import MICROS, NOWHERE, Runtime
from circle_tools.ops.core.context import Environment, Note
from circle_tools.ops.core.inference import Inference, Prepared
from circle_tools.ops.core.prepare import departure_message, is_refused
from circle_tools.verifier import targets
from circle_tools.verifier.findings import Finding, Severity

# Converters round the product to float32, and some use float32 for the factors too.
_BIAS_SCALE_TOLERANCE = 1e-3


def operator_findings(
    environment: Environment, number: int, target: Runtime | None, *, is_called: bool
) -> Iterator[Finding]:
    subgraph, where = environment.model.subgraphs[number], f"subgraph {number}"
    inference = Inference(environment)
    # A called subgraph takes on its caller's shapes, and often declares none of its own.
    shapes = next(iter(environment.call_shapes.get(number, ())), None)
    # A microcontroller cannot resize, so there the stored sizes are the real ones.
    resizes = not (target and target in MICROS) and any(
        tensor.is_dynamic for graph in environment.model.subgraphs for tensor in graph.inputs
    )
    for position, tensor in enumerate(subgraph.inputs):
        inference.add_input(tensor, shapes[position] if shapes else tuple(tensor.shape))
        if resizes:
            inference.dynamic.declare(tensor, shapes[position] if shapes else None)
        if is_called and shapes is None and _may_be_stale(tensor):
            inference.shapeless.add(tensor)
    for index, operator in enumerate(subgraph.operators):
        if any(isinstance(it, MissingTensor) for it in (*operator.inputs, *operator.outputs)):
            continue
        place = f"{where}, {subgraph.place(index)}"
        try:
            prepared = inference.add(operator)
        except CircleToolsError as error:
            if isinstance(error, UnsupportedError | LimitError):
                yield Finding("warning", place, str(error), type(error))
                if target and (message := targets.missing_kernel(operator, target)):
                    yield Finding("error", place, message)
            else:
                yield Finding("error", place, str(error))
            for tensor in operator.outputs:  # Later operators are held to what is declared.
                if tensor.shape and not tensor.is_dynamic:
                    inference.add_input(tensor)
            continue
        note = prepared.note
        found = [*_shape_findings(inference, operator), *_tolerated(prepared, note)]
        found += _departures(prepared, note, target)
        if target:
            found += targets.operator_findings(prepared, target, note.refusal)
        yield from (Finding(severity, place, message) for severity, message in found)


def _departures(
    prepared: Prepared, note: Note, target: Runtime | None
) -> Iterator[tuple[Severity, str]]:
    """Without a target, this speaks of every runtime that runs the operator."""
    running = NOWHERE
    for runtime in Runtime if note.departure else ():
        is_meant = runtime in prepared.row.runtimes and target in (None, runtime)
        if is_meant and not is_refused(runtime, prepared.definition, prepared.call):
            running |= runtime
    if running:
        yield "warning", departure_message(running, note.departure)


def _shape_findings(inference: Inference, operator: Operator) -> Iterator[tuple[Severity, str]]:
    for tensor in operator.outputs:
        shape = inference.operands[tensor].shape
        if inference.dynamic.agree(tensor, shape, tuple(tensor.shape)):
            continue
        message = f"output {tensor} must have shape {list(shape)}"
        follows_stale = any(
            it and inference.operands[it].shape != tuple(it.shape) for it in operator.inputs
        )
        if follows_stale or _may_be_stale(tensor):
            yield "warning", f"{message}; its declared shape is stale"
        else:
            yield "error", message
            inference.add_input(tensor)


def _may_be_stale(tensor: Tensor) -> bool:
    """An empty shape without `has_rank` may stand for an unknown one."""
    return tensor.is_dynamic or not (tensor.shape or tensor.has_rank)


def _tolerated(prepared: Prepared, note: Note) -> Iterator[tuple[Severity, str]]:
    call, table = prepared.call, prepared.definition.options_type
    options = call.operator.options
    if table and table.FIELDS and options is not None and not isinstance(options, table):
        yield "warning", f"its {type(options).__name__} is ignored; it takes {table.__name__}"
    if note.is_ideal or note.departure or not {"x", "weights", "bias"} <= set(call.names):
        return
    tensors = [it and it.tensor for it in map(call.get, ("x", "weights", "bias"))]
    scales = [np.array(it.quantization.scales) for it in tensors if it and it.quantization]
    if len(scales) == 3 and scales[0].size == 1 and scales[1].size == scales[2].size:
        product, bias = scales[0] * scales[1], scales[2]
        wrong = np.flatnonzero(~np.isclose(bias, product, _BIAS_SCALE_TOLERANCE, 0))
        if wrong.size:
            yield (
                "warning",
                f"bias {call['bias']} has scale {bias[wrong[0]]:.6g}, but kernels take it to be "
                f"the input's times the weights', {product[wrong[0]]:.6g}",
            )
