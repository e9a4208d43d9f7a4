"""Judge test vectors in worker processes, so that a case that kills its worker fails alone."""

import multiprocessing
import signal
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from circle_tools import importers
from circle_tools.cases.case import Status, Vector, Verdict, verdict_on
from circle_tools.errors import CircleToolsError, CircleToolsWarning


class Entry(NamedTuple):
    name: str
    operators: tuple[str, ...]


@dataclass
class Report:
    """On one source: its cases and their verdicts, or why it cannot be read."""

    path: Path
    total: int = 0
    """How many cases it holds, with those that the filter leaves out."""
    entries: list[Entry] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    error: str = ""
    warnings: list[str] = field(default_factory=list)


class Result(NamedTuple):
    path: Path
    entry: Entry
    verdict: Verdict


def results(reports: Sequence[Report], status: Status | None = None) -> list[Result]:
    return [
        Result(report.path, entry, verdict)
        for report in reports
        for entry, verdict in zip(report.entries, report.verdicts, strict=True)
        if status in (None, verdict.status)
    ]


def judge_all(sources: Sequence[Path], patterns: Sequence[str], jobs: int) -> Iterator[Report]:
    """A report on each source, in the order in which they are finished."""
    waiting = deque(Report(path) for path in sources)
    workers: dict[object, _Worker] = {}
    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                worker = _Worker(patterns)
                workers[worker.connection] = worker
                worker.begin(waiting.popleft())
            for connection in wait([it.connection for it in workers.values()]):
                worker = workers[connection]
                is_alive, report = worker.receive(), worker.report
                is_done = worker.has_read and len(report.verdicts) == len(report.entries)
                if is_done and is_alive and waiting:
                    worker.begin(waiting.popleft())
                elif is_done or not is_alive:
                    workers.pop(connection).stop()
                if is_done:
                    for message in report.warnings:
                        warnings.warn(message, CircleToolsWarning, stacklevel=2)
                    yield report
                elif not is_alive:
                    waiting.appendleft(report)
    finally:
        for worker in workers.values():
            worker.stop()


class _Worker:
    """For each source that it is sent, it answers with a report and then verdict by verdict."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        arguments = theirs, self.connection, patterns
        self._process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def begin(self, report: Report) -> None:
        self.report, self.has_read = report, False
        with suppress(OSError):  # If it has died, `receive` will tell.
            self.connection.send((report.path, len(report.verdicts)))

    def receive(self) -> bool:
        """Add its next answer to the report, and tell whether it is still alive."""
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            reason = f"its worker process ended with status {self._process.exitcode}"
            if self.has_read:
                self.report.verdicts.append(Verdict("failed", reason))
            else:
                path = self.report.path
                self.report, self.has_read = Report(path, error=f"{path}: {reason}"), True
            return False
        if self.has_read:
            self.report.verdicts.append(answer)
        else:
            answer.verdicts = self.report.verdicts[: len(answer.entries)]
            self.report, self.has_read = answer, True
        return True

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _serve(connection: Connection, parents: Connection, patterns: Sequence[str]) -> None:
    parents.close()  # Or the worker would never see that its parent has gone.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            path, start = connection.recv()
            report = Report(path)
            vectors: Sequence[Vector] = ()
            with warnings.catch_warnings(record=True) as caught:
                try:
                    vectors = importers.read_vectors(path)
                except CircleToolsError as error:
                    report.error = str(error)
            chosen = importers.matching(vectors, patterns)
            report.total, report.warnings = len(vectors), [str(it.message) for it in caught]
            report.entries = [Entry(it.name, tuple(it.operators)) for it in chosen]
            connection.send(report)
            for vector in chosen[start:]:
                connection.send(verdict_on(vector))
