"""The section that an operator or a subgraph shows when it is selected."""

from collections.abc import Iterable

from circle_tools.graph import Tensor
from circle_tools.graph.calls import callees
from circle_tools.inspection import costs
from circle_tools.inspection.summary import operand_names
from circle_tools.reports.html.markup import Markup, facts, tag
from circle_tools.reports.html.wiring import Wiring, subgraph_link
from circle_tools.reports.terminal import described, options_text, pads_text


def operator_section(
    wiring: Wiring, index: int, lead: Iterable[Markup] = (), is_start: bool = False
) -> Markup:
    """`lead` comes before the operands. The start section must be the last of its pane."""
    operator, model = wiring.graph.operators[index], wiring.model
    inputs = zip(operand_names(operator), operator.inputs, strict=True)
    rows: list[tuple[object, object]] = [(role, _read(wiring, it)) for role, it in inputs if it]
    rows += [("output", _written(wiring, tensor)) for tensor in operator.outputs]
    rows += [("options", options_text(operator) or "none"), ("version", operator.version)]
    if pads := pads_text(operator):
        rows.append(("SAME pads", pads))
    if (macs := costs.macs(operator)) != 0:
        rows.append(("MACs", "unknown" if macs is None else f"{macs:,}"))
    if wiring.has_siblings:
        called = (number for number in callees(operator) if 0 <= number < len(model.subgraphs))
        rows += [("calls", subgraph_link(model, number)) for number in called]
        rows.append(("part of", subgraph_link(model, wiring.number)))
    return tag(
        "section",
        tag("h2", wiring.label(index), class_="name"),
        list(lead),
        facts(rows),
        id=wiring.anchor(index),
        class_="start" if is_start else "",
        data_host=wiring.anchor(wiring.hosts[index]) if index in wiring.hosts else "",
        tabindex=-1,
    )


def subgraph_section(wiring: Wiring, callers: Iterable[object] = ()) -> Markup:
    rows = [*(("called by", it) for it in callers), *end_rows(wiring)]
    title = tag("h2", f"Subgraph {wiring.number} {wiring.graph.name}")
    return tag("section", title, facts(rows), id=f"graph-{wiring.number}", tabindex=-1)


def end_rows(wiring: Wiring) -> list[tuple[object, object]]:
    """The subgraph's inputs and outputs."""
    return [
        *(("input", _written(wiring, tensor)) for tensor in wiring.graph.inputs),
        *(("output", _read(wiring, tensor)) for tensor in wiring.graph.outputs),
    ]


def _tensor(wiring: Wiring, tensor: Tensor) -> list[Markup]:
    text = f"#{wiring.indices.get(tensor, '?')} {described(tensor)}"
    return [tag("div", text), tag("code", tensor.name, class_="name")]


def _read(wiring: Wiring, tensor: Tensor) -> list[Markup]:
    """A tensor, and where it comes from."""
    parts = _tensor(wiring, tensor)
    if tensor in wiring.producers:
        constants = wiring.stored.get(tensor, [])
        parts.append(
            tag("div", "from ", wiring.link(wiring.producers[tensor]), " of" * bool(constants))
        )
        parts += [part for constant in constants for part in _tensor(wiring, constant)]
    elif tensor in wiring.inputs:
        parts.append(tag("div", "an input of the graph"))
    return parts


def _written(wiring: Wiring, tensor: Tensor) -> list[Markup]:
    """A tensor, and where it goes."""
    readers = [tag("div", "to ", wiring.link(index)) for index in wiring.consumers[tensor]]
    ends = [tag("div", "an output of the graph")] * (tensor in wiring.outputs)
    return [*_tensor(wiring, tensor), *readers, *ends]
