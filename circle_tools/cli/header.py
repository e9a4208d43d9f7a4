"""`circle-tools header`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli import inputs
from circle_tools.cli.common import CaseChoice, ModelPath, open_model


def header(
    path: ModelPath,
    sources: inputs.Sources = None,
    seed: inputs.Seed = 0,
    style: Annotated[
        str, typer.Option(metavar="onert-micro|c", help="onert-micro's test classes, or plain C.")
    ] = "onert-micro",
    name: Annotated[
        str | None, typer.Option(help="The stem of its identifiers; by default, the file's name.")
    ] = None,
    negative: Annotated[
        bool, typer.Option("--negative", help="A model that must be refused: no outputs.")
    ] = False,
    profile: Annotated[
        str | None, typer.Option(metavar="P", help="By default, the style's runtime.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="circle|tflite", help="Convert the model first.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file; by default, standard output.")
    ] = None,
    random: inputs.Random = False,
    quantize: inputs.Quantize = False,
    cast: inputs.Cast = False,
    pixels: inputs.Pixels = None,
    case: CaseChoice = None,
) -> None:
    """Write a model, its inputs and its reference outputs as a header.

    Without -i, the inputs are those of a case folder, or else random.

    Example: circle-tools header model.tflite -i input.npy --style c -o model_test.h
    """
    from circle_tools import files
    from circle_tools.emit.header import header

    model, given = open_model(path, case), None
    if not (sources or random) and (path / "input_0.npy").is_file():
        sources = [str(path)]
    if sources or not negative:
        samples = inputs.read_samples(
            model.interface().inputs, sources, (quantize, cast, pixels), seed
        )
        given = inputs.only_sample(samples, "a header")
    text = header(
        model, given, style=style, name=name, negative=negative, profile=profile, format=format
    )
    if output:
        files.write_text(output, text)
    else:
        sys.stdout.write(text)
