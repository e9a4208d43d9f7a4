"""One runtime's limits. Those of a single operator are in its definition."""

from collections.abc import Iterator

from circle_tools.graph import Model, Operator, Tensor
from circle_tools.numerics.profiles import LITERT, MICROS, ONERT_MICRO, TFLM, Runtime
from circle_tools.ops.core import miscomputes
from circle_tools.ops.core.call import max_rank, refuses
from circle_tools.ops.core.definition import find
from circle_tools.ops.core.inference import Prepared
from circle_tools.text import listed
from circle_tools.verifier.findings import Severity
from circle_tools.verifier.overflow import may_overflow

_TFLITE_VERSION = 3
_CAVEATS_OF_ALL = (
    miscomputes(
        LITERT | TFLM,
        "overflows 32 bits in a sum, or in scaling it by its multiplier",
        may_overflow,
    ),
    max_rank(ONERT_MICRO, 6),
    refuses(
        ONERT_MICRO,
        "more than 6 inputs or 5 outputs",
        lambda call: len(call.inputs) > 6 or len(call.outputs) > 5,
    ),
    refuses(
        ONERT_MICRO,
        "to allocate an empty output",
        lambda call: any(0 in it.shape for it in call.outputs),
    ),
)


def model_findings(model: Model, target: Runtime) -> Iterator[tuple[Severity, str]]:
    origin = model.origin
    if target is ONERT_MICRO:
        if not origin.sets_int32_codes:
            yield "error", f"{target} needs both operator code fields; convert sets them"
    elif origin.size and model.format != "tflite":
        yield "warning", f"{target} reads TFLite files; convert this circle file first"
    elif origin.version not in (None, _TFLITE_VERSION):
        yield "error", f"{target} needs model version {_TFLITE_VERSION}, found {origin.version}"
    if target in MICROS and origin.has_data_by_offset:
        yield "error", f"{target} cannot read buffers stored by offset; convert moves them inside"


def tensor_findings(tensor: Tensor, target: Runtime) -> Iterator[tuple[Severity, str]]:
    quantization = tensor.quantization
    if target in MICROS and tensor.sparsity:
        yield "error", f"{target} cannot read sparse tensors"
    if target is LITERT and tensor.is_variable and tensor.buffer is not None:
        yield "error", f"{target} refuses a variable with a buffer"
    if target is LITERT and quantization and quantization.scales and not quantization.details:
        count, axis, rank = len(quantization.scales), quantization.axis, len(tensor.shape)
        if len(quantization.zero_points) != count:
            yield "error", f"{target} needs one zero point for each scale"
        elif axis < 0 or (rank and (axis >= rank or count not in (1, tensor.shape[axis]))):
            yield "error", f"{target} needs a quantized_dimension that fits, found {axis}"


def missing_kernel(operator: Operator, target: Runtime) -> str:
    """A custom operator may be linked in, so only a builtin can be known to be missing."""
    definition = find(operator)
    if operator.code == "CUSTOM" and not (definition and any(definition.types.values())):
        return ""
    is_there = definition and any(target in runtimes for runtimes in definition.types.values())
    return "" if is_there else f"{target} has no kernel for this operator"


def operator_findings(
    prepared: Prepared, target: Runtime, refusal: str
) -> Iterator[tuple[Severity, str]]:
    definition, call = prepared.definition, prepared.call
    if target not in prepared.row.runtimes:
        rows = [repr(str(row)) for row in definition.rows if target in row.runtimes]
        if rows:
            yield (
                "error",
                f"{target} has no kernel for '{prepared.row}', only {listed(rows, 'and')}",
            )
        elif message := missing_kernel(call.operator, target):
            yield "error", message
        return
    if refusal:
        yield "error", f"{target} refuses this use: {refusal}"
        return
    version, oldest, newest = (
        call.operator.version,
        definition.oldest_version,
        definition.newest_version,
    )
    if target is LITERT and not oldest <= version <= newest:
        yield "error", f"{target} has versions {oldest} to {newest}, found {version}"
    if target in MICROS & ~definition.trusts_declared_shape:
        if prepared.awaited:
            yield "error", f"{target} needs {prepared.awaited} to be a constant"
        elif prepared.plan and prepared.plan.shapes is None and not prepared.is_folded:
            yield "error", f"{target} cannot run an operator whose shape depends on values"
    if target is TFLM and any(0 in it.shape for it in call.outputs):
        yield "error", f"{target} takes an empty output for a dynamic one, and refuses it"
    for caveat in *_CAVEATS_OF_ALL, *definition.caveats:
        if target in caveat.runtimes and call.meets(caveat.condition):
            if caveat.is_refusal:
                yield "error", f"{target} refuses {caveat.what}"
            else:
                yield "warning", f"{target} {caveat.what}, so its result may differ from ours"
