"""Give inputs other shapes, and infer all the rest anew."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import index as as_integer
from typing import Any

import numpy as np

from circle_tools.cases.random_inputs import random_samples
from circle_tools.editing.edit import Edit, editing, warn
from circle_tools.editing.stored_sizes import RESIZES, Site, adapt, set_sizes
from circle_tools.errors import (
    CircleToolsError,
    InputError,
    InvalidModelError,
    UnsupportedError,
    located,
)
from circle_tools.executor import Executor
from circle_tools.graph import Model, Operator, Tensor, TensorType
from circle_tools.graph.calls import callees
from circle_tools.graph.tensor import check_size
from circle_tools.numerics import Array, Shape
from circle_tools.ops.core.context import Environment
from circle_tools.ops.core.inference import Inference
from circle_tools.support.text import counted, listed

# Of an output's largest value. Float sums, and hybrid layers' scales, may vary with the batch.
_BATCH_NOISE = 0.02


def resize_inputs(
    model: Model,
    shapes: Mapping[Any, Sequence[int]] | Sequence[Sequence[int]] = (),
    *,
    batch: int | None = None,
    signature: str | None = None,
) -> Model:
    """A copy whose inputs have these shapes, given in order or by tensor, name or index.

    `batch` is the first size of every other input. Sizes that the model stores, as for RESHAPE or
    for state, follow; where that cannot be done, the operator is named.
    """
    with editing(model, signature) as edit:
        wanted = _wanted(edit, shapes, batch)
        walk = _Walk(edit, wanted)
        walk.resize()
        resized = [old for old, copy in edit.copies.items() if copy in walk.wanted]
        if walk.batch:
            _try_batch(edit, resized, must_pass=batch is not None)
    return edit.model


def _wanted(
    edit: Edit, shapes: Mapping[Any, Sequence[int]] | Sequence[Sequence[int]], batch: int | None
) -> dict[Tensor, Shape]:
    inputs = [tensor for _, tensor in edit.model.interface(edit.signature).inputs]
    described = f"the model takes {counted(len(inputs), 'input')} ({listed(inputs, 'and')})"
    if isinstance(shapes, Mapping):
        given = {edit.tensor(key): shape for key, shape in shapes.items()}
    elif len(shapes) == len(inputs) or (batch is not None and not shapes):
        given = dict(zip(inputs, shapes, strict=False))
    else:
        raise InputError(f"{described}; give a shape for each, or name those that change")
    wanted = {} if batch is None else {it: (batch, *it.shape[1:]) for it in inputs if it.shape}
    for tensor, shape in (wanted | given).items():
        if tensor not in inputs:
            raise InputError(f"{tensor} is no input; {described}")
        try:
            sizes = wanted[tensor] = tuple(map(as_integer, shape))
        except TypeError:
            raise InputError(f"a shape is a sequence of integers, found {shape!r}") from None
        if len(sizes) != len(tensor.shape) or min(sizes, default=1) < 1:
            rank = counted(len(tensor.shape), "positive size")
            raise InputError(f"input {tensor} needs {rank}, found {list(sizes)}")
        check_size(tensor, sizes)
    if not wanted:
        raise InputError(f"there is nothing to resize; {described}")
    return wanted


class _Walk:
    """Goes through the operators twice: for the shapes that they have, and to change those."""

    def __init__(self, edit: Edit, wanted: dict[Tensor, Shape]) -> None:
        self.edit, self.model = edit, edit.model
        self.wanted = {it: shape for it, shape in wanted.items() if shape != tuple(it.shape)}
        changes = {(it.shape[0], shape[0]) for it, shape in self.wanted.items()}
        self.batch = next((it for it in changes if it[0] != it[1] and len(changes) == 1), None)
        self.is_only_batch = self.batch is not None and all(
            shape[1:] == tuple(it.shape[1:]) for it, shape in self.wanted.items()
        )
        # A model that says that it takes these sizes computes whatever follows from them.
        self.is_meant = all(it.admits(shape) for it, shape in self.wanted.items())
        self.old: dict[Tensor, Shape] = {}
        self.unknown: set[Tensor | None] = set()
        """Those whose old shape neither follows from the graph nor is declared."""
        self.entered: dict[int, list[Shape]] = {}

    def resize(self) -> None:
        if self.wanted:
            self.edit.changed.add("shapes")
            inputs = self.edit.graph.inputs
            self._survey(self.edit.number, [tuple(it.shape) for it in inputs])
            self.entered.clear()
            self._change(self.edit.number, [self.wanted.get(it, tuple(it.shape)) for it in inputs])

    def _enter(self, number: int, shapes: list[Shape]) -> Inference:
        self.entered[number] = shapes
        inference = Inference(Environment(self.model))
        for tensor, shape in zip(self.model.subgraphs[number].inputs, shapes, strict=True):
            inference.add_input(tensor, shape)
        return inference

    def _calls(self, operator: Operator, inference: Inference) -> list[tuple[int, list[Shape]]]:
        """The subgraphs that take the operator's inputs, after any selector, with their shapes."""
        if operator.code not in ("IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"):
            return []
        shapes = [it.shape for it in inference.inputs_of(operator) if it]
        return [
            (number, shapes[len(shapes) - len(self.model.subgraphs[number].inputs) :])
            for number in callees(operator)
        ]

    def _survey(self, number: int, shapes: list[Shape]) -> None:
        inference = self._enter(number, shapes)
        for operator in self.model.subgraphs[number].operators:
            for callee, passed in self._calls(operator, inference):
                if callee not in self.entered:
                    self._survey(callee, passed)
            with suppress(CircleToolsError):  # Its outputs are then as declared.
                inference.add(operator)
            inference.shapeless -= {it for it in operator.outputs if it.shape and not it.is_dynamic}
        self.unknown |= inference.shapeless
        self.old |= {tensor: operand.shape for tensor, operand in inference.operands.items()}

    def _change(self, number: int, shapes: list[Shape]) -> None:
        graph, inference = self.model.subgraphs[number], self._enter(number, shapes)
        changed = {it for it in graph.inputs if inference.operand(it).shape != self.old.get(it)}
        for tensor in changed:
            set_sizes(tensor, inference.operand(tensor).shape)
        for index, operator in enumerate(graph.operators):
            place = f"subgraph {number}, {graph.place(index)}"
            site = Site(place, graph, operator, self.old, inference, self.batch, self.is_only_batch)
            try:
                with located(place):
                    self._step(site, changed)
            except UnsupportedError:
                raise
            except CircleToolsError as error:  # The fault lies with the shapes, not the model.
                raise InputError(str(error)) from None

    def _step(self, site: Site, changed: set[Tensor]) -> None:
        """`changed` has the tensors with another shape, and those that may hold other sizes."""
        operator, inference = site.operator, site.inference
        is_reached = self._follow_variable(site) or not changed.isdisjoint(operator.inputs)
        is_known = inference.shapeless.isdisjoint(operator.inputs)
        # What a pool made of a whole image has its old shape, but is spread over the new one.
        is_reached |= is_known and operator.code in RESIZES and site.shapes()[0][1:3] == (1, 1)
        for callee, passed in self._calls(operator, inference) if is_known else ():
            if callee not in self.entered:
                self._change(callee, passed)
            elif is_reached and self.entered[callee] != passed:
                raise UnsupportedError(f"subgraph {callee} would need two sets of shapes")
        if is_reached and (self.is_only_batch or not self.is_meant):
            if operator.code == "WHILE" and not self.is_only_batch:
                warn(f"{site.place} may still take as many steps as for the old sizes")
            if is_known and self.unknown.isdisjoint([*operator.inputs, *operator.outputs]):
                adapt(site)
        try:
            is_folded = inference.add(operator).is_folded
        except CircleToolsError:
            if is_reached:
                raise
            is_folded = False
        for tensor in operator.outputs:
            shape = inference.operands[tensor].shape
            if tensor in inference.shapeless and not is_reached:
                if tensor not in self.unknown:
                    inference.add_input(tensor, site.old(tensor))
            elif tensor in inference.shapeless:
                if tensor.shape and not tensor.is_dynamic:
                    raise UnsupportedError(f"only a run tells the shape of {tensor}")
                changed.add(tensor)
            elif is_reached:
                check_size(tensor, shape)
                set_sizes(tensor, shape)
                changed.update([tensor] if is_folded or shape != site.old(tensor) else [])

    def _follow_variable(self, site: Site) -> bool:
        """Resource variables with a row for each sample get the new batch, from the start."""
        operator, batch = site.operator, self.batch

        def scaled(shape: Shape) -> Shape:
            return (batch[1], *shape[1:]) if batch and shape[:1] == batch[:1] else shape

        if operator.code == "CALL_ONCE" and batch:
            for number in set(callees(operator)) - self.entered.keys():
                self._change(number, [])
        elif operator.code == "ASSIGN_VARIABLE" and self.unknown.isdisjoint(operator.inputs):
            old = site.shapes(1)[0]
            site.repeat_for_batch(1)
            if (new := site.shapes(1)[1]) != scaled(old) and not self.is_meant:
                raise InputError(f"its variable has shape {list(scaled(old))}, not {list(new)}")
        elif operator.code == "READ_VARIABLE" and scaled(site.result) != site.result:
            if any(it.subgraph_index != self.edit.number for it in self.model.signatures):
                raise UnsupportedError("other signatures may share its variable, at the old batch")
            set_sizes(operator.outputs[0], scaled(site.result))
            return True
        return False


