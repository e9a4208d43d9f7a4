"""`circle-tools extract`."""

from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli import inputs
from circle_tools.cli.common import CaseChoice, Force, ModelPath, tell, warn_of_unused
from circle_tools.support import files


def extract(
    path: ModelPath,
    operators: Annotated[
        str, typer.Option("--ops", metavar="2-4", help="Indices of operators: 3, 2-4 or 0,2-4.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A model file or, with inputs, a case folder."),
    ],
    subgraph: Annotated[
        int, typer.Option(min=0, metavar="N", help="Where the operators are; inputs are its own.")
    ] = 0,
    sources: inputs.Sources = None,
    random: inputs.Random = False,
    seed: inputs.Seed = 0,
    samples: inputs.Count = 1,
    reset: inputs.Reset = None,
    profile: inputs.Profile = "tflm",
    quantize: inputs.Quantize = False,
    cast: inputs.Cast = False,
    pixels: inputs.Pixels = None,
    resize: inputs.Resize = None,
    hop: inputs.Hop = None,
    full_scale: inputs.FullScale = None,
    case: CaseChoice = None,
    force: Force = False,
) -> None:
    """Cut operators out as a model of their own. With inputs, as a case with the real activations.

    Example: circle-tools extract model.tflite --ops 2-4 -i input.npy -o layers
    """
    from circle_tools.cases.folders import write_case
    from circle_tools.format import save
    from circle_tools.importers.opening import open_model
    from circle_tools.inspection.extraction import extract, extract_case, rooted

    conversion = inputs.ConversionFlags(quantize, cast, pixels, resize, hop, full_scale)
    model = rooted(open_model(path, case, maps=False), subgraph)
    if not sources:
        warn_of_unused(conversion.for_media, "without -i")
    if not (sources or random):
        flags = {"--seed": seed, "--quantize": quantize, "--cast": cast, "--pixels": pixels}
        flags |= {"--samples": samples > 1, "--reset": reset, "--no-reset": reset is False}
        warn_of_unused(flags | {"--profile": profile != "tflm"}, "without -i or --random")
        save(extract(model, operators), output)
        return
    if sources:
        warn_of_unused({"--random": random, "--seed": seed, "--samples": samples > 1}, "with -i")
    given = inputs.read_samples(
        model.interface().inputs, sources, conversion, seed, samples, model=model
    )
    cut = extract_case(model, operators, profile=profile, samples=given, reset=reset)
    if output.suffix.lower() not in (".circle", ".tflite"):
        write_case(cut, output)
        return
    with files.together():
        save(cut.model, output)
        write_case(cut, output.with_suffix(""))
    tell(f"the case with its activations goes to {output.with_suffix('')}")
