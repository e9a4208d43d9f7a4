"""Every type row of every operator, on cases from its sampler, against the real runtimes.

pytest tests/ops/test_differential.py --cases 200 -k "ADD:"
"""

from itertools import islice

import numpy as np
import pytest

import circle_tools as ct
from circle_tools import ops
from circle_tools.analysis.runtimes import RuntimeRefusal
from circle_tools.cases.samples import draw_sample
from circle_tools.numerics.profiles import LITERT, TFLM, Runtime
from circle_tools.ops.core.prepare import match_row
from tests.support import differences, errors

SAMPLED = [definition for definition in ops.provided() if definition.sample]
ROWS = [(definition, row) for definition in SAMPLED for row in definition.rows]
# How many seeds may be tried for each case that the runtime is expected to get right.
TRIES = 25


def label(definition, row):
    return f"{definition.code}:{str(row).replace(' ', '').replace('->', ':')}"


def rows(keep):
    return [
        pytest.param(str(runtime), definition, row, id=f"{label(definition, row)}-{runtime}")
        for definition, row in ROWS
        for runtime in (LITERT, TFLM)
        if keep(runtime, definition, row)
    ]


def describe(sample, seed):
    lines = [f"seed {seed}"]
    for operator in sample.model.operators():
        lines.append(f"{operator.name} v{operator.version} {operator.options or ''}")
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            values = tensor.data.tolist() if tensor.is_constant and tensor.size <= 12 else ""
            lines.append(f"  {tensor} {tensor.quantization or ''} {values}")
    return "\n".join(lines)


def compare(runtime, sample):
    """What differs between us and the runtime."""
    samples = [sample.inputs] * sample.runs
    ours = ct.Executor(sample.model, runtime.name).run_many(samples)
    try:
        theirs = runtime.run(sample.model, samples)
    except RuntimeRefusal as refusal:
        return [str(refusal)]
    return [text for pair in zip(theirs, ours, strict=True) for text in differences(*pair)]


@pytest.mark.parametrize(
    ("name", "definition", "row"), rows(lambda runtime, _, row: runtime in row.runtimes)
)
def test_row_equals_the_runtime(name, definition, row, request):
    runtime, count = request.getfixturevalue(name), request.config.getoption("--cases")
    drawn = ((seed, draw_sample(definition, row, seed)) for seed in range(TRIES * count))
    # A case that a caveat of the definition covers is not counted; another is drawn for it.
    cases = list(islice(((seed, it) for seed, it in drawn if not ct.verify(it.model, name)), count))
    assert len(cases) == count, ct.verify(draw_sample(definition, row, 0).model, name)
    for seed, sample in cases:
        if compare(runtime, sample):
            runtime.stop()  # An earlier model may have damaged the runtime's memory.
            found = compare(runtime, sample)
            assert not found, f"{found}\n{describe(sample, seed)}"


@pytest.mark.parametrize(
    ("name", "definition", "row"),
    rows(
        lambda runtime, definition, row: (
            runtime not in row.runtimes
            and any(runtime in other for other in definition.types.values())
        )
    ),
)
def test_runtime_lacks_the_row_that_we_say_it_lacks(name, definition, row, request):
    runtime = request.getfixturevalue(name)
    assert any(compare(runtime, draw_sample(definition, row, seed)) for seed in range(6))


@pytest.mark.parametrize(("definition", "row"), [pytest.param(*it, id=label(*it)) for it in ROWS])
def test_samples_are_valid_and_survive_saving_and_stacking(definition, row):
    for seed in range(4):
        model, inputs, *_ = sample = draw_sample(definition, row, seed)
        assert not errors(model), describe(sample, seed)
        operators = [it for it in model.operators() if it.name == definition.code]
        assert row in [match_row(definition, it) for it in operators], describe(sample, seed)
        assert ct.load(ct.to_bytes(model)) == model

        samples = [inputs, [*map(_varied, inputs[:1]), *inputs[1:]], inputs]
        copies = [[it.copy() for it in values] for values in samples]
        profile = str([*Runtime][seed % 3])
        one_by_one = ct.Executor(model, profile)
        expected = [one_by_one.run(values) for values in samples]
        np.testing.assert_equal(_raw(ct.Executor(model, profile).run_many(samples)), _raw(expected))
        np.testing.assert_equal(_raw(samples), _raw(copies))


def _varied(values):
    """Other valid values. Wide integers are left alone, since they are often shapes or indices."""
    is_data = values.dtype.kind == "f" or values.dtype.itemsize < 4
    return np.flip(values).copy() if is_data and values.ndim else values


def _raw(lists):
    return [
        [(it.shape, it.tolist() if it.dtype == object else it.tobytes()) for it in values]
        for values in lists
    ]


@pytest.mark.parametrize(
    "definition",
    [it for it in SAMPLED if not it.is_custom and any(LITERT in row.runtimes for row in it.rows)],
    ids=lambda definition: f"{definition.code}:",
)
def test_litert_takes_versions_up_to_the_newest(definition, litert):
    row = next(row for row in definition.rows if LITERT in row.runtimes)
    model = draw_sample(definition, row, 0).model
    for version in definition.newest_version, definition.newest_version + 1:
        for operator in model.operators():
            operator.version = version if operator.code == definition.code else operator.version
        assert litert.has_kernels(model) == (version == definition.newest_version), version


def test_every_row_is_checked_against_something():
    for definition in ops.provided():
        is_compared = definition.sample and all(
            it.runtimes & (LITERT | TFLM) for it in definition.rows
        )
        assert is_compared or definition.checked_against, definition.code
