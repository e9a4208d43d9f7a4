import numpy as np
import pytest

from circle_tools.numerics import convolution
from circle_tools.numerics.convolution import Convolution, Depthwise, Span, Transposed
from circle_tools.numerics.windows import Window
from tests.numerics.formulas import taps

SIZE, KERNEL, STRIDES, DILATIONS = (7, 6), (3, 2), (2, 1), (1, 2)
OUTPUT, BEFORE = (4, 6), (1, 1)
WINDOW = Window(SIZE, KERNEL, STRIDES, DILATIONS, "SAME")
TAPS = list(taps(SIZE, OUTPUT, KERNEL, STRIDES, DILATIONS, BEFORE))


@pytest.fixture(params=[(np.int8, -128, 4), (np.int8, -128, 400), (np.int16, 0, 4)], ids=str)
def case(request):
    """Large operands of one sign, so that all but the first case pass what float32 holds."""
    dtype, zero_point, depth = request.param
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)

    def draw(*shape, dtype=dtype):
        return rng.integers(np.iinfo(dtype).max * 3 // 4, np.iinfo(dtype).max, shape).astype(dtype)

    return Span(limits.min, limits.max, zero_point), depth, draw


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("patch_values", [2**22, 50])
def test_convolution(case, groups, patch_values, monkeypatch):
    monkeypatch.setattr(convolution, "_PATCH_VALUES", patch_values)
    span, depth, draw = case
    values, weights = draw(2, *SIZE, depth * groups), draw(4, *KERNEL, depth, dtype=np.int8)
    centred = (values.astype(np.int64) - span.zero_point).reshape(2, *SIZE, groups, depth)
    expected = np.zeros((2, *OUTPUT, 4), np.int64)
    for (row, column), tap, (i, j) in TAPS:
        for channel in range(4):
            group = channel * groups // 4
            expected[:, row, column, channel] += centred[:, i, j, group] @ weights[channel][tap]
    np.testing.assert_array_equal(Convolution(WINDOW, weights, span, groups)(values), expected)


def test_depthwise(case):
    span, depth, draw = case
    values, weights = draw(2, *SIZE, depth), draw(*KERNEL, depth * 2, dtype=np.int8)
    centred = values.astype(np.int64)[..., np.arange(depth * 2) // 2] - span.zero_point
    expected = np.zeros((2, *OUTPUT, depth * 2), np.int64)
    for (row, column), tap, (i, j) in TAPS:
        expected[:, row, column] += centred[:, i, j] * weights[tap]
    np.testing.assert_array_equal(Depthwise(WINDOW, weights, span)(values), expected)


def test_transposed(case):
    span, depth, draw = case
    values, weights = draw(2, *OUTPUT, depth), draw(3, *KERNEL, depth, dtype=np.int8)
    centred = values.astype(np.int64) - span.zero_point
    expected = np.zeros((2, *SIZE, 3), np.int64)
    for (row, column), (down, across), (i, j) in TAPS:
        expected[:, i, j] += centred[:, row, column] @ weights[:, down, across].T
    np.testing.assert_array_equal(Transposed(WINDOW, weights, span)(values), expected)
