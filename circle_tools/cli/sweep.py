"""`circle-tools sweep`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from circle_tools.cli import inputs
from circle_tools.cli.common import CANNOT, NO, AsJson, Force, print_json, print_lines, progress
from circle_tools.support.text import counted

if TYPE_CHECKING:
    from circle_tools.suites.against import Outcome


def sweep(
    operators: Annotated[list[str], typer.Argument(metavar="OPERATOR...", help="Such as CONV_2D.")],
    against: Annotated[
        str | None,
        typer.Option(metavar="RUNTIME", help="Check tflm, litert, xnnpack or onert."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write the suite, or the failures."),
    ] = None,
    cases: Annotated[int, typer.Option(min=1, metavar="N", help="Cases for each type row.")] = 16,
    seed: inputs.Seed = 0,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type", metavar="T", help="Only this input type: q8 or int8, f32 or float32..."
        ),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="P", help="By default that of --against, or else onert-micro."),
    ] = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Generate a kernel test suite, or check a real runtime with one and shrink what fails.

    Example: circle-tools sweep CONV_2D ADD --type q8 -o suite
    """
    from circle_tools.suites.against import sweep_against
    from circle_tools.suites.sweeping import sweep
    from circle_tools.suites.writing import write_suite

    if against:
        running = sweep_against(
            against, operators, cases=cases, seed=seed, profile=profile, types=types or ()
        )
        outcomes = list(progress(running, None))
        if output and (failures := [it.case for it in outcomes if it.status == "failed"]):
            write_suite(output, "failures", failures)
        _report(outcomes, as_json)
        return
    profile, written = profile or "onert-micro", []
    suites = {
        it: sweep(it, cases=cases, seed=seed, profile=profile, types=types or ())
        for it in operators
    }
    for name, suite in suites.items():
        if output:
            write_suite(output, name, suite)
        written += suite
    negative = sum(case.is_negative for case in written)
    if as_json:
        print_json({"cases": [{"name": it.name, "negative": it.is_negative} for it in written]})
    else:
        print_lines(f"  {case.name}" for case in written if not output)
        ending = "" if output else "; -o DIR writes them"
        print(f"{counted(len(written), 'case')} ({negative} negative), profile {profile}{ending}")


def _report(outcomes: list["Outcome"], as_json: bool) -> None:
    from circle_tools.reports.terminal import described, options_text, wrapped

    counts = {"passed": 0, "failed": 0, "unsupported": 0} | Counter(it.status for it in outcomes)
    if as_json:
        rows = [{"name": it.case.name, "status": it.status, "reason": it.reason} for it in outcomes]
        print_json(counts | {"cases": rows})
    else:
        firsts: dict[tuple[str, str], Outcome] = {}  # Of each type row, which a name starts with.
        for outcome in (it for it in outcomes if it.status != "passed"):
            firsts.setdefault((outcome.case.name.rpartition("_s")[0], outcome.status), outcome)
        for case, status, reason in firsts.values():
            operator = case.model.main.operators[-1]
            operands = filter(None, (*operator.inputs, *operator.outputs))
            details = [options_text(operator), *map(described, operands)] * (status == "failed")
            print_lines(
                [
                    f"{status}: {case.name}",
                    *(it for text in (reason, *details) for it in wrapped(text, 2)),
                ]
            )
        print(", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts["failed"] or not counts["passed"]:
        raise typer.Exit(NO if counts["failed"] else CANNOT)
