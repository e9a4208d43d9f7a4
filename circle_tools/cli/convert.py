"""`circle-tools convert`."""

from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli.common import CaseChoice, open_model


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The model to read.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A .circle or .tflite file.")],
    case: CaseChoice = None,
) -> None:
    """Write a model in the format of OUT's suffix, losing nothing.

    Example: circle-tools convert model.tflite model.circle
    """
    from circle_tools.format import save

    save(open_model(source, case), target)
