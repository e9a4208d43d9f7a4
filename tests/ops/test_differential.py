"""Every type row of every operator, on cases from its sampler, against the real runtimes.

pytest tests/ops/test_differential.py --cases 200 -k "ADD:"
"""

import math
from functools import partial

import numpy as np
import pytest

import circle_tools as ct
from circle_tools import ops
from circle_tools.cases.random_models import draw_model
from circle_tools.cases.tolerance import disagreement
from circle_tools.ops.core.prepare import match_row
from circle_tools.runtimes import LITERT, TFLM
from circle_tools.suites.checking import confirmed_fault, fault
from tests.ops.draws import DecimalScales, SmallFloats, WholeDomain, draw_ties, draw_with
from tests.ops.excused import excused_fault, excuses
from tests.ops.stated_limits import is_stated_limit
from tests.support import errors, has_kernels

# A kernel that is far from the ideal result says so, and must still equal its runtime.
pytestmark = pytest.mark.filterwarnings("ignore:.*--profile ideal")

SAMPLED = [definition for definition in ops.provided() if definition.sample]
ROWS = [(definition, row) for definition in SAMPLED for row in definition.rows]
# How many seeds may be tried for each case that the runtime is expected to get right.
TRIES = 25
QUANTIZED = "q8", "qu8", "q16"
POINTWISE = """ABS ADD DEQUANTIZE DIV ELU EQUAL EXP GELU GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU
    LESS LESS_EQUAL LOG LOGISTIC MAXIMUM MINIMUM MUL NEG NOT_EQUAL PRELU QUANTIZE RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 RSQRT SQRT SQUARED_DIFFERENCE SUB TANH"""
SOLVED = "ADD", "SUB", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"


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


def on_rows(keep=lambda definition, row: True):
    """Run a test for each runtime on those of its rows that `keep` accepts."""
    chosen = rows(
        lambda runtime, definition, row: (
            runtime.has_kernel(definition, row) and keep(definition, row)
        )
    )
    return pytest.mark.parametrize(("name", "definition", "row"), chosen)


def takes(definition, row, *kinds):
    position = definition.names.index("x") if "x" in definition.names else 0
    return any(kind.name in kinds for kind in row.inputs.at(position))


def is_solvable(definition, row):
    """The row with a second output has shuffled weights, for which no tie is solved."""
    return (
        definition.code in SOLVED and takes(definition, row, *QUANTIZED) and len(row.outputs) == 1
    )


@pytest.fixture
def hold(name, definition, row, request):
    """`hold(draw, share)` compares `share` times `--cases` cases, which `draw` makes from seeds.

    A case that a caveat excuses is held to what else there is, and another is drawn for it.
    """
    runtime, cases = request.getfixturevalue(name), request.config.getoption("--cases")

    def hold(draw, share=1, judge=disagreement):
        wanted, compared, findings = math.ceil(share * cases), 0, []
        for seed in range(TRIES * wanted):
            if (sample := draw(seed)) is None:
                continue
            if findings := excuses(sample.model, name):
                found = excused_fault(name, sample, findings, request.getfixturevalue)
            else:
                found, compared = confirmed_fault(runtime, sample, name, judge), compared + 1
                found = "" if found and is_stated_limit(runtime, sample) else found
            assert not found, f"{found}\n{describe(sample, seed)}"
            if compared == wanted:
                return
        pytest.fail(f"only {compared} of {wanted} cases could be compared: {findings}")

    return hold


@on_rows()
def test_row_equals_the_runtime(definition, row, hold):
    hold(partial(draw_model, definition, row))


@on_rows(
    lambda definition, row: (
        definition.code in POINTWISE.split() and takes(definition, row, "q8", "qu8")
    )
)
def test_whole_8_bit_domain_equals_the_runtime(definition, row, hold):
    # A table of 256 values is cheap, and has fewer chances to meet a rare rounding than pairs.
    hold(partial(draw_with, WholeDomain, definition, row), 4 if len(definition.names) == 1 else 1)


