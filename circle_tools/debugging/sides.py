"""The other side of a comparison: for each sample, its values of our model's tensors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from circle_tools.cases.tolerance import disagreement
from circle_tools.errors import InputError
from circle_tools.executor import Executor
from circle_tools.executor.running import carries_state
from circle_tools.executor.tracing import traces
from circle_tools.graph import Model, Operator, Subgraph, Tensor, TensorType
from circle_tools.inspection.costs import tensor_bytes
from circle_tools.numerics import Array
from circle_tools.runtimes import PROFILES
from circle_tools.runtimes.process import OutsideRuntime
from circle_tools.support.text import counted

Values: TypeAlias = dict[Tensor, Array]
Samples: TypeAlias = Sequence[Sequence[Array]]

_CHUNK_BYTES = 2**24
_STATEFUL = re.compile("CUSTOM|RANDOM|MULTINOMIAL")
_CONVERSIONS = "QUANTIZE", "DEQUANTIZE"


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


def computed(graph: Subgraph) -> list[Tensor]:
    outputs = (tensor for operator in graph.operators for tensor in operator.outputs)
    return [it for it in outputs if it.type not in (TensorType.RESOURCE, TensorType.VARIANT)]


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
    ours, theirs = model.main, other.main
    if [it.size for it in ours.inputs] != [it.size for it in theirs.inputs]:
        shapes = ([list(it.shape) for it in graph.inputs] for graph in (ours, theirs))
        raise InputError("the models take different inputs: {} and {}".format(*shapes))
    executor, partners = Executor(other, profile), _partners(ours, theirs)
    for sample in samples:
        inputs = [
            _recoded(value, source, target)[0].reshape(
                value.shape if target.admits(value.shape) else target.shape
            )
            for value, source, target in zip(sample, ours.inputs, theirs.inputs, strict=True)
        ]
        if reset:
            executor.reset()
        traced, seen = executor.trace(inputs), Observation({})
        for tensor, partner in partners.items():
            if partner in traced:
                value = traced[partner]
                value = value.reshape(tensor.shape) if value.size == tensor.size else value
                seen.values[tensor], unrounded = _recoded(value, partner, tensor)
                if unrounded is not None:
                    seen.unrounded[tensor] = unrounded
        yield seen


def _partners(ours: Subgraph, theirs: Subgraph) -> dict[Tensor, Tensor]:
    """By position if the operators are the same but for conversions, else by name."""

    def core(graph: Subgraph) -> list[Operator]:
        return [it for it in graph.operators if it.code not in _CONVERSIONS]

    pairs = list(zip(ours.outputs, theirs.outputs, strict=False))
    for left, right in (ours.operators, theirs.operators), (core(ours), core(theirs)):
        if [it.name for it in left] == [it.name for it in right]:
            for a, b in zip(left, right, strict=True):
                pairs += zip(a.outputs, b.outputs, strict=False)
            break
    else:
        by_name = {tensor.name: tensor for tensor in computed(theirs) if tensor.name}
        pairs += [(it, by_name[it.name]) for it in computed(ours) if it.name in by_name]
    return {tensor: partner for tensor, partner in pairs if tensor.size == partner.size}


def _recoded(values: Array, source: Tensor, target: Tensor) -> tuple[Array, Array | None]:
    """The same real numbers in the target's type and, if that is quantized, before rounding."""
    codings = [
        it.quantization if it.is_quantized and it.type.is_integer else None
        for it in (source, target)
    ]
    keys = [it and (it.scales, it.zero_points) for it in codings]
    if source.type is target.type and keys[0] == keys[1]:
        return values, None
    real = codings[0].dequantize(values) if codings[0] else values
    if codings[1] is None:
        return real.astype(target.type.dtype), None
    scales, zero_points = codings[1].broadcast(real.shape)
    return codings[1].quantize(np.nan_to_num(real), target.type), real / scales + zero_points
