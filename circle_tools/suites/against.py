"""Run a suite in a real runtime or the user's runner, and shrink what fails there."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from circle_tools.cases.case import Case, Status
from circle_tools.cases.random_models import RandomModel
from circle_tools.errors import CircleToolsError, InputError
from circle_tools.graph import Model
from circle_tools.runtimes import PROFILES
from circle_tools.runtimes.process import OutsideRuntime
from circle_tools.runtimes.runner import Cause, Runner, cause_of
from circle_tools.suites.checking import confirmed_fault, fault, shrunk
from circle_tools.suites.drawing import EVERY_CLASS, Group, Seed, drawn
from circle_tools.suites.in_runner import verdict_in
from circle_tools.verifier import verify


class Outcome(NamedTuple):
    """How a real runtime did on one case of `sweep_against`."""

    case: Case
    """For a failure, the smallest case found that still fails."""
    status: Status
    reason: str = ""

    @property
    def cause(self) -> Cause | None:
        """What a runner did, such as "refusal" or "crash"; None for right outputs or no run."""
        return cause_of(self.reason)


def sweep_against(
    runtime: str | Runner,
    operators: str | Iterable[str],
    *,
    cases: int = EVERY_CLASS,
    seed: int = 0,
    profile: str | None = None,
    types: Iterable[str] = (),
    like: Model | None = None,
    beyond_spec: bool = False,
) -> Iterator[Outcome]:
    """Run the positive cases of `sweep` in a real runtime. Each row's first failure is shrunk.

    A `Runner` is held to the profile "tflm", unless another is given.
    """
    if isinstance(runtime, Runner):
        rules = PROFILES.named(profile or "tflm")
        for group in drawn(operators, cases, seed, rules, types, like, beyond_spec):
            yield from _in_runner(runtime, group)
        return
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


def _in_runner(runner: Runner, group: Group) -> Iterator[Outcome]:
    """The first failure of each cause is shrunk, but no time-out: each try would take as long."""
    left_alone: set[Cause | None] = {None, "refusal", "timeout"}
    for source, sample in group.samples:
        outcome = _ran(runner, source, sample)
        if outcome.cause not in left_alone:
            left_alone.add(outcome.cause)
            outcome = _smallest(runner, source, sample, outcome)
        yield outcome


def _ran(runner: Runner, source: Seed, sample: RandomModel) -> Outcome:
    case = source.case(sample)
    verdict = verdict_in(runner, case)
    return Outcome(case, verdict.status, verdict.reason)


def _smallest(runner: Runner, source: Seed, sample: RandomModel, failure: Outcome) -> Outcome:
    """The last try that failed for the same cause. It is not run again, as a fault may be rare."""

    def fails(smaller: RandomModel) -> bool:
        nonlocal failure
        try:
            outcome = _ran(runner, source, smaller)
        except InputError:  # A divisor became 0, say.
            return False
        if outcome.cause == failure.cause:
            failure = outcome
        return outcome is failure

    shrunk(sample, partial(_redrawn, source), fails)
    return failure


def _redrawn(source: Seed, choices: list[float]) -> RandomModel | None:
    try:
        return source.draw(choices)
    except CircleToolsError:
        return None


def _judged(
    runtime: OutsideRuntime, source: Seed, sample: RandomModel, *, shrinks: bool
) -> Outcome:
    profile = str(source.profile)
    reason = confirmed_fault(runtime, sample, profile)
    if not reason:
        return Outcome(source.case(sample), "passed")
    if not reason.startswith("output"):
        return Outcome(source.case(sample), "unsupported", reason)

    def fails(smaller: RandomModel) -> bool:
        try:
            return fault(runtime, smaller, profile).startswith("output")
        except InputError:  # A divisor became 0, say.
            return False

    if shrinks:
        sample = shrunk(sample, partial(_redrawn, source), fails)
        reason = fault(runtime, sample, profile)
    known = verify(sample.model, profile) if runtime.name == profile else []
    return Outcome(
        source.case(sample), "failed", "; ".join([reason, *(it.message for it in known)])
    )
