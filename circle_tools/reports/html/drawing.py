"""A subgraph as an SVG drawing, from top to bottom."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from circle_tools.graph import Tensor
from circle_tools.reports.html.markup import Markup, tag
from circle_tools.reports.html.wiring import Wiring
from circle_tools.reports.terminal import output_text

_BOX_WIDTH, _BOX_HEIGHT, _COLUMN, _ROW, _MARGIN = 190, 38, 206, 54, 4
_LONGEST_LABEL = 24


@dataclass(eq=False)
class _Box:
    label: str
    shape: str
    parents: list["_Box"]
    operator: int | None
    """None for an input or an output of the subgraph."""
    follows_input: bool
    row: int
    column: int = 0

    @property
    def centre(self) -> int:
        return self.column * _COLUMN + _BOX_WIDTH // 2 + _MARGIN

    @property
    def top(self) -> int:
        return self.row * _ROW + _MARGIN


def graph_drawing(wiring: Wiring, classes: Mapping[int, str]) -> Markup:
    boxes = _boxes(wiring)
    _lower_side_branches(boxes)
    _choose_columns(boxes)
    shapes = [_edge(parent, box) for box in boxes for parent in box.parents]
    for box in boxes:
        if box.operator is None:
            shapes.append(tag("g", _outline(box, 16), class_="end"))
        else:
            target, kind = f"#{wiring.anchor(box.operator)}", classes.get(box.operator, "")
            shapes.append(tag("a", _outline(box, 4), href=target, class_=kind))
    width = max((box.column + 1 for box in boxes), default=0) * _COLUMN + _MARGIN
    return tag("svg", shapes, width=width, height=max((it.top + _ROW for it in boxes), default=0))


def _boxes(wiring: Wiring) -> list[_Box]:
    """Each is one row below its lowest source."""
    sources: dict[Tensor | None, _Box] = {}

    def box(
        label: str, inputs: Sequence[Tensor | None], made: list[Tensor], at: int | None
    ) -> _Box:
        parents = list(dict.fromkeys(sources[it] for it in inputs if it in sources))
        row = max((parent.row + 1 for parent in parents), default=0)
        follows_input = at is None or any(parent.follows_input for parent in parents)
        new = _Box(label, output_text(made), parents, at, follows_input, row)
        sources.update(dict.fromkeys(made, new))
        return new

    return [
        *(box(it.name, [], [it], None) for it in wiring.graph.inputs),
        *(box(wiring.label(at), it.inputs, it.outputs, at) for at, it in wiring.drawn.items()),
        *(box(it.name, [it], [it], None) for it in wiring.graph.outputs),
    ]


def _lower_side_branches(boxes: list[_Box]) -> None:
    """What needs no input, such as a variable, goes just above its first use, not to the top."""
    lowest: dict[_Box, int] = {}
    for box in reversed(boxes):
        if not box.follows_input:
            box.row = lowest.get(box, box.row)
        for parent in box.parents:
            lowest[parent] = min(lowest.get(parent, box.row), box.row - 1)


def _choose_columns(boxes: list[_Box]) -> None:
    """Each goes in its leftmost source's column if that is free. Side branches choose last."""
    taken: defaultdict[int, set[int]] = defaultdict(set)
    for box in sorted(boxes, key=lambda it: not it.follows_input):
        row = taken[box.row]
        parents = (it for it in box.parents if it.follows_input == box.follows_input)
        column = min((parent.column for parent in parents), default=0)
        box.column = len(row) if column in row else column
        while box.column in row:
            box.column += 1
        row.add(box.column)


def _outline(box: _Box, radius: int) -> list[Markup]:
    left = box.centre - _BOX_WIDTH // 2
    return [
        tag("title", box.label),
        tag("rect", x=left, y=box.top, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=radius),
        tag("text", _shortened(box.label), x=box.centre, y=box.top + 16),
        tag("text", _shortened(box.shape), x=box.centre, y=box.top + 31, class_="faint"),
    ]


def _shortened(text: str) -> str:
    is_short = len(text) <= _LONGEST_LABEL
    return text if is_short else f"{text[: _LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"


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
