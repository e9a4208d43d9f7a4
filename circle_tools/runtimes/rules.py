"""Rules about whole models, tensors and operators that several runtimes share."""

from collections.abc import Callable

from circle_tools.graph import Model, Tensor
from circle_tools.ops.core.inference import Prepared
from circle_tools.runtimes.runtime import Objections

_TFLITE_VERSION = 3


def reads_tflite(model: Model) -> Objections:
    origin = model.origin
    if origin.size and model.format != "tflite":
        yield "warning", "reads TFLite files; convert this circle file first"
    elif origin.version not in (None, _TFLITE_VERSION):
        yield "error", f"needs model version {_TFLITE_VERSION}, found {origin.version}"


def reads_one_flatbuffer(model: Model) -> Objections:
    if model.origin.has_data_by_offset:
        yield "error", "cannot read buffers stored by offset; convert moves them inside"


def reads_dense_tensors(tensor: Tensor) -> Objections:
    if tensor.sparsity:
        yield "error", "cannot read sparse tensors"


def plans_shapes_ahead(trusting: str) -> Callable[[Prepared], Objections]:
    """Where a shape depends on values, the operators in `trusting` go by the declared one."""
    codes = set(trusting.split())

    def rule(prepared: Prepared) -> Objections:
        if prepared.definition.code in codes:
            return
        if prepared.awaited:
            yield "error", f"needs {prepared.awaited} to be a constant"
        elif prepared.plan and prepared.plan.shapes is None and not prepared.is_folded:
            yield "error", "cannot run an operator whose shape depends on values"

    return rule
