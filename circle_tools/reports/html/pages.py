"""Self-contained pages: a model's graph, and a comparison layer by layer."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from circle_tools.graph import Model, Subgraph, Tensor
from circle_tools.inspection import costs
from circle_tools.inspection.summary import operand_names
from circle_tools.reports import comparison as wording
from circle_tools.reports.html.drawing import anchor, graph_drawing, histogram
from circle_tools.reports.html.markup import Markup, facts, page, tag
from circle_tools.reports.terminal import described, options_text, overview

if TYPE_CHECKING:
    from circle_tools.debugging.comparison import Comparison, LayerComparison
    from circle_tools.debugging.error_statistics import ErrorStatistics

_BAR_WIDTH = 80


def model_page(model: Model) -> str:
    drawings, sections = [], [tag("section", tag("p", "Click an operator."), class_="start")]
    for number, graph in enumerate(model.subgraphs):
        drawings += [tag("h2", f"Subgraph {number} {graph.name}"), graph_drawing(graph, number, {})]
        sections += _operator_sections(graph, number, {}, None)
    panes = [tag("div", drawings, id="graph"), tag("div", sections, id="details")]
    return page(model.origin.path or "Model", [tag("p", "; ".join(overview(model)))], panes)


def comparison_page(model: Model, comparison: "Comparison") -> str:
    layers, first = comparison.layers, comparison.first_difference
    classes = {it.operator: _class(it) for it in layers}
    extras = {it.operator: _layer_details(it) for it in layers}
    opened = (first or layers[0]).operator
    columns = "Operator", "Share (log scale)", *wording.COLUMNS, *wording.COLUMNS
    groups = (
        tag("th", colspan=2),
        tag("th", "Own error", colspan=3),
        tag("th", "Accumulated", colspan=3),
    )
    head = tag("thead", tag("tr", *groups), tag("tr", [tag("th", it) for it in columns]))
    panes = [
        tag("div", graph_drawing(model.main, 0, classes), id="graph"),
        tag("div", tag("table", head, tag("tbody", [*map(_layer_row, layers)])), id="layers"),
        tag("div", [*_operator_sections(model.main, 0, extras, opened)], id="details"),
    ]
    verdict, *others = wording.conclusions(comparison)
    summary = [tag("p", tag("strong", verdict)), tag("p", " ".join(others))]
    return page(f"{model.origin.path or 'Model'}: {wording.title(comparison)}", summary, panes)


def _class(layer: "LayerComparison") -> str:
    if layer.own and layer.own.count:
        return "differs"
    return "inherits" if layer.accumulated and layer.accumulated.count else ""


def _layer_row(layer: "LayerComparison") -> Markup:
    link = tag("a", f"{layer.operator} {layer.op}", href=f"#{anchor(0, layer.operator)}")
    bars = [_bar(layer.own, "bar own"), _bar(layer.accumulated, "bar")]
    numbers = [*wording.cells(layer.own), *wording.cells(layer.accumulated)]
    cells = [tag("td", it, class_="number") for it in numbers]
    return tag("tr", tag("td", link), tag("td", bars), cells, class_=_class(layer))


def _bar(error: "ErrorStatistics | None", kind: str) -> Markup:
    share = math.log1p(error.count) / math.log1p(max(error.size, 1)) if error else 0
    return tag("span", class_=kind, style=f"width:{round(_BAR_WIDTH * min(share, 1))}px")


def _layer_details(layer: "LayerComparison") -> list[Markup]:
    parts = []
    for title, error in ("Own error", layer.own), ("Accumulated error", layer.accumulated):
        if error:
            unit = "size of the difference" if error.is_real else "ours less theirs"
            parts += [tag("h3", f"{title}: {error.count:,} of {error.size:,} values ({unit})")]
            parts.append(histogram(error.histogram))
    return parts


def _operator_sections(
    graph: Subgraph, number: int, extras: dict[int, list[Markup]], opened: int | None
) -> Iterator[Markup]:
    indices = {tensor: index for index, tensor in enumerate(graph.tensors)}

    def operand(tensor: Tensor) -> list[Markup]:
        return [
            tag("div", f"#{indices.get(tensor, '?')} {described(tensor)}"),
            tag("code", tensor.name),
        ]

    for index, operator in enumerate(graph.operators):
        inputs = zip(operand_names(operator), operator.inputs, strict=True)
        rows: list[tuple[object, object]] = [(role, operand(it)) for role, it in inputs if it]
        rows += [("output", operand(tensor)) for tensor in operator.outputs]
        rows += [("options", options_text(operator) or "none"), ("version", operator.version)]
        rows += [("MACs", f"{macs:,}")] if (macs := costs.macs(operator)) else []
        yield tag(
            "section",
            tag("h2", f"{index} {operator.name}"),
            extras.get(index, []),
            facts(rows),
            id=anchor(number, index),
            class_="start" if index == opened else "",
        )
