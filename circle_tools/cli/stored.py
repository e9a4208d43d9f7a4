"""The inputs that are stored with a model, in a case folder, a test header or a package."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from circle_tools.cli import inputs
from circle_tools.cli.common import warn_of_unused
from circle_tools.errors import CircleToolsError, CircleToolsWarning
from circle_tools.support import files

if TYPE_CHECKING:
    from circle_tools.cases.case import Case, Vector
    from circle_tools.graph import Interface, Model
    from circle_tools.numerics import Array


def stored_samples(
    path: Path,
    choice: str | None,
    model: "Model",
    ends: "Interface",
    conversion: inputs.ConversionFlags,
) -> "list[list[Array]] | None":
    """The samples for `ends` of the model that `path` and `choice` name, if they have any."""
    return stored_steps(path, choice, model, ends, conversion, None)[0]


def stored_steps(
    path: Path,
    choice: str | None,
    model: "Model",
    ends: "Interface",
    conversion: inputs.ConversionFlags,
    reset: bool | None,
) -> "tuple[list[list[Array]] | None, bool | None]":
    """The samples, and whether each starts afresh: as `reset` says or else as they were stored."""
    if ends.subgraph_index or not ends.inputs:
        return None, reset
    for_arrays = conversion[:3]  # Stored inputs are neither images nor sounds.
    if (path / "input_0.npy").is_file():
        asked = inputs.ConversionFlags(*for_arrays)
        samples = inputs.read_samples(model.interface().inputs, [str(path)], asked, 0)
        case = _case(path, choice, model) if samples[1:] else None
    elif case := _case(path, choice, model):
        flags: dict[str, object] = dict(
            zip(("--quantize", "--cast", "--pixels"), for_arrays, strict=True)
        )
        warn_of_unused(flags, "on stored inputs")
        samples = [list(sample.inputs) for sample in case.samples]
    else:
        return None, reset
    if reset is None and case and case.later:
        reset = case.reset
    order = [model.main.inputs.index(tensor) for _, tensor in ends.inputs]
    return [[sample[index] for index in order] for sample in samples], reset


def _case(path: Path, choice: str | None, model: "Model") -> "Case | None":
    from circle_tools.format.recognition import is_model

    if not path.is_dir() and (files.is_stream(path) or is_model(files.read(path))):
        return None
    from circle_tools.importers.sources import read_vectors

    try:
        cases = (vector.to_case() for vector in _candidates(list(read_vectors(path)), choice))
        found = next((case for case in cases if case.model == model), None)
    except CircleToolsError as error:  # The model is still of use with other inputs.
        message = f"the stored inputs cannot be used: {error}"
        warnings.warn(message, CircleToolsWarning, stacklevel=2)
        return None
    return found if found and len(found.inputs) == len(model.main.inputs) else None


def _candidates(vectors: "list[Vector]", choice: str | None) -> "list[Vector]":
    """Those that `choice` may mean, the likeliest first."""
    if choice is None:
        return vectors
    named = [vector for vector in vectors if vector.name == choice]
    # Models without values have numbers too, so a number means that vector or an earlier one.
    return named or (vectors[int(choice) :: -1] if choice.isdecimal() else [])
