"""`circle-tools convert`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli.common import CaseChoice, Force
from circle_tools.support import files


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The model to read.")],
    target: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="A .circle or .tflite file, or a .py builder script."),
    ],
    case: CaseChoice = None,
    force: Force = False,
) -> None:
    """Write a model in the format of OUT's suffix, losing nothing.

    Example: circle-tools convert model.tflite model.circle
    """
    from circle_tools.importers.opening import open_model

    is_in_place = source.suffix == target.suffix and os.path.realpath(source) == os.path.realpath(
        target
    )
    model = open_model(source, case, maps=not is_in_place)  # Windows cannot replace a mapped file.
    if is_in_place:
        files.release(source)
    if target.suffix.lower() == ".py":
        from circle_tools.codegen.script import save_script

        save_script(model, target)
    else:
        from circle_tools.format import save

        save(model, target)
