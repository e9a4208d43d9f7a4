"""Share independent samples among threads. numpy leaves the interpreter's lock while it computes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from typing import TypeVar

T = TypeVar("T")
W = TypeVar("W")
R = TypeVar("R")


def in_order(job: Callable[[W, T], R], workers: Sequence[W], items: Iterable[T]) -> Iterator[R]:
    """`job(worker, item)` for each item, read only a little ahead of the results."""
    pending: deque[Future[R]] = deque()
    pools = [ThreadPoolExecutor(1) for _ in workers]
    try:
        for item, (pool, worker) in zip(items, cycle(zip(pools, workers, strict=True))):
            pending.append(pool.submit(job, worker, item))
            if len(pending) > 2 * len(workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for pool in pools:
            pool.shutdown(cancel_futures=True)
