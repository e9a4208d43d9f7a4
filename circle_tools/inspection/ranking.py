"""The classes that a classifier scores highest, by name where there are labels."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from circle_tools.errors import CircleToolsError, CircleToolsWarning, InputError, located
from circle_tools.graph import Model
from circle_tools.inspection.packed_files import packed_files
from circle_tools.numerics import Array, Shape
from circle_tools.support import files
from circle_tools.support.text import listed
from circle_tools.tensor_files import labels

_LABEL_FILE = re.compile("label|class|categor", re.IGNORECASE)


class Ranked(NamedTuple):
    number: int
    label: str | None
    score: float


def class_count(shape: Shape) -> int:
    """The classes lie along the last axis that has more than one element."""
    return next((size for size in reversed(shape) if size != 1), 1)


def ranked(scores: Array, count: int, names: Sequence[str] | None) -> Iterator[list[Ranked]]:
    """The best `count` of each row. Ties go to the lower index, as in ARG_MAX, and NaN is last."""
    for row in scores.reshape(-1, class_count(scores.shape)):
        best = np.argsort(-row.astype(np.float64), kind="stable")[:count].tolist()
        yield [Ranked(at, (names and names[at]) or None, row[at].item()) for at in best]


def read_labels(path: str, model: Model | None, counts: Sequence[int]) -> list[str]:
    """From a file or, if there is none of that name, from the one that the model packs."""
    packed = {it.name: it.text for it in packed_files(model)} if model else {}
    text = None if os.path.exists(path) else packed.get(path)
    data = files.read(path) if text is None else text.encode()
    with located(path):
        return labels.parse(data, set(counts))


def packed_labels(model: Model, counts: Sequence[int]) -> list[str] | None:
    """The first packed file of labels that fits an output. Later ones are usually translations."""
    fitting, faults = {}, []
    for file in packed_files(model):
        if file.text and _LABEL_FILE.search(file.name):
            try:
                fitting[file.name] = labels.parse(file.text.encode(), set(counts))
            except CircleToolsError as error:
                faults.append(f"{file.name}: {error}")
    first = next(iter(fitting.values()), None)
    if first and len(fitting) > 1 and counts.count(len(first)) > 1:
        raise InputError(
            f"the model packs {listed(fitting, 'and')} for several outputs; name one with --labels"
        )
    if faults and not first:
        message = f"the packed labels are not used: {faults[0]}"
        warnings.warn(message, CircleToolsWarning, stacklevel=2)
    return first
