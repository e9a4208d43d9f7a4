"""Find the first operator at which another runtime, device, profile or model parts from ours."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from circle_tools import format
from circle_tools.cases.dumps import read_dump
from circle_tools.cases.random_inputs import random_samples
from circle_tools.debugging import sides
from circle_tools.debugging.error_statistics import ErrorStatistics
from circle_tools.debugging.sides import Observation, Samples, Values
from circle_tools.errors import InputError, UnsupportedError
from circle_tools.executor import Executor
from circle_tools.executor.batches import is_large_batch
from circle_tools.executor.inputs import Inputs, bind
from circle_tools.executor.running import carries_state
from circle_tools.graph import Model, Tensor
from circle_tools.numerics import Array
from circle_tools.runtimes import PACKAGED, PROFILES, TARGETS
from circle_tools.support import files
from circle_tools.support.text import listed
from circle_tools.verifier import verify

_PROFILE_PREFIX = "profile:"


@dataclass
class LayerComparison:
    """One operator whose output the other side has."""

    operator: int
    op: str
    since: int
    """Its own error may come from any operator from this one on, where tensors are missing."""
    accumulated: ErrorStatistics | None
    """With each side on its own from the inputs on; None if those are not known."""
    own: ErrorStatistics | None
    """With the other side's inputs fed to our kernel; None if those are not known."""
    explained_by: list[str] = field(default_factory=list)
    """If it differs: the other profiles under which it does not."""


@dataclass
class Comparison:
    """What `compare` found: each operator's errors, and the first that differs."""

    profile: str
    against: str
    samples: int
    layers: list[LayerComparison]
    notes: list[str]
    witness: Sequence[Array] | None = None
    """The inputs of the first sample that shows the first difference."""

    @property
    def first_difference(self) -> LayerComparison | None:
        return next((it for it in self.layers if it.own and it.own.count), None)


def compare(
    model: Model,
    against: str | Model | files.PathLike,
    samples: int | Iterable[Inputs] | None = None,
    *,
    profile: str = "tflm",
    seed: int = 0,
    cast: bool = False,
    progress: Callable[[Iterable[Observation], int], Iterable[Observation]] | None = None,
) -> Comparison:
    """Compare subgraph 0, layer by layer, on given samples or on that many random ones.

    `against` is a real runtime ("tflm", "litert", "xnnpack", "onert"), a profile ("onert-micro",
    "profile:litert"), a dump folder, or another model. A dump may hold its own inputs, and with
    `cast` its arrays may be of other types, where the values fit.
    """
    tally = _Tally(model, str(PROFILES.named(profile)))
    name = (
        (against.origin.path or "another model")
        if isinstance(against, Model)
        else os.fspath(against)
    )
    word, notes = name.lower(), list[str]()
    is_word = isinstance(against, str)
    packaged = PACKAGED.find(word) if is_word else None
    if packaged:
        given = _unstacked(model, _samples(model, samples, seed), notes, packaged.resizes)
        observations = sides.from_runtime(model, word, given, notes)
    elif is_word and (PROFILES.find(word) or word.startswith(_PROFILE_PREFIX)):
        given = _unstacked(model, _samples(model, samples, seed), notes)
        observations = sides.from_profile(model, word.removeprefix(_PROFILE_PREFIX), given)
        notes.append("The other side is our copy of that runtime's rounding, not the runtime.")
    elif isinstance(against, Model) or _holds_model(name):
        other = against if isinstance(against, Model) else format.load(name)
        given = _unstacked(model, _samples(model, samples, seed), notes)
        observations = sides.from_model(model, other, profile, given)
    else:
        given, observations = _from_dump(tally, Path(name), samples, notes, cast)

    seen = progress(observations, len(given)) if progress else observations
    for number, (observation, sample) in enumerate(zip(seen, given, strict=True)):
        tally.add(number, sample, observation)
    comparison = Comparison(tally.profile, name, len(given), tally.layers(), notes)
    if not any(layer.own for layer in comparison.layers):
        raise InputError(f"{name}: it has no operator's output whose inputs are known; give inputs")
    first = comparison.first_difference
    if first and first.own and first.own.first and not tally.unknown:
        comparison.witness = given[first.own.first[0]]
        if first.own.first[0] and carries_state(model):
            notes.append("The model has state, so that sample alone may not show the difference.")
    if first and is_word and TARGETS.find(word):
        place = model.main.place(first.operator)
        known = set(verify(model, word)) - set(verify(model))
        notes += [f"Known: {it.message}." for it in known if it.where == f"subgraph 0, {place}"]
    return comparison


def _holds_model(path: str) -> bool:
    if not os.path.exists(path):
        kinds = listed(
            [*dict.fromkeys([*PACKAGED, *PROFILES]), "profile:NAME", "a dump folder", "a model"]
        )
        raise InputError(f"{path}: no such runtime or file; expected {kinds}")
    return not os.path.isdir(path) or os.path.isdir(os.path.join(path, "metadata"))


def _samples(model: Model, samples: int | Iterable[Inputs] | None, seed: int) -> Samples:
    if samples is None or isinstance(samples, int):
        return random_samples(model.main.inputs, 100 if samples is None else samples, seed)
    given = [bind(model.interface().inputs, sample) for sample in samples]
    if not given:
        raise InputError("give at least one sample")
    return given


