"""What `header` needs in order to write several models into one file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from circle_tools.errors import InputError, located

if TYPE_CHECKING:
    from circle_tools.cases.case import Case

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="MODEL...", help="A model, a case folder or a header; several for onert-micro."
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="CLASS=NAME,...", help="The C++ class of these models."),
]
Banner = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A notice, such as a licence, to put first.")
]


def banner_comment(path: Path | None) -> str:
    from circle_tools.codegen.clang_format import banner
    from circle_tools.support import files
    from circle_tools.support.text import decoded

    return banner(decoded(files.read(path))) if path else ""


def several_models(
    paths: Sequence[Path],
    classes: Sequence[str],
    name: str | None,
    profile: str | None,
    format: str | None,
    others: dict[str, object],
) -> str:
    """`others` has a true value for each flag that was given, but is for one model."""
    from circle_tools.codegen.kernel_header import kernel_header

    if flag := next(filter(others.get, others), None):
        raise InputError(
            f"{flag} is for one model, without --class. Several share an onert-micro header, with "
            "their case folders' inputs; a model whose name starts with neg_ is negative"
        )
    groups: dict[str, list[str]] = {}
    for given in classes:
        title, _, members = given.partition("=")
        if not members:
            raise InputError(f"--class: expected CLASS=NAME,..., found {given!r}")
        groups.setdefault(title.strip(), []).extend(members.split(","))
    cases = [case for path in paths for case in _cases(path)]
    profile = profile or "onert-micro"
    return kernel_header(cases, name=name, classes=groups, profile=profile, format=format)


def _cases(path: Path) -> Iterator["Case"]:
    """Without their outputs, which `header` always computes."""
    from circle_tools.cases.case import Case
    from circle_tools.importers.opening import open_model
    from circle_tools.importers.sources import read_vectors
    from circle_tools.verifier import verify

    vectors = read_vectors(path)
    for vector in vectors:
        with located(path), located(vector.name):
            case = vector.to_case()
        yield replace(case, name=path.resolve().name if path.is_dir() else case.name, expected=())
    if not vectors:
        model = open_model(path, maps=False)
        name = path.resolve().name if path.is_dir() else path.stem
        is_negative = name.startswith("neg_")
        if is_negative and [operator.name for operator in model.main.operators] == ["NEG"]:
            is_negative = any(each.severity == "error" for each in verify(model, "onert-micro"))
        yield Case(name, model, is_negative=is_negative)
