import numpy as np
import pytest

from circle_tools.numerics import gemm


def assert_exact(inputs, weights, span):
    product = gemm.ExactProduct(weights, span)
    np.testing.assert_array_equal(product(inputs.astype(product.dtype)), inputs @ weights)
    return product


def large(high, *shape):
    return np.random.default_rng(high).integers(high - high // 8, high + 1, shape)


def test_reach_is_the_largest_sum():
    weights = np.array([[3, -1], [-2, -4]])
    assert gemm.reach(weights, (-10, 5)).tolist() == [3 * 10 + 2 * 5, 5 * 10]


def test_short_sums_stay_in_float32():
    product = assert_exact(large(255, 9, 514), large(127, 514, 7), (0, 255))
    assert (product.dtype, product.piece) == (np.float32, 0)


@pytest.mark.parametrize(
    ("largest", "largest_weight", "depth", "dtype"),
    [(255, 127, 1500, np.float32), (32767, 127, 300, np.float64), (2**30, 2**24, 50, np.int64)],
)
def test_sums_that_float32_would_round_are_exact(largest, largest_weight, depth, dtype):
    inputs, weights = large(largest, 9, depth), large(largest_weight, depth, 7)
    assert (inputs.astype(np.float32) @ weights.astype(np.float32) != inputs @ weights).any()
    assert assert_exact(inputs, weights, (0, largest)).dtype == dtype


def test_a_blas_of_low_precision_is_not_given_float32(monkeypatch):
    monkeypatch.setattr(gemm, "float32_is_exact", lambda: False)
    assert assert_exact(large(255, 2, 8), large(127, 8, 3), (0, 255)).dtype == np.float64
