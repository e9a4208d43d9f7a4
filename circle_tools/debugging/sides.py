"""The other side of a comparison: for each sample, its values of our model's tensors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from circle_tools.cases.tolerance import disagreement
from circle_tools.debugging.pairing import computed, partners, recoded, their_inputs
from circle_tools.executor import Executor
from circle_tools.executor.running import carries_state
from circle_tools.executor.tracing import traces
from circle_tools.graph import Model, Subgraph, Tensor, TensorType
from circle_tools.inspection.costs import tensor_bytes
from circle_tools.numerics import Array
from circle_tools.runtimes import PROFILES
from circle_tools.runtimes.process import OutsideRuntime
from circle_tools.support.text import counted

Values: TypeAlias = dict[Tensor, Array]
Samples: TypeAlias = Sequence[Sequence[Array]]

_CHUNK_BYTES = _LARGE_WEIGHT_BYTES = 2**24
_STATEFUL = re.compile("CUSTOM|RANDOM|MULTINOMIAL")


class Excerpt(NamedTuple):
    """Less than a whole tensor: its first values, flat, and perhaps the CRC-32 of all its bytes."""

    head: Array
    checksum: int | None = None
    place: str = ""


@dataclass
class Observation:
    values: Values
    """In the types of our tensors."""
    unrounded: Values = field(default_factory=dict)
    """Where theirs had to be quantized: the same in our stored units, before rounding."""
    excerpts: dict[Tensor, Excerpt] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(array.nbytes for array in (*self.values.values(), *self.unrounded.values()))

    def has(self, tensor: Tensor) -> bool:
        return tensor in self.values or tensor in self.excerpts


def has_state(model: Model) -> bool:
    """Whether a run may leave anything behind. In doubt, it may."""
    graph = model.main
    return (
        len(model.subgraphs) > 1
        or carries_state(model)
        or any(tensor.is_variable or tensor.type is TensorType.RESOURCE for tensor in graph.tensors)
        or any(_STATEFUL.match(operator.code) for operator in graph.operators)
    )


def is_large(model: Model) -> bool:
    """Whether a second copy of the weights that it reads is worth avoiding."""
    read = {tensor for operator in model.main.operators for tensor in operator.inputs if tensor}
    return sum(tensor_bytes(it) for it in read if it.is_constant) > _LARGE_WEIGHT_BYTES


class Tracer:
    """Runs a model by itself, or with given tensors put in for its own. Each way has its state."""

    def __init__(self, model: Model, profile: str, reset: bool) -> None:
        self.reset = reset
        self.keeps_state = has_state(model) and not reset
        self._alone = Executor(model, profile)
        # An executor holds its own copy of the weights, so only state is worth a second one.
        self._fed = Executor(model, profile) if self.keeps_state else self._alone

    def alone(self, inputs: Sequence[Array]) -> Values:
        return self._trace(self._alone, inputs, {})

    def fed(self, inputs: Sequence[Array], substitutes: Values) -> Values:
        return self._trace(self._fed, inputs, substitutes)

    def _trace(self, executor: Executor, inputs: Sequence[Array], substitutes: Values) -> Values:
        if self.reset:
            executor.reset()
        return executor.trace(inputs, substitutes=substitutes)


def from_runtime(
    model: Model, name: str, samples: Samples, notes: list[str], reset: bool
) -> Iterator[Observation]:
    """Every tensor is made an output. That can change what a runtime fuses, so it is checked."""
    graph, tensors = model.main, computed(model.main)
    tensors = list(dict.fromkeys([*graph.outputs, *tensors]))
    # Each request gets a new interpreter, so state only lasts within one.
    size = max(_CHUNK_BYTES // (sum(map(tensor_bytes, tensors)) + 1), 1)
    if has_state(model):
        size = 1 if reset else len(samples)
    changed = 0
    with OutsideRuntime(name) as runtime:
        if (profile := PROFILES.find(name)) and (version := runtime.other_release()):
            notes.append(
                f"The profile {profile} stands for {profile.release}, but {version} is installed. "
                "Releases round differently: older ones form several multipliers in float32."
            )
        for start in range(0, len(samples), size):
            chunk = samples[start : start + size]
            for plain, every in zip(
                runtime.run(model, chunk), _opened(runtime, model, tensors, chunk), strict=True
            ):
                values = dict(zip(tensors, every, strict=True))
                changed += any(map(disagreement, plain, (values[it] for it in graph.outputs)))
                yield Observation(values | dict(zip(graph.outputs, plain, strict=True)))
    notes.append(
        f"Asking {name} for every tensor changed its outputs in {counted(changed, 'sample')}, so "
        "its inner tensors are not those of a plain run. The outputs compared are the plain ones."
        if changed
        else f"Asking {name} for every tensor left its outputs unchanged."
    )


def _opened(
    runtime: OutsideRuntime, model: Model, tensors: list[Tensor], samples: Samples
) -> list[list[Array]]:
    def run(graph: Subgraph) -> list[list[Array]]:
        # Without the metadata, since an arena plan would let the outputs overlap.
        return runtime.run(Model([graph, *model.subgraphs[1:]], format=model.format), samples)

    graph = model.main
    if runtime.name != "onert":
        return run(replace(graph, outputs=tensors))
    # onert overwrites an output that operators also read, so each tensor gets a run up to it.
    ends = {it: at + 1 for at, operator in enumerate(graph.operators) for it in operator.outputs}
    parts = (
        replace(graph, outputs=[it], operators=graph.operators[: ends.get(it)]) for it in tensors
    )
    return [[value for [value] in row] for row in zip(*map(run, parts), strict=True)]


def from_profile(
    model: Model, profile: str, samples: Samples, reset: bool
) -> Iterator[Observation]:
    yield from map(Observation, traces(Executor(model, profile), samples, reset))


def from_model(
    model: Model, other: Model, profile: str, samples: Samples, reset: bool
) -> Iterator[Observation]:
    """The other model gets the same real inputs, in its own types."""
    pairs, tracer = partners(model.main, other.main), Tracer(other, profile, reset)
    for sample in samples:
        traced, seen = tracer.alone(their_inputs(sample, model.main, other.main)), Observation({})
        for tensor, partner in pairs.items():
            if partner in traced:
                seen.values[tensor], unrounded = recoded(traced[partner], partner, tensor)
                if unrounded is not None:
                    seen.unrounded[tensor] = unrounded
        yield seen
