"""Which samples a suite has, and how each can be drawn again."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from circle_tools import ops
from circle_tools.cases.case import Case
from circle_tools.cases.random_models import RandomModel, draw_model
from circle_tools.errors import InputError
from circle_tools.executor import Executor
from circle_tools.ops.core.definition import Definition
from circle_tools.ops.core.rows import Row
from circle_tools.runtimes import Runtime
from circle_tools.suites.ties import solve_for_ties
from circle_tools.support.text import listed
from circle_tools.verifier import verify

# How many seeds may be tried for each case that the runtime should take.
_TRIES = 25


class Seed(NamedTuple):
    """All that is needed to draw one sample again."""

    definition: Definition
    row: Row
    seed: int
    profile: Runtime

    def draw(self, replay: list[float] | None = None) -> RandomModel | None:
        """None where the profile's runtime has the kernel, yet is known to refuse this use."""
        sample = draw_model(self.definition, self.row, self.seed, replay or ())
        if self.seed % 2:
            solve_for_ties(sample, self.profile)
        is_own = self.profile.has_kernel(self.definition, self.row) and self.profile.is_target
        target = str(self.profile) if is_own else None
        return (
            None if any(it.severity == "error" for it in verify(sample.model, target)) else sample
        )

    def case(self, sample: RandomModel) -> Case:
        names = (choice[0].name for choice in (*self.row.inputs, *self.row.outputs))
        name = "_".join([self.definition.method.rstrip("_"), *dict.fromkeys(names)])
        place = self.definition.rows.index(self.row)
        expected = Executor(sample.model, str(self.profile)).run(sample.inputs)
        label = f"{name}_r{place}_s{self.seed}"
        return Case(label, sample.model, sample.inputs, expected, profile=str(self.profile))


def drawn(
    operators: str | Iterable[str], count: int, seed: int, profile: Runtime, types: Iterable[str]
) -> Iterator[tuple[Definition, list[list[tuple[Seed, RandomModel]]]]]:
    if count < 1 or seed < 0:
        raise InputError(f"expected 1 or more cases and a seed of 0 or more, found {count}, {seed}")
    names, wanted = [operators] if isinstance(operators, str) else operators, set(types)
    chosen = {it: _rows(it, profile, wanted) for it in map(ops.named, names)}
    seeds = range(seed * _TRIES * count, (seed + 1) * _TRIES * count)
    for definition, rows in chosen.items():
        groups = []
        for row in rows:
            sources = (Seed(definition, row, number, profile) for number in seeds)
            groups.append(list(islice(((it, one) for it in sources if (one := it.draw())), count)))
        yield definition, groups


def _rows(definition: Definition, profile: Runtime, types: set[str]) -> list[Row]:
    position = definition.names.index("x") if "x" in definition.names else 0
    firsts = {row: {kind.name for kind in row.inputs.at(position)} for row in definition.rows}
    kinds = {kind for row in definition.rows for kind in row.inputs.at(position)}
    # A type's full name stands for its quantized kind, where the operator has one.
    short = {str(it.type): it.name for it in sorted(kinds, key=lambda kind: kind.is_quantized)}
    wanted = {short.get(name.lower(), name.lower()) for name in types}
    rows = [row for row, names in firsts.items() if names & wanted or not wanted]
    if not rows:
        known = listed(sorted(set().union(*firsts.values())), "and")
        raise InputError(f"{definition.code} takes no {listed(sorted(types))}, only {known}")
    return [row for row in rows if profile.has_kernel(definition, row)] or rows
