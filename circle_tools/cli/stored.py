"""The inputs that are stored with a model, in a case folder, a test header or a package."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from circle_tools.cli import inputs
from circle_tools.cli.common import warn_of_unused
from circle_tools.errors import CircleToolsError, CircleToolsWarning
from circle_tools.support import files

if TYPE_CHECKING:
    from circle_tools.cases.case import Vector
    from circle_tools.graph import Interface, Model
    from circle_tools.numerics import Array


def stored_samples(
    path: Path,
    choice: str | None,
    model: "Model",
    ends: "Interface",
    conversion: tuple[bool, bool, str | None],
) -> "list[list[Array]] | None":
    """The samples for `ends` of the model that `path` and `choice` name, if they have any."""
    if ends.subgraph_index or not ends.inputs:
        return None
    if (path / "input_0.npy").is_file():
        samples = inputs.read_samples(model.interface().inputs, [str(path)], conversion, 0)
    elif values := _of_vector(path, choice, model):
        flags: dict[str, object] = dict(
            zip(("--quantize", "--cast", "--pixels"), conversion, strict=True)
        )
        warn_of_unused(flags, "on stored inputs")
        samples = [values]
    else:
        return None
    order = [model.main.inputs.index(tensor) for _, tensor in ends.inputs]
    return [[sample[index] for index in order] for sample in samples]


def _of_vector(path: Path, choice: str | None, model: "Model") -> "list[Array]":
    from circle_tools.format.recognition import is_model

    if not path.is_dir() and (files.is_stream(path) or is_model(files.read(path))):
        return []
    from circle_tools.importers.sources import read_vectors

    try:
        cases = (vector.to_case() for vector in _candidates(list(read_vectors(path)), choice))
        found = next((case.inputs for case in cases if case.model == model), ())
    except CircleToolsError as error:  # The model is still of use with other inputs.
        message = f"the stored inputs cannot be used: {error}"
        warnings.warn(message, CircleToolsWarning, stacklevel=2)
        return []
    return list(found) if len(found) == len(model.main.inputs) else []


def _candidates(vectors: "list[Vector]", choice: str | None) -> "list[Vector]":
    """Those that `choice` may mean, the likeliest first."""
    if choice is None:
        return vectors
    named = [vector for vector in vectors if vector.name == choice]
    # Models without values have numbers too, so a number means that vector or an earlier one.
    return named or (vectors[int(choice) :: -1] if choice.isdecimal() else [])
