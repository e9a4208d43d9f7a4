"""`circle-tools header`."""

import sys
from typing import Annotated

import typer

from circle_tools.cli import inputs
from circle_tools.cli.common import CaseChoice, Force, ModelPath, warn_of_unused
from circle_tools.cli.stored import stored_samples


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
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The file; by default, standard output."
        ),
    ] = None,
    random: inputs.Random = False,
    quantize: inputs.Quantize = False,
    cast: inputs.Cast = False,
    pixels: inputs.Pixels = None,
    case: CaseChoice = None,
    force: Force = False,
) -> None:
    """Write a model, its inputs and its reference outputs as a header.

    Without -i, the inputs are those of a case folder or a test header, or else random.

    Example: circle-tools header model.tflite -i input.npy --style c -o model_test.h
    """
    from circle_tools.codegen.header import header
    from circle_tools.importers.opening import open_model
    from circle_tools.support import files

    model, given = open_model(path, case, maps=False), None
    ends, conversion = model.interface(), (quantize, cast, pixels)
    if sources:
        warn_of_unused({"--random": random, "--seed": seed}, "with -i")
    is_stored = not (sources or random) and (path.is_dir() or not seed)
    samples = stored_samples(path, case, model, ends, conversion) if is_stored else None
    warn_of_unused({"--seed": samples and seed}, "without --random")
    if samples or sources or not negative:
        samples = samples or inputs.read_samples(ends.inputs, sources, conversion, seed)
        given = inputs.only_sample(samples, "a header")
    text = header(
        model, given, style=style, name=name, negative=negative, profile=profile, format=format
    )
    if output:
        files.write_text(output, text)
    else:
        sys.stdout.write(text)
