"""What a kernel can reach beyond its operands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from circle_tools.errors import UnsupportedError, require
from circle_tools.graph import Model, Operator, Subgraph
from circle_tools.numerics import Array
from circle_tools.numerics.profiles import LITERT, Runtime


def _cannot_run(index: int, inputs: Sequence[Array]) -> list[Array]:
    raise UnsupportedError(f"subgraph {index} cannot run outside an executor")


@dataclass
class Environment:
    """What all the operators of one executor, or of one check, share."""

    model: Model
    profile: Runtime = LITERT
    run_subgraph: Callable[[int, Sequence[Array]], list[Array]] = _cannot_run
    state: dict[Any, Any] = field(default_factory=dict)


class Context(NamedTuple):
    """A kernel that takes `context` may have effects, so it is never folded or run in batches."""

    operator: Operator
    environment: Environment

    @property
    def state(self) -> dict[Any, Any]:
        """Lasts between runs, for all subgraphs; `Executor.reset` empties it."""
        return self.environment.state

    def subgraph(self, index: int) -> Subgraph:
        subgraphs = self.environment.model.subgraphs
        require(
            0 <= index < len(subgraphs),
            f"there is no subgraph {index}; the model has {len(subgraphs)}",
        )
        return subgraphs[index]

    def call(self, index: int, inputs: Sequence[Array]) -> list[Array]:
        """Run a subgraph, which takes on the shapes of these inputs."""
        return self.environment.run_subgraph(index, inputs)
