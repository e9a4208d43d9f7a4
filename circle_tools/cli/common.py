"""Arguments and ways of printing that the commands share."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from circle_tools.text import printable

if TYPE_CHECKING:
    from circle_tools.graph import Model

NO, CANNOT = 1, 2
"""Exit statuses: the answer is no; the command could not do its job."""

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A .circle or .tflite file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def open_model(path: Path) -> "Model":
    from circle_tools.format import load

    return load(path)


def tell(message: str) -> None:
    """One line on stderr, which is where all but results go."""
    print(printable(message), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