def _batch_fault(model: Model, signature: str | None, resized: list[Tensor]) -> str:
    """From a trial with twice the old batch, over two runs for the sake of state."""
    tensors = [tensor for _, tensor in model.interface(signature).inputs]
    firsts, others = random_samples(tensors, 2, 0), random_samples(tensors, 2, 1)
    seconds, boths = [], []
    for first, other in zip(firsts, others, strict=True):
        pairs = list(zip(tensors, first, other, strict=True))
        seconds.append([b if it in resized else a for it, a, b in pairs])
        boths.append([np.concatenate([a, b]) if it in resized else a for it, a, b in pairs])

    def outputs(of: Model, samples: list[list[Array]]) -> list[Array]:
        runs = Executor(of).run_many(samples, signature=signature, reset=False)
        return [output for run in runs for output in run]

    alone = outputs(model, firsts), outputs(model, seconds)
    trial = Edit(model, signature)
    try:
        _Walk(
            trial, {trial.copies[it]: (2 * it.shape[0], *it.shape[1:]) for it in resized}
        ).resize()
        together = outputs(trial.model, boths)
    except (InputError, InvalidModelError) as error:
        return f"two samples do not run as a batch ({error})"
    is_apart = all(map(_is_joined, *alone, together))
    return "" if is_apart else "a sample in a batch gives other results than alone"


def _try_batch(edit: Edit, resized: list[Tensor], must_pass: bool) -> None:
    unnamed = replace(edit.original, origin=replace(edit.original.origin, path=""))  # Named once.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The real edit has given them.
            fault = _batch_fault(unnamed, edit.signature, resized)
    except CircleToolsError as error:  # Such as a random index that is out of range.
        warn(f"no trial run shows that samples in a batch stay apart: {error}")
        return
    if fault and must_pass:
        raise InputError(f"{fault}; if the first axis is no batch, give the whole shape")
    if fault:
        warn(f"the first axis is no batch: {fault}")


def _is_joined(first: Array, second: Array, both: Array) -> bool:
    """Whether `both` is the two side by side along some axis or, if they are equal, either."""
    joins = [np.concatenate([first, second], axis) for axis in range(first.ndim)]
    joins += [first] if np.array_equal(first, second) else []
    joins = [it for it in joins if it.shape == both.shape]
    if not TensorType.of(both.dtype).is_float:
        return any(np.array_equal(it, both) for it in joins)
    real = both.astype(float)
    noise = _BATCH_NOISE * np.abs(real[np.isfinite(real)]).max(initial=0)
    return any(np.allclose(it.astype(float), real, 0, noise, equal_nan=True) for it in joins)
