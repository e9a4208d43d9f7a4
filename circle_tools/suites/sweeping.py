"""Seeded kernel test suites, made from the operators' definitions."""

from collections.abc import Iterable

from circle_tools.cases.case import Case
from circle_tools.runtimes import PROFILES
from circle_tools.suites.drawing import drawn
from circle_tools.suites.negatives import broken_copies

_SAMPLES_TO_BREAK = 3


def sweep(
    operators: str | Iterable[str],
    *,
    cases: int = 16,
    seed: int = 0,
    profile: str = "tflm",
    types: Iterable[str] = (),
) -> list[Case]:
    """For each type row, `cases` random cases; and for each operator, a negative one per rule.

    `types`, such as "q8" or "int8", choose rows by their input. Of the rows, those are used that
    the profile's runtime has, or all if it has none. Every second case is solved to land on
    rounding ties, where that is possible.
    """
    suite: list[Case] = []
    for definition, groups in drawn(operators, cases, seed, PROFILES.named(profile), types):
        suite += (source.case(sample) for group in groups for source, sample in group)
        by_rule: dict[str, Case] = {}
        for _, sample in (pair for group in groups for pair in group[:_SAMPLES_TO_BREAK]):
            for rule, change, model in broken_copies(sample.model):
                name = f"neg_{definition.method.rstrip('_')}_{change}_{len(by_rule)}"
                by_rule.setdefault(rule, Case(name, model, profile=profile, is_negative=True))
        suite += by_rule.values()
    return suite
