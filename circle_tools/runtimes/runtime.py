"""What there is to say about a runtime."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from circle_tools.graph import Model, Tensor
from circle_tools.numerics import Array
from circle_tools.ops.core import Arithmetic, Call
from circle_tools.ops.core.call import Condition
from circle_tools.ops.core.context import Profile
from circle_tools.ops.core.definition import Definition
from circle_tools.ops.core.inference import Prepared
from circle_tools.ops.core.rows import Row, parse_side
from circle_tools.runtimes.caveats import Caveat

Severity: TypeAlias = Literal["error", "warning"]
Objections: TypeAlias = Iterable[tuple[Severity, str]]
"""What a rule finds, each in words that follow the runtime's name."""

EVERY_ROW = ""


class Request(NamedTuple):
    """What a driver is asked to run."""

    model: bytes
    samples: list[list[Array]]
    """They run in order on one interpreter, so state carries over."""
    output_count: int
    arena_size: int


class Driver(NamedTuple):
    """Runs the real runtime through its Python package. It is called in a child process."""

    run: Callable[[Request], list[list[Array]]]
    package: str
    extra: str
    """The extra of circle-tools that installs the package."""


class SpecialCase(NamedTuple):
    """Calls that a runtime hands to other kernels, which round in another way."""

    what: str
    condition: Condition
    arithmetic: Arithmetic


@dataclass(frozen=True, eq=False)
class Runtime(Profile):
    """One release of one runtime. `dataclasses.replace` makes a variant of it."""

    release: str = ""
    users: str = ""
    """Who should choose it: the end of "It is yours if you run..."."""
    checked_against: str = ""
    format: Literal["circle", "tflite"] = "tflite"
    kernels: Mapping[str, str] = field(default_factory=dict)
    """For each operator that it has, the type rows that it takes, as `kernel_table` explains."""
    ideal_uses: Mapping[str, Condition] = field(default_factory=dict)
    """For an operator, the uses that it runs too, and that we only compute by their meaning."""
    bundled_customs: Sequence[str] = ()
    """The custom operators that come with it, whether or not we have a definition of them."""
    decompresses: Mapping[str, int] = field(default_factory=dict)
    """The operators that read constants with look-up tables, each from which input on."""
    caveats: Sequence[Caveat] = ()
    special_cases: Sequence[SpecialCase] = ()
    """The first that a call meets takes the place of `arithmetic`."""
    doubts: Sequence[Caveat] = ()
    """Uses whose rounding depends on the processor, or is not known. A run warns of them too."""
    model_rules: Sequence[Callable[[Model], Objections]] = ()
    tensor_rules: Sequence[Callable[[Tensor], Objections]] = ()
    operator_rules: Sequence[Callable[[Prepared], Objections]] = ()
    driver: Driver | None = None
    resizes: bool = True
    """Whether an input may be given another shape than it declares."""
    is_target: bool = True
    """A variant that differs only in its arithmetic gives `verify` nothing new to check."""

    def has_kernel(self, definition: Definition, row: Row) -> bool:
        patterns = self.kernels.get(definition.code)
        return patterns is not None and row in _chosen_rows(definition, patterns)

    def arithmetic_for(self, call: Call) -> Arithmetic:
        met = (case.arithmetic for case in self.special_cases if call.meets(case.condition))
        return next(met, self.arithmetic)

    def doubt(self, call: Call) -> str:
        named = (doubt for doubt in self.doubts if call.operator.name in doubt.operators)
        return next((doubt.what for doubt in named if call.meets(doubt.condition)), "")

    def rows(self, definition: Definition) -> list[Row]:
        return [row for row in definition.rows if self.has_kernel(definition, row)]

    def caveats_of(self, code: str) -> list[Caveat]:
        """Those that name this operator, and those of every operator."""
        named = (caveat for caveat in self.caveats if code in (caveat.operators or [code]))
        return list(named) if code in self.kernels else []

    def caveats_met(self, call: Call) -> Iterator[Caveat]:
        caveats = self.caveats_of(call.operator.name)
        return (caveat for caveat in caveats if call.meets(caveat.condition))

    def refuses(self, call: Call) -> bool:
        caveats = self.caveats_of(call.operator.name)
        return any(caveat.is_refusal and call.meets(caveat.condition) for caveat in caveats)


def kernel_table(groups: Mapping[str, str]) -> dict[str, str]:
    """Each operator's patterns, from patterns that are followed by their operators' names.

    A pattern is the start of a type row, such as "f32|q8" or "q16, q8" or "any -> i32", and `;`
    joins several. It chooses the operator's rows that have no other types in those places.
    """
    return {code: patterns for patterns, codes in groups.items() for code in codes.split()}


@cache
def _chosen_rows(definition: Definition, patterns: str) -> frozenset[Row]:
    def fits(row: Row, pattern: str) -> bool:
        sides = zip(row, map(parse_side, pattern.split("->")), strict=False)
        return all(
            wanted[0].type is None or set(side.at(position)) <= set(wanted)
            for side, choices in sides
            for position, wanted in enumerate(choices)
        )

    rows = definition.rows
    return frozenset(row for row in rows if any(fits(row, each) for each in patterns.split(";")))