@on_rows(is_solvable)
def test_ties_equal_the_runtime(name, definition, row, hold):
    hold(partial(draw_ties, definition, row, profile=name))


@on_rows(lambda definition, row: definition.quantization != "same" and "q" in str(row))
def test_decimal_scales_equal_the_runtime(definition, row, hold):
    hold(partial(draw_with, DecimalScales, definition, row), 0.25)


@on_rows(
    lambda definition, row: definition.quantization != "same" and takes(definition, row, "f32")
)
def test_small_floats_equal_the_runtime(definition, row, hold):
    hold(partial(draw_with, SmallFloats, definition, row), 0.25, magnified_disagreement)


def magnified_disagreement(ours, theirs):
    """The usual tolerance has a floor, under which any two small results would agree."""
    if ours.dtype == theirs.dtype == np.float32:
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        if 0 < largest < 1:
            ours, theirs = np.asarray(ours / largest), np.asarray(theirs / largest)
    return disagreement(ours, theirs)


@pytest.mark.parametrize(("code", "count"), [("ELU", 256), ("ADD", 256**2), ("LESS", 256**2)])
def test_whole_domain_is_whole(code, count):
    definition = ops.named(code)
    row = next(row for row in definition.rows if takes(definition, row, "q8"))
    for seed in range(8):
        model, inputs, *_ = draw_with(WholeDomain, definition, row, seed)
        constants = [tensor.data for tensor in model.main.tensors if tensor.is_constant]
        operands = [values.ravel().tolist() for values in np.broadcast_arrays(*inputs, *constants)]
        assert len(set(zip(*operands, strict=True))) == count


@pytest.mark.parametrize(
    ("name", "definition", "row"),
    rows(
        lambda runtime, definition, row: (
            not runtime.has_kernel(definition, row) and runtime.rows(definition)
        )
    ),
)
def test_runtime_lacks_the_row_that_we_say_it_lacks(name, definition, row, request):
    runtime = request.getfixturevalue(name)
    assert any(fault(runtime, draw_model(definition, row, seed), name) for seed in range(6))


@pytest.mark.parametrize(("definition", "row"), [pytest.param(*it, id=label(*it)) for it in ROWS])
def test_samples_are_valid_and_survive_saving_and_stacking(definition, row):
    for seed in range(4):
        model, inputs, *_ = sample = draw_model(definition, row, seed)
        assert not errors(model), describe(sample, seed)
        operators = [it for it in model.operators() if it.name == definition.code]
        assert row in [match_row(definition, it) for it in operators], describe(sample, seed)
        assert ct.load(ct.to_bytes(model)) == model

        samples = [inputs, [*map(_varied, inputs[:1]), *inputs[1:]], inputs]
        copies = [[it.copy() for it in values] for values in samples]
        profile = ("tflm", "litert", "onert-micro")[seed % 3]
        one_by_one = ct.Executor(model, profile)
        expected = [one_by_one.run(values) for values in samples]
        together = ct.Executor(model, profile).run_many(samples, reset=False)
        np.testing.assert_equal(_raw(together), _raw(expected))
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
    [it for it in SAMPLED if not it.is_custom and LITERT.rows(it)],
    ids=lambda definition: f"{definition.code}:",
)
def test_litert_takes_versions_up_to_the_newest(definition, litert):
    row = LITERT.rows(definition)[0]
    model = draw_model(definition, row, 0).model
    for version in definition.newest_version, definition.newest_version + 1:
        for operator in model.operators():
            operator.version = version if operator.code == definition.code else operator.version
        assert has_kernels(litert, model) == (version == definition.newest_version), version


def test_every_row_is_checked_against_something():
    for definition in ops.provided():
        is_compared = definition.sample and all(
            LITERT.has_kernel(definition, row) or TFLM.has_kernel(definition, row)
            for row in definition.rows
        )
        assert is_compared or definition.checked_against, definition.code
