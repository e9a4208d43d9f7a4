"""What `verify --target` calls valid, the real runtime runs as we do."""

from collections import defaultdict

import numpy as np
import pytest

import circle_tools as ct
from tests.runtimes.altered_graphs import AlteredGraph
from tests.runtimes.verdicts import forking, judged
from tests.runtimes.witnesses.witness import built, reals
from tests.support import errors, shared


def test_altered_graphs(runtime, pytestconfig):
    first, last = map(int, pytestconfig.getoption("--graphs").split(":"))
    outcomes = defaultdict(list)
    with forking(runtime.name) as real:
        for seed in range(first, last):
            graph = AlteredGraph(seed, runtime.name)
            outcome, details = judged(real, graph.model, graph.inputs())
            outcomes[outcome].append((seed, graph.edits, details))
    print(runtime.name, {outcome: len(seeds) for outcome, seeds in outcomes.items()})
    assert outcomes["valid"] and outcomes["error"]
    assert not outcomes["false valid"]
    assert len(outcomes["false error"]) < 0.02 * len(outcomes["error"])


def test_flattening_with_a_stale_shape():
    model = ct.load(shared("corpus/faults/dynreshape_stored1.tflite"))
    [error] = errors(model, "tflm")
    assert "must have shape [1, 500, 32]" in error
    assert not errors(model, "litert")


def test_batch_that_is_changed_on_the_input_alone(kws):
    model = ct.load(kws / "model.tflite")
    [x] = model.main.inputs
    x.shape = (4, *x.shape[1:])
    assert "tflm goes by its declared shape" in errors(model, "tflm")[0]
    assert not errors(model, "litert")


def test_flex_operator_is_explained(runtime):
    [error] = errors(ct.load(shared("corpus/faults/flex.tflite")), runtime.name)
    assert "TensorFlow's Flex delegate" in error


def test_variable_that_nothing_writes_is_zero():
    model, _ = built("", lambda g: g.transpose(g.given(reals(2, 2)), [1, 0]))
    perm = model.main.operators[0].inputs[1]
    perm.buffer, perm.is_variable = None, True
    [error] = errors(model)
    assert "found [0, 0]" in error


@pytest.mark.parametrize(
    ("dtype", "shape", "target"), [("int32", (2,), None), ("float32", (1,), "tflm")]
)
def test_variable_is_read_as_it_is_assigned(dtype, shape, target):
    def make(g):
        handle = g.var_handle()
        g.assign_variable(handle, g.given(np.ones(2)))
        return g.read_variable(handle, dtype=dtype, output_shape=shape)

    [error] = errors(built("", make)[0], target)
    assert "the variable holds float32[2], not" in error
