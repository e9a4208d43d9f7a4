"""List everything that is wrong with a model, without running it."""

from collections.abc import Iterator

from circle_tools import ops  # noqa: F401  Registers the definitions.
from circle_tools.graph import Model
from circle_tools.numerics.profiles import LITERT, Runtime
from circle_tools.ops.core.context import Environment
from circle_tools.verifier import calls, structure, targets
from circle_tools.verifier.findings import Finding
from circle_tools.verifier.operators import operator_findings
from circle_tools.verifier.tensors import tensor_findings

__all__ = ["Finding", "verify"]


def verify(model: Model, target: str | None = None) -> list[Finding]:
    """All findings. With a `target` ("tflm", "litert", "onert-micro"), its limits are errors."""
    return list(_findings(model, None if target is None else Runtime.named(target)))


def _findings(model: Model, target: Runtime | None) -> Iterator[Finding]:
    yield from structure.model_findings(model)
    if target:
        yield from (
            Finding(it, "model", text) for it, text in targets.model_findings(model, target)
        )
    callers = calls.callers(model)
    order, recursion = calls.callers_first(callers)
    yield from recursion
    environment = Environment(model, target or LITERT)
    by_number = {
        number: [*_subgraph_findings(environment, number, target, is_called=bool(callers[number]))]
        for number in order
    }
    for number in sorted(by_number):
        yield from by_number[number]


def _subgraph_findings(
    environment: Environment, number: int, target: Runtime | None, *, is_called: bool
) -> Iterator[Finding]:
    model = environment.model
    subgraph = model.subgraphs[number]
    where = f"subgraph {number}"
    yield from structure.subgraph_findings(subgraph, where)
    if structure.is_compressed(model):
        return
    has_bad_shape = False
    for index, tensor in enumerate(subgraph.tensors):
        found = [*tensor_findings(tensor)]
        found += targets.tensor_findings(tensor, target) if target else ()
        has_bad_shape |= min(tensor.shape, default=0) < 0
        for severity, message in found:
            yield Finding(severity, f"{where}, tensor {index} ({tensor.name!r})", message)
    if not has_bad_shape:  # Kernels may assume that sizes are not negative.
        yield from operator_findings(environment, number, target, is_called=is_called)
