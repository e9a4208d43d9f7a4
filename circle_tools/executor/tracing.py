"""Every tensor of several runs."""

from collections.abc import Iterable, Iterator

from circle_tools.executor.executor import Executor
from circle_tools.executor.inputs import Inputs
from circle_tools.executor.running import warn_of_state
from circle_tools.graph import Tensor
from circle_tools.numerics import Array


def traces(
    executor: Executor, samples: Iterable[Inputs], reset: bool | None, signature: str | None = None
) -> Iterator[dict[Tensor, Array]]:
    """What `Executor.trace` gives for each sample, with `reset` as in `Executor.run_many`."""
    count = 0
    for sample in samples:
        if reset:
            executor.reset()
        yield executor.trace(sample, signature=signature)
        count += 1
    if reset is None:
        warn_of_state(executor.model, count)