def _unstacked(model: Model, samples: Samples, notes: list[str], resizes: bool = True) -> Samples:
    """Each row of a batch as a sample, if the batch is large or the other side cannot resize."""
    shapes = [tuple(tensor.shape) for tensor in model.main.inputs]
    rows: list[Sequence[Array]] = []
    for sample in samples:
        pairs = list(zip(sample, shapes, strict=True))
        resized = [(values, shape) for values, shape in pairs if values.shape != shape]
        counts = {len(values) for values, _ in resized}
        is_stack = len(counts) == 1 and all(
            values.size and (1, *values.shape[1:]) == shape for values, shape in resized
        )
        if is_stack and (not resizes or is_large_batch(model, sample)):
            rows += (
                [
                    values if values.shape == shape else values[row : row + 1]
                    for values, shape in pairs
                ]
                for row in range(counts.pop())
            )
        elif resized and not resizes:
            values, shape = resized[0]
            raise UnsupportedError(
                f"this runtime cannot resize an input, so expected shape {list(shape)}, "
                f"found {list(values.shape)}"
            )
        else:
            rows.append(sample)
    if len(rows) > len(samples):
        notes.append("Each row of the batch was compared as a sample of its own.")
    return rows


def _from_dump(
    tally: "_Tally",
    folder: Path,
    samples: int | Iterable[Inputs] | None,
    notes: list[str],
    cast: bool,
) -> tuple[Samples, Iterator[Observation]]:
    model = tally.model
    inputs, dumped = model.main.inputs, read_dump(folder, model.main, cast=cast)
    if samples is None or isinstance(samples, int):
        # Random values only stand in for missing inputs; nothing that follows from them counts.
        [filler] = random_samples(inputs)
        given: Samples = [[dumped.get(*pair) for pair in zip(inputs, filler, strict=True)]]
        tally.unknown = set(inputs) - dumped.keys()
    else:
        given = _samples(model, samples, 0)
        if len(given) > 1:
            raise InputError(f"{folder}: a dump holds one sample, but {len(given)} were given")
    for tensor, value in zip(inputs, given[0], strict=True):
        if tensor in tally.unknown:
            notes.append(f"The dump lacks input {tensor.name!r}, so only own errors are known.")
        elif tensor in dumped and dumped[tensor].tobytes() != value.tobytes():
            notes.append(f"Input {tensor.name!r} in the dump is not the one that was given.")
            dumped[tensor] = value
    for tensor in (it for it in dumped if it.is_constant):
        if dumped[tensor].tobytes() != tensor.data.tobytes():
            notes.append(f"Constant {tensor.name!r} in the dump is not the model's.")
    return given, iter([Observation(dumped)])


class _Tally:
    """Runs our side: by itself, and under each profile with their tensors put in for ours."""

    def __init__(self, model: Model, profile: str) -> None:
        self.model, self.profile = model, profile
        self.alone = Executor(model, profile)
        names = [each.name for each in PROFILES if not each.is_ideal or each.name == profile]
        self.fed = {name: Executor(model, name) for name in names}
        self.unknown: set[Tensor] = set()
        self.observed: set[Tensor] = set()
        self.accumulated: dict[int, ErrorStatistics] = {}
        self.own: dict[tuple[str, int], ErrorStatistics] = {}

    def add(self, number: int, sample: Sequence[Array], theirs: Observation) -> None:
        self.observed |= theirs.values.keys()
        runs: dict[str | None, Values] = {None: self.alone.trace(sample)}
        for name, executor in self.fed.items():
            runs[name] = executor.trace(sample, substitutes=theirs.values)
        for index, operator in enumerate(self.model.main.operators):
            for tensor in filter(theirs.values.__contains__, operator.outputs):
                points = tensor.quantization.zero_points if tensor.quantization else ()
                rest = (
                    theirs.values[tensor],
                    theirs.unrounded.get(tensor),
                    points[0] if points else 0,
                )
                for run, ours in runs.items():
                    error = (
                        self.accumulated.setdefault(index, ErrorStatistics())
                        if run is None
                        else self.own.setdefault((run, index), ErrorStatistics())
                    )
                    error.add(number, ours[tensor], *rest)

    def layers(self) -> list[LayerComparison]:
        never_known, unfed = set(self.unknown), set(self.unknown)
        starts: dict[Tensor | None, int] = {}
        layers = []
        for index, operator in enumerate(self.model.main.operators):
            since = min([index, *(starts[it] for it in operator.inputs if it in starts)])
            is_fed, is_known = (it.isdisjoint(operator.inputs) for it in (unfed, never_known))
            hidden = [it for it in operator.outputs if it not in self.observed]
            starts |= dict.fromkeys(hidden, since)
            unfed.update(() if is_fed else hidden)
            never_known.update(() if is_known else operator.outputs)
            if index in self.accumulated:
                own = self.own[self.profile, index] if is_fed else None
                accumulated = self.accumulated[index] if is_known else None
                layers.append(LayerComparison(index, operator.name, since, accumulated, own))
                if own and own.count:
                    layers[-1].explained_by = [
                        it for it in self.fed if not self.own[it, index].count
                    ]
        return layers
