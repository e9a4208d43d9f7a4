"""The results of `conform` as text, JSON or JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args
from xml.etree import ElementTree

import numpy as np

from circle_tools.cases.case import Status
from circle_tools.runtimes.runner import OPENINGS, Cause, cause_of
from circle_tools.suites.conformance import Report, Result, results
from circle_tools.support.text import counted, printable

_STATUSES = get_args(Status)


def as_text(reports: Sequence[Report], *, shows_passed: bool = False) -> Iterator[str]:
    by_operator: dict[str, Counter[str]] = defaultdict(Counter)
    for path, entry, verdict in results(reports):
        if shows_passed or verdict.status != "passed":
            reason = verdict.reason.removeprefix(f"{path}: ")
            yield printable(f"{verdict.status}: {path}: {entry.name}{reason and ': '}{reason}")
        for operator in set(entry.operators):
            by_operator[printable(operator)][verdict.status] += 1
    width = max(map(len, ["operator", *by_operator]))
    if by_operator:
        yield f"{'operator':{width}}  {'  '.join(_STATUSES)}"
    for operator, counts in sorted(by_operator.items()):
        cells = (f"{counts[status]:{len(status)}}" for status in _STATUSES)
        yield f"{operator:{width}}  {'  '.join(cells)}"
    totals = [f"{count} {status}" for status, count in _totals(reports).items()]
    if unreadable := sum(bool(it.error) for it in reports):
        totals.append(f"{counted(unreadable, 'file')} unreadable")
    if others := sum(not it.error and not it.total for it in reports):
        totals.append(f"{counted(others, 'file')} without a case")
    yield from causes_line(result.verdict[:2] for result in results(reports))
    yield ", ".join(totals)


def causes(verdicts: Iterable[tuple[Status, str]]) -> dict[Cause, int]:
    """From (status, reason) pairs: how many cases a runner did not pass, for each cause."""
    counts = Counter(cause_of(reason) for status, reason in verdicts if status != "passed")
    return {cause: counts[cause] for cause in OPENINGS}


def causes_line(verdicts: Iterable[tuple[Status, str]]) -> list[str]:
    counts = [f"{cause} {count}" for cause, count in causes(verdicts).items() if count]
    return [f"by cause: {', '.join(counts)}"] if counts else []


def as_json(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        **_totals(reports),
        "causes": causes(result.verdict[:2] for result in results(reports)),
        "cases": [_case_json(result) for result in results(reports)],
        "unreadable": [{"path": str(it.path), "reason": it.error} for it in reports if it.error],
    }


def as_junit(reports: Sequence[Report]) -> str:
    root = ElementTree.Element("testsuites", _junit_counts(reports))
    for report in (it for it in reports if it.entries or it.error):
        path = printable(str(report.path))
        suite = ElementTree.SubElement(root, "testsuite", _junit_counts([report]), name=path)
        rows: list[tuple[str, str, str]] = [
            (it.entry.name, *it.verdict[:2]) for it in results([report])
        ]
        for name, status, reason in rows or [(path, "error", report.error)]:
            case = ElementTree.SubElement(suite, "testcase", classname=path, name=printable(name))
            if status != "passed":
                tag = {"failed": "failure", "unsupported": "skipped"}.get(status, status)
                element = ElementTree.SubElement(case, tag, message=printable(reason))
                if cause := cause_of(reason):
                    element.set("type", cause)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _totals(reports: Sequence[Report]) -> dict[str, int]:
    return {status: len(results(reports, status)) for status in _STATUSES}


def _junit_counts(reports: Sequence[Report]) -> dict[str, str]:
    totals, errors = _totals(reports), sum(bool(it.error) for it in reports)
    return {
        "tests": str(sum(totals.values()) + errors),
        "failures": str(totals["failed"]),
        "errors": str(errors),
        "skipped": str(totals["unsupported"]),
    }


def _case_json(result: Result) -> dict[str, Any]:
    path, entry, (status, reason, worst) = result
    return {
        "name": entry.name,
        "status": status,
        "reason": reason,
        "cause": result.verdict.cause,
        "path": str(path),
        "operators": list(entry.operators),
        "worst": worst
        and {
            "output": worst.output,
            "index": list(worst.index),
            "got": _number(worst.got),
            "expected": _number(worst.expected),
            "tolerance": worst.tolerance,
        },
    }


def _number(value: object) -> object:
    """As text where JSON has no such number."""
    plain = np.asarray(value).item()
    return plain if isinstance(plain, int | float) and np.isfinite(float(plain)) else str(plain)
