"""Arguments and ways of printing that the commands share."""

import json
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from circle_tools import files
from circle_tools.errors import CircleToolsWarning, InputError, located
from circle_tools.text import plain, printable

if TYPE_CHECKING:
    from circle_tools.graph import Model
    from circle_tools.tosa.graph import Graph

NO, CANNOT = 1, 2
"""Exit statuses: the answer is no; the command could not do its job."""

ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A .circle or .tflite file, a C header, a recipe or a TOSA graph."
    ),
]
# The name of an output file is a string, since a Path drops the slash of `out/`.
HtmlPath = Annotated[
    str | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
CaseChoice = Annotated[
    str | None,
    typer.Option("--case", metavar="NAME", help="Which model of a file that holds several."),
]
VectorPaths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Files or folders of test vectors.")
]
NameFilter = Annotated[
    list[str] | None,
    typer.Option(
        "--filter", "-k", metavar="TEXT", help="Only cases with this in their name; * is any text."
    ),
]


def _force(is_wanted: bool) -> bool:
    if is_wanted:
        files.force()
    return is_wanted


Force = Annotated[
    bool,
    typer.Option(
        "--force", callback=_force, help="Write over an input, a model or files that are not ours."
    ),
]

T = TypeVar("T")


def open_model(path: Path, case: str | None = None, *, maps: bool = True) -> "Model":
    """A model file, or a model in a header or in another format that the importers read.

    A command that runs the model turns `maps` off, so that it keeps its weights to the end.
    """
    from circle_tools.graph import Model

    source = open_source(path, case, maps=maps)
    if isinstance(source, Model):
        return source
    from circle_tools.tosa.export import export

    with located(path):
        return export(source)


def open_source(path: Path, case: str | None = None, *, maps: bool = True) -> "Model | Graph":
    """As `open_model`, but a TOSA graph stays one."""
    from circle_tools import format
    from circle_tools.format.recognition import is_model

    if os.path.isfile(path / "desc.json"):
        from circle_tools.importers.tosa import Folder

        return Folder(path).graph()
    if path.is_dir():  # A case folder stands for its model.
        path = next(
            (it for it in (path / "model.circle", path / "model.tflite") if it.is_file()), path
        )
    if case is not None:
        from circle_tools.format.nnpackage import Package

        with located(path):
            package = Package.at(path)
            chosen = package.model_bytes(case) if package else None
        if chosen is not None:
            return format.parse(chosen if maps else files.unmapped(chosen), str(path))
    data, name = format.read(path, maps=maps)
    if case is None and is_model(data):
        return format.parse(data, name)
    from circle_tools.importers import Document, read_model, tosa

    document = Document(path, data)
    with located(path):
        if case is None and tosa.is_graph(document):
            return tosa.read_graph(document)
    return read_model(document, case)


def refuse_for_tosa(flags: dict[str, object]) -> None:
    if flag := next(filter(flags.get, flags), None):
        raise InputError(f"{flag} is for circle models; `convert` makes one of a TOSA graph")


def warn_of_unused(flags: dict[str, object], reason: str) -> None:
    """`flags` has a true value for each one that was given."""
    for flag in filter(flags.get, flags):
        warnings.warn(f"{flag} has no effect {reason}", CircleToolsWarning, stacklevel=2)


def protect_vectors(sources: Iterable[Path]) -> None:
    """Count these test files and folders as inputs, but for a JUnit report that lies in one."""
    for source in sources:
        files.protect([source, source.parent / "index.json"])
        if source.is_dir():
            files.protect(path for path in source.rglob("*") if path.suffix != ".xml")


def progress(items: Iterable[T], total: int | None) -> Iterable[T]:
    """With a bar on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    # Refreshing by itself takes a thread, which forked workers must not inherit.
    console = Console(stderr=True)
    return track(items, "", total, auto_refresh=False, console=console, transient=True)


def tell(message: str) -> None:
    """One line on stderr, which is where all but results go."""
    print(printable(message), file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    """On a terminal, a line that starts in the first column is bold."""
    is_styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        print(typer.style(line, bold=True) if is_styled and line[:1].strip() else line)


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2))
