"""When two results count as the same: integers exactly, floats within rounding noise."""

import numpy as np

from circle_tools.cases.tolerance import EXACT, Tolerance
from circle_tools.numerics import Array

# Runtimes sum floats in another order than BLAS, and use other approximations of exp and the like.
_FLOAT_TOLERANCE = {"float16": 2e-3, "bfloat16": 1.6e-2}
_WIDE_FLOAT_TOLERANCE = 1e-5


def rounding_noise(expected: Array) -> Tolerance:
    """Integers are exact. A float may be off by t * (|expected| + r), where t goes by the type and
    r is the root mean square of the expected values or 1, whichever is larger.
    """
    if expected.dtype.kind not in "fcV":
        return EXACT
    tolerance = _FLOAT_TOLERANCE.get(expected.dtype.name, _WIDE_FLOAT_TOLERANCE)
    with np.errstate(all="ignore"):
        sizes = np.abs(_widened(expected))
        finite = sizes[np.isfinite(sizes)]
        typical = max(float(np.sqrt(np.mean(finite**2))), 1) if finite.size else 1
    return Tolerance(tolerance * typical, tolerance)


def differing(expected: Array, actual: Array) -> Array:
    """Marks each element that differs by more than rounding noise, of two arrays of one shape."""
    noise = rounding_noise(expected)
    if noise is EXACT:
        return np.asarray(expected != actual)
    with np.errstate(all="ignore"):
        found, wanted = _widened(actual), _widened(expected)
        return np.asarray(~np.isclose(found, wanted, noise.relative, float(noise.absolute), True))


def _widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def disagreement(expected: Array, actual: Array) -> str:
    """How `actual` departs from `expected`, or "" if they agree."""
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        wanted, found = (f"{it.dtype}{list(it.shape)}" for it in (expected, actual))
        return f"expected {wanted}, found {found}"
    wrong = differing(expected, actual)
    if not wrong.any():
        return ""
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{wrong.sum()} of {wrong.size} values differ; at {list(map(int, first))} "
        f"expected {expected[first]!s}, found {actual[first]!s}"
    )
