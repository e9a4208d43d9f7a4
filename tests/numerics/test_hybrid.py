import numpy as np
import pytest

from circle_tools.numerics.hybrid import quantize_rows


def test_symmetric_rows_have_their_own_scales_and_round_ties_away():
    rows = np.array([[127, 0.5, -2.5], [-254, 1, 3]], np.float32)
    steps, scales = quantize_rows(rows, asymmetric=False)
    assert (steps.tolist(), scales.tolist()) == ([[127, 1, -3], [-127, 1, 2]], [[1], [2]])


def test_asymmetric_rows_round_before_the_zero_point_is_added():
    steps, scales = quantize_rows(np.array([[255, 0.5, 2.5]], np.float32), asymmetric=True)
    assert (steps.tolist(), scales.tolist()) == ([[255, 1, 3]], [[1]])


@pytest.mark.parametrize("asymmetric", [False, True])
def test_a_row_of_zeros_stays_zero(asymmetric):
    steps, scales = quantize_rows(np.zeros((1, 2), np.float32), asymmetric=asymmetric)
    assert (steps.tolist(), scales.tolist()) == ([[0, 0]], [[1]])
