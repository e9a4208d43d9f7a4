"""Hold a model against one runtime's description."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from circle_tools.graph import Operator
from circle_tools.ops.core.definition import find
from circle_tools.ops.core.inference import Prepared
from circle_tools.runtimes import TARGETS, Runtime
from circle_tools.runtimes.runtime import Objections, Severity
from circle_tools.support.text import listed

T = TypeVar("T")

KNOWN_BUG = ", so its result may differ from ours"
"""The end of each warning about a runtime's bug."""


def objections(
    target: Runtime, rules: Iterable[Callable[[T], Objections]], subject: T
) -> Iterator[tuple[Severity, str]]:
    return ((severity, f"{target} {text}") for rule in rules for severity, text in rule(subject))


def missing_kernel(operator: Operator, target: Runtime) -> str:
    """A custom operator may be linked in, so it counts only if some runtime comes with it."""
    is_known = operator.code != "CUSTOM" or any(operator.name in each.kernels for each in TARGETS)
    is_there = find(operator) and operator.name in target.kernels
    return f"{target} has no kernel for this operator" if is_known and not is_there else ""


def operator_findings(prepared: Prepared, target: Runtime) -> Iterator[tuple[Severity, str]]:
    rows = target.rows(prepared.definition)
    if prepared.row not in rows:
        if rows:
            taken = listed((repr(str(row)) for row in rows), "and")
            yield "error", f"{target} has no kernel for '{prepared.row}', only {taken}"
        elif message := missing_kernel(prepared.call.operator, target):
            yield "error", message
        return
    if prepared.note.refusal:
        yield "error", f"{target} refuses this use: {prepared.note.refusal}"
        return
    yield from objections(target, target.operator_rules, prepared)
    if doubt := target.doubt(prepared.call):
        yield "warning", f"{target} {doubt}, so its result may differ from ours"
    for caveat in target.caveats_met(prepared.call):
        if caveat.is_refusal:
            yield "error", f"{target} refuses {caveat.what}"
        else:
            yield "warning", f"{target} {caveat.what}{KNOWN_BUG}"
