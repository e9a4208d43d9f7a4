"""The profile `luci` equals a build of luci-interpreter in each of its quantized kernels."""

import numpy as np
import pytest

import circle_tools as ct
from circle_tools import ops
from circle_tools.ops.core.prepare import match_row
from circle_tools.runtimes.luci import LUCI
from tests.runtimes.witnesses import claims
from tests.runtimes.witnesses.luci_choices import uint8_product
from tests.runtimes.witnesses.luci_uses import USES
from tests.runtimes.witnesses.witness import built


@pytest.mark.parametrize(("code", "make"), USES.values(), ids=USES)
def test_kernel_equals_the_runtime(code, make, real):
    model, inputs = built(code, make)
    assert not claims.findings(model, "luci")
    np.testing.assert_equal(ct.Executor(model, "luci").run(inputs), real("luci", model, inputs))


def test_every_quantized_row_has_a_use():
    models = [(code, built(code, make)[0]) for code, make in USES.values()]
    used = {(code, match_row(ops.named(code), it.main.operators[-1])) for code, it in models}
    rows = {(code, row) for code in LUCI.kernels for row in LUCI.rows(ops.named(code))}
    assert {(code, row) for code, row in rows if row.is_scaled} <= used


@pytest.mark.parametrize("code", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_the_witness_tells_one_uint8_scale_from_two_equal_ones(code, real):
    [one], [two] = (real("luci", *built(code, uint8_product, count)) for count in (1, 2))
    assert (one != two).any()


def test_cast_needs_no_options(real):
    model, inputs = built("CAST", lambda g: g.op(g.given([1.5, -2]), dtype="int32"))
    model.main.operators[0].options = None
    assert not claims.findings(model, "luci")
    np.testing.assert_equal(real("luci", model, inputs), [[1, -2]])
