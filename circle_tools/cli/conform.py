"""`circle-tools conform`."""

import os
from typing import Annotated

import typer

from circle_tools.cli.common import (
    CANNOT,
    NO,
    AsJson,
    Force,
    NameFilter,
    VectorPaths,
    print_json,
    progress,
    protect_vectors,
    tell,
)


def conform(
    paths: VectorPaths,
    patterns: NameFilter = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Worker processes; by default one for each core."),
    ] = None,
    as_json: AsJson = False,
    junit: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List the passed cases too.")
    ] = False,
    force: Force = False,
) -> None:
    """Run test vectors on our executor, each with its own format's tolerance.

    Exit status: 1 if a case failed; otherwise 2 if a file is unreadable, a path holds no case or
    no case could be run.

    Example: circle-tools conform test_models/ --filter conv --junit results.xml
    """
    from circle_tools import files, importers
    from circle_tools.analysis.conformance import judge_all, results
    from circle_tools.emit import conformance

    sources = importers.Sources(paths)
    finished = judge_all(sources.all, patterns or (), jobs or os.cpu_count() or 1)
    by_source = {report.path: report for report in progress(finished, len(sources.all))}
    reports = [by_source[source] for source in sources.all]

    errors = [report.error for report in reports if report.error]
    errors += sources.complaints({it.path for it in reports if it.total or it.error})
    if not errors and not results(reports):
        errors.append("no case has a name that matches the filter")
    for error in errors:
        tell(f"error: {error}")
    if as_json:
        print_json(conformance.as_json(reports))
    elif results(reports):
        print(*conformance.as_text(reports, shows_passed=verbose), sep="\n")
    if junit:
        # Workers did the reading. Of the files in a folder, only test vectors count as inputs.
        protect_vectors(it.path for it in reports if it.total or it.error or it.path in paths)
        files.write_text(junit, conformance.as_junit(reports))
    if results(reports, "failed"):
        raise typer.Exit(NO)
    if errors or not results(reports, "passed"):
        raise typer.Exit(CANNOT)
