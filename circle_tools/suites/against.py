"""Run a suite in a real runtime, and shrink what fails there."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from circle_tools.cases.case import Case, Status
from circle_tools.cases.random_models import RandomModel
from circle_tools.errors import CircleToolsError, InputError
from circle_tools.graph import Model
from circle_tools.runtimes import PROFILES
from circle_tools.runtimes.process import OutsideRuntime
from circle_tools.suites.checking import confirmed_fault, fault, shrunk
from circle_tools.suites.drawing import EVERY_CLASS, Seed, drawn
from circle_tools.verifier import verify


class Outcome(NamedTuple):
    """How a real runtime did on one case of `sweep_against`."""

    case: Case
    """For a failure, the smallest case found that still fails."""
    status: Status
    reason: str = ""


def sweep_against(
    runtime: str,
    operators: str | Iterable[str],
    *,
    cases: int = EVERY_CLASS,
    seed: int = 0,
    profile: str | None = None,
    types: Iterable[str] = (),
    like: Model | None = None,
    beyond_spec: bool = False,
) -> Iterator[Outcome]:
    """Run the positive cases of `sweep` in a real runtime. Each row's first failure is shrunk."""
    with OutsideRuntime(runtime) as outside:
        rules = PROFILES.named(
            profile or (outside.name if PROFILES.find(outside.name) else "litert")
        )
        for group in drawn(operators, cases, seed, rules, types, like, beyond_spec):
            has_failed = False
            for source, sample in group.samples:
                outcome = _judged(outside, source, sample, shrinks=not has_failed)
                has_failed |= outcome.status == "failed"
                yield outcome


def _judged(
    runtime: OutsideRuntime, source: Seed, sample: RandomModel, *, shrinks: bool
) -> Outcome:
    profile = str(source.profile)
    reason = confirmed_fault(runtime, sample, profile)
    if not reason:
        return Outcome(source.case(sample), "passed")
    if not reason.startswith("output"):
        return Outcome(source.case(sample), "unsupported", reason)

    def redraw(choices: list[float]) -> RandomModel | None:
        try:
            return source.draw(choices)
        except CircleToolsError:
            return None

    def fails(smaller: RandomModel) -> bool:
        try:
            return fault(runtime, smaller, profile).startswith("output")
        except InputError:  # A divisor became 0, say.
            return False

    if shrinks:
        sample = shrunk(sample, redraw, fails)
        reason = fault(runtime, sample, profile)
    known = verify(sample.model, profile) if runtime.name == profile else []
    return Outcome(
        source.case(sample), "failed", "; ".join([reason, *(it.message for it in known)])
    )
