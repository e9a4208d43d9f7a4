"""How a subgraph's operators are joined, and the links to them."""

from collections import defaultdict
from collections.abc import Container

from circle_tools.graph import Model, Tensor
from circle_tools.graph.calls import callees
from circle_tools.inspection import costs
from circle_tools.reports.html.markup import Markup, tag

_MOST_FOLDED_CONSTANTS = 4


class Wiring:
    """One subgraph, in which an operator that only unpacks constants is folded into its readers.

    The operators in `kept` are never folded. If it `is_alone` on its page, nothing links to the
    other subgraphs.
    """

    def __init__(
        self, model: Model, number: int, kept: Container[int] = (), is_alone: bool = False
    ) -> None:
        self.has_siblings = len(model.subgraphs) > 1 and not is_alone
        self.model, self.number, self.graph = model, number, model.subgraphs[number]
        self.indices = {tensor: index for index, tensor in enumerate(self.graph.tensors)}
        self.inputs, self.outputs = set(self.graph.inputs), set(self.graph.outputs)
        self.producers: dict[Tensor, int] = {}
        self.consumers: defaultdict[Tensor, list[int]] = defaultdict(list)
        for index, operator in enumerate(self.graph.operators):
            self.producers.update(dict.fromkeys(operator.outputs, index))
            for tensor in dict.fromkeys(filter(None, operator.inputs)):
                self.consumers[tensor].append(index)
        self.stored: dict[Tensor, list[Tensor]] = {}
        """For the output of a folded operator, the constants that it is made from."""
        self.hosts: dict[int, int] = {}
        """For a folded operator, the first one that is drawn and depends on it."""
        self._fold(kept)
        self.drawn = {
            index: it for index, it in enumerate(self.graph.operators) if index not in self.hosts
        }

    def _fold(self, kept: Container[int]) -> None:
        for index, operator in enumerate(self.graph.operators):
            inputs, outputs = [*filter(None, operator.inputs)], operator.outputs
            readers = [self.consumers[it][0] for it in outputs if self.consumers[it]]
            is_fixed = all(it in self.stored or it.is_constant for it in inputs)
            is_inner = readers and min(readers) > index and self.outputs.isdisjoint(outputs)
            is_light = costs.macs(operator) == 0 and not callees(operator)
            is_foldable = is_fixed and is_inner and is_light and index not in kept
            if is_foldable and 0 < len(constants := self.weights(index)) <= _MOST_FOLDED_CONSTANTS:
                self.stored.update(dict.fromkeys(outputs, constants))
                self.hosts[index] = min(readers)
        for index, reader in reversed(self.hosts.items()):
            self.hosts[index] = self.hosts.get(reader, reader)

    def weights(self, index: int) -> list[Tensor]:
        """The constants that an operator reads, itself or through folded ones."""
        inputs = filter(None, self.graph.operators[index].inputs)
        sources = (source for it in inputs for source in self.stored.get(it, [it]))
        return list(dict.fromkeys(it for it in sources if it.is_constant))

    def anchor(self, index: int) -> str:
        return f"op-{self.number}-{index}"

    def label(self, index: int) -> str:
        return f"{index} {self.graph.operators[index].name}"

    def link(self, index: int) -> Markup:
        return tag("a", self.label(index), href=f"#{self.anchor(index)}")

    def full_link(self, index: int) -> list[object]:
        """With its subgraph, if the model has several."""
        return [self.link(index), f" in subgraph {self.number}" * self.has_siblings]


def subgraph_link(model: Model, number: int) -> Markup:
    return tag("a", f"Subgraph {number} {model.subgraphs[number].name}", href=f"#graph-{number}")
