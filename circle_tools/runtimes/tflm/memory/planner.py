"""TFLM's greedy planner, which lets buffers share room when they do not live at once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from circle_tools.format.memory_plan import NOT_PLANNED

ALIGNMENT = 16


class Buffer(NamedTuple):
    """A tensor or a scratch buffer, with the first and the last step at which it lives."""

    size: int
    first: int
    last: int
    offset: int = NOT_PLANNED
    """Its place in an offline plan."""


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def planned_bytes(buffers: Sequence[Buffer]) -> int:
    """The room that the planner's layout takes.

    Buffers with an offset go there. Then each of the others, the largest first and among equals
    the latest, takes the lowest gap between the placed buffers that live at the same time.
    """
    fixed = [buffer for buffer in buffers if buffer.offset != NOT_PLANNED]
    free = [buffer for buffer in reversed(buffers) if buffer.offset == NOT_PLANNED]
    order = fixed + sorted(free, key=lambda buffer: -buffer.size)
    sizes, firsts, lasts, starts = np.array(order, np.int64).reshape(-1, 4).T.copy()
    for index in range(len(fixed), len(order)):
        [others] = np.nonzero((firsts[:index] <= lasts[index]) & (lasts[:index] >= firsts[index]))
        others = others[np.argsort(starts[others])]
        gaps = np.maximum.accumulate(np.append(0, starts[others] + sizes[others]))
        fits = np.append(starts[others] - gaps[:-1] >= sizes[index], True)
        starts[index] = gaps[fits.argmax()]
    return int((starts + sizes).max(initial=0))


def live_bytes(buffers: Sequence[Buffer], steps: int) -> list[int]:
    """The bytes that live at each step."""
    changes = [0] * (steps + 1)
    for buffer in buffers:
        changes[max(buffer.first, 0)] += buffer.size
        changes[max(buffer.last + 1, buffer.first, 0)] -= buffer.size
    return list(accumulate(changes[:-1]))
