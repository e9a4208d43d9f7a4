"""Run a model in numpy, with the arithmetic of a named runtime."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, islice

import numpy as np

from circle_tools import limits
from circle_tools.errors import InputError, LimitError, located
from circle_tools.executor.inputs import Inputs, bind
from circle_tools.executor.program import Observer, Program
from circle_tools.graph import Interface, Model, Tensor
from circle_tools.numerics import Array, Shape
from circle_tools.numerics.profiles import Runtime
from circle_tools.ops.core.context import Environment
from circle_tools.verifier import verify
from circle_tools.verifier.findings import raise_if_unrunnable

# Samples run together until their widest tensor has this many elements; more would leave the cache.
_CHUNK_ELEMENTS = 2**18
_MOST_SAMPLES = 256
# numpy copies rows that are shorter than its buffer, which doubles the cost of a broadcast.
_BUFFER_ELEMENTS = 1024


class _Running(located):
    """One run at a time, since runs share scratch memory; and numpy as kernels want it."""

    def __init__(self, place: str) -> None:
        self.place, self.lock = place, threading.Lock()

    def __enter__(self) -> None:
        self.lock.acquire()
        self.errors = np.errstate(all="ignore")
        self.errors.__enter__()
        self.buffer = np.setbufsize(_BUFFER_ELEMENTS)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        np.setbufsize(self.buffer)
        self.errors.__exit__(None, None, None)
        self.lock.release()
        super().__exit__(kind, error, trace)


class Executor:
    """Prepares a model once and runs it many times. Later edits to the model need a new one.

    `profile` names the runtime whose rounding is copied: "tflm", "litert" or "onert-micro".
    """

    def __init__(self, model: Model, profile: str = "tflm") -> None:
        runtime = Runtime.named(profile)
        self.model, self.profile = model, str(runtime)
        self._environment = Environment(model, runtime, self._run_subgraph)
        self._running = _Running(model.origin.path)
        self._interface = cache(model.interface)
        self._programs: dict[int, tuple[list[Shape], Program]] = {}
        with located(model.origin.path):
            raise_if_unrunnable(verify(model))
            self._program(0, [tuple(tensor.shape) for tensor in model.main.inputs])
        self._main = self._interface(None)

    def reset(self) -> None:
        """Clear all state: variable tensors, resource variables and hash tables."""
        self._environment.state.clear()

    def run(self, inputs: Inputs = (), *, signature: str | None = None) -> list[Array]:
        """The outputs in order, for inputs in order or by name; a signature has its own of both."""
        interface = self._interface(signature)
        return self._run(interface, self._ordered(interface, inputs))

    def run_many(
        self, samples: Iterable[Inputs], *, signature: str | None = None
    ) -> list[list[Array]]:
        """What `run` gives for each sample in turn, but faster."""
        return list(self._stream(samples, signature))

    def trace(
        self,
        inputs: Inputs = (),
        *,
        signature: str | None = None,
        substitutes: Mapping[Tensor, Array] | None = None,
    ) -> dict[Tensor, Array]:
        """Run once, and keep the value of every input and computed tensor of the subgraph.

        Later operators get the `substitutes`, where those fit, in place of the computed values.
        """
        interface, values = self._interface(signature), {}

        def keep(tensor: Tensor, value: Array) -> Array:
            values[tensor] = value.copy()
            other = substitutes.get(tensor, value) if substitutes else value
            return other if (other.shape, other.dtype) == (value.shape, value.dtype) else value

        self._run(interface, self._ordered(interface, inputs), keep)
        return values

    def _stream(self, samples: Iterable[Inputs], signature: str | None) -> Iterator[list[Array]]:
        interface = self._interface(signature)

        def ordered() -> Iterator[list[Array]]:
            for index, sample in enumerate(samples):
                with located(f"sample {index}"):
                    values = self._ordered(interface, sample)
                yield values

        for shapes, group in groupby(ordered(), lambda values: [it.shape for it in values]):
            with located(self.model.origin.path):
                program = self._program(interface.subgraph_index, shapes)
            size = min(_CHUNK_ELEMENTS // max(program.widest, 1), _MOST_SAMPLES)
            if size < 2 or not program.is_pure:
                yield from (self._run(interface, values) for values in group)
                continue
            # A source may fill one array again and again, so each sample is copied as it comes.
            while chunk := [[it.copy() for it in values] for values in islice(group, size)]:
                stacks = [np.array(arrays, arrays[0].dtype) for arrays in zip(*chunk, strict=True)]
                with self._running:
                    outputs = self._selected(interface, program.run_stacked(stacks, len(chunk)))
                for index in range(len(chunk)):
                    yield [output[index, ...].copy() for output in outputs]

    def _ordered(self, interface: Interface, inputs: Inputs) -> list[Array]:
        """The caller's inputs, checked, in the subgraph's order."""
        values = bind(interface.inputs, inputs)
        if interface is self._main:
            return values
        given = {tensor: value for (_, tensor), value in zip(interface.inputs, values, strict=True)}
        wanted = self.model.subgraphs[interface.subgraph_index].inputs
        if len(given) < len(wanted):
            raise InputError("the signature does not name every input of its subgraph")
        return [given[tensor] for tensor in wanted]

    def _selected(self, interface: Interface, outputs: list[Array]) -> list[Array]:
        if interface is self._main:
            return outputs
        tensors = self.model.subgraphs[interface.subgraph_index].outputs
        by_tensor = dict(zip(tensors, outputs, strict=True))
        return [by_tensor[tensor] for _, tensor in interface.outputs]

    def _run(
        self, interface: Interface, values: list[Array], observer: Observer | None = None
    ) -> list[Array]:
        with self._running:
            self._environment.iterations = 0
            program = self._program(interface.subgraph_index, [it.shape for it in values])
            outputs = program.run(values, observer)
        return [output.copy() for output in self._selected(interface, outputs)]

    def _program(self, number: int, shapes: list[Shape]) -> Program:
        known = self._programs.get(number)
        if known is None or known[0] != shapes:
            known = self._programs[number] = shapes, Program(self._environment, number, shapes)
        return known[1]

    def _run_subgraph(self, number: int, inputs: Sequence[Array]) -> list[Array]:
        self._environment.depth += 1
        try:
            limits.CALL_DEPTH.check(self._environment.depth, f"calling subgraph {number}")
            return self._program(number, [it.shape for it in inputs]).run(inputs)
        except RecursionError:
            raise LimitError("subgraphs are nested more deeply than Python allows") from None
        finally:
            self._environment.depth -= 1
