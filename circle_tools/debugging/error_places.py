"""Where in a tensor the wrong values lie, in words. That often names the bug."""

import math

import numpy as np

from circle_tools.numerics import Array
from circle_tools.support.text import listed

_IMAGE_AXES = "batch", "row", "column", "channel"
_CHANCE = 0.001
"""A pattern is told only if errors that fall anywhere would make one like it less often."""
_MOST_LISTED = 6
_WIDEST_BORDER = 3


def where(wrong: Array, count: int, seen: int | None = None) -> str | None:
    """Such as "in the last column". `wrong` marks the places of `count` errors in all samples.

    If only the first `seen` values were compared, an axis that those do not span tells nothing.
    """
    places, seen = {}, wrong.size if seen is None else seen
    for axis, size in enumerate(wrong.shape):
        if math.prod(wrong.shape[axis:]) > seen:
            continue
        others = tuple(other for other in range(wrong.ndim) if other != axis)
        indices = np.flatnonzero(wrong.any(others)).tolist()
        # The indices were chosen after the fact, from this many sets of their size.
        sets = math.lgamma(size + 1) - math.lgamma(len(indices) + 1)
        sets -= math.lgamma(size - len(indices) + 1)
        if indices and sets + count * math.log(len(indices) / size) < math.log(_CHANCE):
            places[axis] = _described(indices, size, _axis_name(axis, wrong.ndim))
    phrases = [f"in {place}" for place in places.values() if place]
    if wrong.ndim == 4 and seen == wrong.size and not (places.get(1) or places.get(2)):
        phrases = [*filter(None, [_border(np.asarray(wrong.any((0, 3))), count)]), *phrases]
    return listed(phrases, "and") if phrases else None


def _axis_name(axis: int, rank: int) -> str:
    if rank == len(_IMAGE_AXES):
        return _IMAGE_AXES[axis]
    return "channel" if axis == rank - 1 else "row" if axis == rank - 2 else f"axis {axis} slice"


def _described(indices: list[int], size: int, name: str) -> str | None:
    first, last, count = indices[0], indices[-1], len(indices)
    plural = f"{name}es" if name == "batch" else f"{name}s"
    if last - first + 1 == count:
        if first == 0 or last == size - 1:
            return (
                f"the {'last' if first else 'first'} {f'{count} {plural}' if count > 1 else name}"
            )
        return f"{plural} {first} to {last}" if count > 1 else f"{name} {first}"
    if count <= _MOST_LISTED:
        return f"{plural} {listed(indices, 'and')}"
    if indices == list(range(first, last + 1, indices[1] - first)):
        return f"{plural} {first}, {indices[1]} and so on to {last}"
    return None


def _border(wrong: Array, count: int) -> str | None:
    """`wrong` has rows and columns."""
    for width in range(1, _WIDEST_BORDER + 1):
        inside = wrong[width:-width, width:-width]
        if inside.size and not inside.any() and (1 - inside.size / wrong.size) ** count < _CHANCE:
            if width == 1 and not wrong[:-1, :-1].any():
                return "in the last row and the last column"
            return "on the border" + f", {width} values deep" * (width > 1)
    return None
