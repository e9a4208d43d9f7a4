"""`circle-tools convert`."""

from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli.common import CaseChoice, open_model


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The model to read.")],
    target: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="A .circle or .tflite file, or a .py builder script."),
    ],
    case: CaseChoice = None,
) -> None:
    """Write a model in the format of OUT's suffix, losing nothing.

    Example: circle-tools convert model.tflite model.circle
    """
    model = open_model(source, case)
    if target.suffix.lower() == ".py":
        from circle_tools.emit.script import save_script

        save_script(model, target)
    else:
        from circle_tools.format import save

        save(model, target)
