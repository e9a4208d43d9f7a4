"""A comparison's page: each layer's errors, on the graph and as histograms."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from circle_tools.graph import Model
from circle_tools.reports import comparison as wording
from circle_tools.reports.html import details
from circle_tools.reports.html.drawing import graph_drawing
from circle_tools.reports.html.markup import Markup, figure_cell, page, pane, sorting_heads, tag
from circle_tools.reports.html.wiring import Wiring

if TYPE_CHECKING:
    from circle_tools.debugging.comparison import Comparison, LayerComparison
    from circle_tools.debugging.error_statistics import ErrorStatistics

_LEGEND = {
    "differs": "has an error of its own",
    "inherits": "only inherits an error",
    "equal": "equal",
    "unjudged": "differs, but its inputs are not known",
    "uncompared": "not compared",
}


def comparison_page(model: Model, comparison: "Comparison") -> str:
    layers = {layer.operator: layer for layer in comparison.layers}
    every = range(len(model.main.operators))
    classes = {index: _class(layers.get(index)) for index in every}
    differing = {index for index in every if classes[index] == "differs"}
    wiring = Wiring(model, 0, kept=differing, is_alone=True)
    opened = (comparison.first_difference or comparison.layers[0]).operator
    listed = sorted(wiring.drawn.keys() | layers.keys())
    rows = [_row(wiring, index, layers.get(index), classes[index]) for index in listed]
    sections = [
        details.operator_section(wiring, index, _errors(layers.get(index)), index == opened)
        for index in sorted(every, key=lambda index: index == opened)
    ]
    panes = [
        pane("layers", "Layers", tag("table", _head(), tag("tbody", rows))),
        pane("graph", "Graph", graph_drawing(wiring, classes)),
        pane("details", "Details", sections),
    ]
    verdict, *notes = wording.conclusions(comparison)
    shown = set(classes.values())
    legend = [tag("li", text, class_=kind) for kind, text in _LEGEND.items() if kind in shown]
    summary = [
        tag("p", tag("a", tag("strong", verdict), href=f"#{wiring.anchor(opened)}")),
        tag("p", " ".join(notes), class_="notes"),
        tag("ul", legend, class_="legend", aria_label="Legend"),
    ]
    return page(f"{model.origin.path or 'Model'}: {wording.title(comparison)}", summary, panes)


def _class(layer: "LayerComparison | None") -> str:
    if layer is None or not (layer.own or layer.accumulated):
        return "uncompared"
    if layer.own and layer.own.count:
        return "differs"
    if layer.accumulated and layer.accumulated.count:
        return "inherits" if layer.own else "unjudged"
    return "equal"


def _head() -> Markup:
    groups = [tag("th", it, colspan=3, class_="group") for it in ("Own error", "Accumulated")]
    columns = sorting_heads("Operator", [*wording.COLUMNS, *wording.COLUMNS])
    return tag("thead", tag("tr", tag("th"), groups), tag("tr", columns))


def _row(wiring: Wiring, index: int, layer: "LayerComparison | None", kind: str) -> Markup:
    if layer:
        cells = [*_cells(layer.own), *_cells(layer.accumulated)]
    else:
        cells = [tag("td", _LEGEND[kind], colspan=2 * len(wording.COLUMNS))]
    return tag("tr", tag("td", wiring.link(index), data_key=index), cells, class_=kind)


def _cells(error: "ErrorStatistics | None") -> list[Markup]:
    """Each key grows with the error, so that the first sorting puts the worst on top."""
    keys: tuple[float | None, ...] = None, None, None
    if error:
        keys = error.count, error.largest, None if error.sqnr_db is None else -error.sqnr_db
    return [figure_cell(*pair) for pair in zip(wording.cells(error), keys, strict=True)]


def _errors(layer: "LayerComparison | None") -> list[Markup]:
    if layer is None:
        return [tag("p", "Not compared: the other side has no output of this operator.")]
    parts = []
    for title, error in ("Own error", layer.own), ("Accumulated error", layer.accumulated):
        if error:
            parts.append(tag("h3", f"{title}: {error.count:,} of {error.size:,} values"))
            unit = "Size of the difference" if error.is_real else "Ours less theirs"
            parts += _histogram(error.histogram, unit)
    return parts


def _histogram(counts: Mapping[str, int], unit: str) -> list[Markup]:
    """Lengths are logarithmic, so that one wrong value among a million still shows."""
    filled = [at for at, count in enumerate(counts.values()) if count]
    if not filled:
        return []
    longest, rows = math.log1p(max(counts.values())), []
    for label, count in list(counts.items())[filled[0] : filled[-1] + 1]:
        bar = tag("span", class_="bar", style=f"width:{100 * math.log1p(count) / longest:.0f}%")
        rows.append(tag("tr", tag("th", label), tag("td", f"{count:,}"), tag("td", bar)))
    caption = tag("caption", f"{unit}; bars on a logarithmic scale")
    return [tag("table", caption, rows, class_="histogram")]
