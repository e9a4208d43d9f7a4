"""The flags that give a model its inputs."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from circle_tools.cli.common import warn_of_unused
from circle_tools.errors import InputError

if TYPE_CHECKING:
    from circle_tools.graph import Model, Tensor
    from circle_tools.numerics import Array

_PATH_FLAGS = "-i", "--input", "-o", "--output", "--against", "--dump", "--html", "--junit"
_FLAG = re.compile(r"-(?!\.?\d)")

Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE...",
        help="Inputs, in order or by name: .npy, .npz, .h5, .csv, a C array, an image, .wav, "
        "raw bytes, a folder, or numbers such as 0.5,1,2.",
    ),
]
Random = Annotated[bool, typer.Option("--random", help="Use random inputs.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The seed of random inputs.")]
Count = Annotated[int, typer.Option("--samples", min=1, metavar="N", help="How many random ones.")]
Reset = Annotated[
    bool | None,
    typer.Option(
        "--reset/--no-reset", help="Start each sample from fresh state, or carry state over."
    ),
]
Signature = Annotated[str | None, typer.Option(metavar="KEY", help="The entry point.")]
Quantize = Annotated[
    bool, typer.Option("--quantize", help="Quantize real values for a quantized input.")
]
Cast = Annotated[bool, typer.Option("--cast", help="Convert values of another type, if they fit.")]
Pixels = Annotated[
    str | None,
    typer.Option(
        metavar="raw|shift|wrap|LOW,HIGH",
        help="Take pixels as they are, less 128, as int8 bytes, or as reals from LOW to HIGH.",
    ),
]
Resize = Annotated[
    str | None,
    typer.Option(metavar="stretch|crop|pad", help="Bring an image to the input's size."),
]
Hop = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Start a frame of a WAV file every N samples."),
]
FullScale = Annotated[
    float | None,
    typer.Option(metavar="X", help="Take a WAV file's samples as reals from -X to X, mostly 1."),
]
Profile = Annotated[
    str, typer.Option(metavar="P", help="Whose rounding to copy, such as tflm, litert or xnnpack.")
]


class ConversionFlags(NamedTuple):
    """What becomes a `Conversion`, which is only imported and checked once a file is read."""

    quantize: bool
    cast: bool
    pixels: str | None
    resize: str | None = None
    hop: int | None = None
    full_scale: float | None = None

    @property
    def for_media(self) -> dict[str, object]:
        """By name, the flags that only an image or a sound can use."""
        return {"--resize": self.resize, "--hop": self.hop, "--full-scale": self.full_scale}


def require_choice(ends: Sequence[object], sources: list[str] | None, random: bool) -> None:
    if (sources and random) or (ends and not (sources or random)):
        raise InputError("give either inputs with -i, or --random")


def read_samples(
    ends: Sequence[tuple[str, "Tensor"]],
    sources: list[str] | None,
    conversion: ConversionFlags,
    seed: int,
    count: int = 1,
    *,
    model: "Model | None" = None,
) -> list[list["Array"]]:
    """From the files or, if there are none, `count` random ones, of sizes that `model` takes."""
    if sources:
        from circle_tools.tensor_files import Conversion, read_inputs
        from circle_tools.tensor_files.shapes import OtherSize

        asked = Conversion(**conversion._asdict())
        try:
            return read_inputs(ends, sources, asked)
        except OtherSize as error:
            name = f"{error.tensor.name}=" if ends[1:] and error.tensor else ""
            flag = f"--input-shape {name}{','.join(map(str, error.shape))}"
            raise InputError(f"{error}; to resize the input, `convert` with {flag}") from None
    from circle_tools.cases.random_inputs import fitted, random_samples

    if conversion.pixels is not None:
        raise InputError("--pixels is for inputs that are given with -i")
    warn_of_unused(
        {"--quantize": conversion.quantize, "--cast": conversion.cast}, "on random inputs"
    )
    tensors = [tensor for _, tensor in ends]
    return random_samples(fitted(model, tensors) if model else tensors, count, seed)


def only_sample(samples: list[list["Array"]], job: str) -> list["Array"]:
    if len(samples) > 1:
        raise InputError(f"{job} takes one sample, but the inputs hold {len(samples)}")
    return samples[0]


def spread_inputs(arguments: list[str]) -> list[str]:
    """Turn `-i a b` into `-i a -i b`, since an option takes a fixed number of values."""
    spread: list[str] = []
    has_model = False
    for previous, argument in pairwise(["", *arguments]):
        if previous in _PATH_FLAGS and not argument:  # As from a shell's unset variable.
            raise InputError(f"{previous} needs a name, found an empty one")
        if has_model and not _FLAG.match(argument) and spread[-2] in ("-i", "--input"):
            spread.append("-i")
        # Until the model has been named, a second word after -i is the model.
        has_model |= bool(previous) and previous not in _PATH_FLAGS and os.path.exists(argument)
        spread.append(argument)
    return spread
