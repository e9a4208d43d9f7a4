"""`circle-tools convert`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from circle_tools.cli import inputs
from circle_tools.cli.common import CaseChoice, Force, warn_of_unused
from circle_tools.errors import InputError
from circle_tools.support import files

if TYPE_CHECKING:
    from circle_tools.graph import Model


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The model to read.")],
    target: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A .circle or .tflite file, a .cc or .h array, or a .py script."
        ),
    ],
    outputs: Annotated[
        list[str] | None,
        typer.Option(metavar="TENSOR,...", help="Other outputs, by name or index; the rest goes."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option(
            "--input-shape", metavar="[NAME=]1,96,96,3", help="Resize an input, and all after it."
        ),
    ] = None,
    batch: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The first size of every input.")
    ] = None,
    strip: Annotated[
        bool,
        typer.Option("--strip-float-ends", help="Take and give the integers inside a float model."),
    ] = False,
    signature: inputs.Signature = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Of the array; by default, OUT's.")
    ] = None,
    case: CaseChoice = None,
    force: Force = False,
) -> None:
    """Write a model in the format of OUT's suffix, losing nothing, or with edits.

    Example: circle-tools convert model.tflite model.circle
    """
    from circle_tools.importers.opening import open_model

    is_in_place = source.suffix == target.suffix and os.path.realpath(source) == os.path.realpath(
        target
    )
    model = open_model(source, case, maps=not is_in_place)  # Windows cannot replace a mapped file.
    is_for_entry = bool(outputs or shapes or batch)
    warn_of_unused({"--signature": signature and not is_for_entry}, "without a new shape or output")
    suffix = target.suffix.lower()
    is_array = suffix in (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
    warn_of_unused({"--name": name and not is_array}, "unless OUT is a C array")
    if is_for_entry or strip:
        model = _edited(model, outputs or [], shapes or [], batch, strip, signature)
    elif is_in_place and not is_array:  # An edit, or an array alone, would lose what was there.
        files.release(source)
    if is_array:
        from circle_tools.codegen.model_array import save_array

        save_array(model, target, name)
    elif suffix == ".py":
        from circle_tools.codegen.script import save_script

        save_script(model, target)
    else:
        from circle_tools.format import save

        save(model, target)


def _edited(
    model: "Model",
    outputs: list[str],
    shapes: list[str],
    batch: int | None,
    strip: bool,
    signature: str | None,
) -> "Model":
    """Outputs come first, since the layers after them may not take another shape."""
    from circle_tools.editing.pruning import select_outputs, strip_float_ends
    from circle_tools.editing.resizing import resize_inputs

    graph = model.subgraphs[model.interface(signature).subgraph_index]
    parsed = [_shape(text) for text in shapes]
    named = {name: sizes for name, sizes in parsed if name}
    if 0 < len(named) < len(parsed):
        raise InputError("give --input-shape once for each input, all in order or all by name")
    # Choosing outputs renumbers the tensors, but leaves the inputs in their order.
    places = {
        f"{sign}{graph.tensors.index(it)}": at
        for at, it in enumerate(graph.inputs)
        for sign in ("", "#")
    }
    if outputs:
        names = {tensor.name for tensor in graph.tensors}
        keys = [key for it in outputs for key in ([it] if it in names else it.split(","))]
        model = select_outputs(model, [key.strip() for key in keys], signature=signature)
    if shapes or batch:
        ends = model.subgraphs[model.interface(signature).subgraph_index].inputs
        by_key = {ends[places[key]] if key in places else key: it for key, it in named.items()}
        given = by_key or [sizes for _, sizes in parsed]
        model = resize_inputs(model, given, batch=batch, signature=signature)
    return strip_float_ends(model) if strip else model


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"[\[(]?\s*\d{1,18}([,x\s]+\d{1,18})*[,\s]*[\])]?", sizes.strip()):
        raise InputError(f"--input-shape must be sizes such as 1,96,96,3, found {text!r}")
    return name, [int(size) for size in re.findall(r"\d+", sizes)]
