"""SVG drawings: a subgraph from top to bottom, and a histogram."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from circle_tools.graph import Subgraph, Tensor
from circle_tools.reports.html.markup import Markup, tag

_BOX_WIDTH, _BOX_HEIGHT, _COLUMN, _ROW, _MARGIN = 180, 36, 196, 54, 44
_LONGEST_LABEL = 24


class _Box(NamedTuple):
    row: int
    column: int

    @property
    def centre(self) -> int:
        return self.column * _COLUMN + _BOX_WIDTH // 2 + 2

    @property
    def top(self) -> int:
        return self.row * _ROW + 2


def anchor(number: int, index: int) -> str:
    return f"op-{number}-{index}"


def graph_drawing(graph: Subgraph, number: int, classes: Mapping[int, str]) -> Markup:
    """Each operator is one row below its lowest source, in that one's column if it is free."""
    sources: dict[Tensor | None, _Box] = {}
    taken: defaultdict[int, set[int]] = defaultdict(set)
    edges: list[Markup] = []
    boxes = []

    def place(inputs: list[Tensor | None], outputs: list[Tensor]) -> _Box:
        parents = list(dict.fromkeys(sources[it] for it in inputs if it in sources))
        row = max((parent.row + 1 for parent in parents), default=0)
        column = min((parent.column for parent in parents), default=0)
        column = len(taken[row]) if column in taken[row] else column
        while column in taken[row]:
            column += 1
        taken[row].add(column)
        box = _Box(row, column)
        edges.extend(_edge(parent, box) for parent in parents)
        sources.update(dict.fromkeys(outputs, box))
        return box

    for tensor in graph.inputs:
        boxes.append(tag("g", _box(place([], [tensor]), tensor.name, [tensor], 16), class_="end"))
    for index, operator in enumerate(graph.operators):
        box = _box(
            place(operator.inputs, operator.outputs),
            f"{index} {operator.name}",
            operator.outputs,
            4,
        )
        boxes.append(tag("a", box, href=f"#{anchor(number, index)}", class_=classes.get(index, "")))
    for tensor in graph.outputs:
        boxes.append(tag("g", _box(place([tensor], []), tensor.name, [tensor], 16), class_="end"))
    columns = max((max(it) + 1 for it in taken.values()), default=0)
    return tag("svg", edges, boxes, width=columns * _COLUMN + _MARGIN, height=len(taken) * _ROW)


def _box(box: _Box, label: str, tensors: list[Tensor], radius: int) -> list[Markup]:
    shape = f"{tensors[0].type}{list(tensors[0].shape)}" if tensors else ""
    short = (
        label
        if len(label) <= _LONGEST_LABEL
        else f"{label[: _LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
    )
    left = box.centre - _BOX_WIDTH // 2
    return [
        tag("title", label),
        tag("rect", x=left, y=box.top, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=radius),
        tag("text", short, x=box.centre, y=box.top + 15),
        tag("text", shape, x=box.centre, y=box.top + 29, class_="faint"),
    ]


def _edge(source: _Box, target: _Box) -> Markup:
    x0, y0, x1, y1 = source.centre, source.top + _BOX_HEIGHT, target.centre, target.top
    if target.row == source.row + 1:
        return tag("path", d=f"M{x0} {y0}C{x0} {y1} {x1} {y0} {x1} {y1}")
    # A longer edge runs down the gap beside its source's column, clear of the boxes between.
    gap, bend = x0 + _COLUMN // 2, (_ROW - _BOX_HEIGHT) // 2
    return tag(
        "path",
        d=f"M{x0} {y0}Q{x0} {y0 + bend} {gap} {y0 + bend}V{y1 - bend}Q{x1} {y1 - bend} {x1} {y1}",
    )


def histogram(counts: Mapping[str, int]) -> Markup:
    """Heights are logarithmic, so that one wrong value among a million still shows."""
    width, height = 30 if len(counts) > 12 else 44, 80
    tallest = math.log1p(max(counts.values(), default=0)) or 1
    bars = []
    for at, (label, count) in enumerate(counts.items()):
        x, rise = at * width + 8, round(height * math.log1p(count) / tallest)
        top = height + 14 - rise
        bars.append(tag("text", label, x=x + width // 2, y=height + 28, class_="faint"))
        if count:
            bars.append(tag("rect", x=x + 2, y=top, width=width - 4, height=rise, class_="bin"))
            bars.append(
                tag(
                    "text",
                    f"{count:.2g}" if count > 99_999 else count,
                    x=x + width // 2,
                    y=top - 3,
                    class_="faint",
                )
            )
    size = len(counts) * width + 16
    return tag(
        "svg",
        bars,
        viewBox=f"0 0 {size} {height + 32}",
        style=f"max-width:{size}px",
        class_="histogram",
    )
