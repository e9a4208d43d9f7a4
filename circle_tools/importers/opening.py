"""The one way to open a model, wherever it is: a file, a header, a recipe or a case folder.

The readers of other formats are imported only when they are needed, to keep a start quick.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from circle_tools import format
from circle_tools.errors import InputError, located
from circle_tools.format.bindings import ModelT
from circle_tools.format.recognition import is_model
from circle_tools.graph import Model
from circle_tools.support import files

if TYPE_CHECKING:
    from circle_tools.tosa.graph import Graph


def load(source: format.Source | ModelT, case: str | int | None = None) -> Model:
    """Read a model from bytes, from a `ModelT`, or from any path that the commands take.

    That is a circle or TFLite file, a C source or header, a recipe, a case folder, an nnpackage or
    a TOSA graph. `case` names or numbers the model, where there are several. The model has its own
    copy of the bytes, whatever later happens to the file.
    """
    if isinstance(source, str | os.PathLike):
        return open_model(Path(source), None if case is None else str(case), maps=False)
    if case is not None:
        raise InputError("bytes hold one model, so there is no case to choose")
    return format.load(source)


def open_model(path: Path, case: str | None = None, *, maps: bool = True) -> Model:
    """Open the model at a path.

    A command that runs the model turns `maps` off, so that it keeps its weights to the end.
    """
    source = open_source(path, case, maps=maps)
    if isinstance(source, Model):
        return source
    from circle_tools.tosa.export import export

    with located(path):
        return export(source)


def open_source(path: Path, case: str | None = None, *, maps: bool = True) -> "Model | Graph":
    """Open a path as `open_model` does, but let a TOSA graph stay one."""
    if os.path.isfile(path / "desc.json"):
        from circle_tools.importers.tosa import Folder

        return Folder(path).graph()
    if path.is_dir():  # A case folder stands for its model.
        path = next(
            (it for it in (path / "model.circle", path / "model.tflite") if it.is_file()), path
        )
    if case is not None:
        from circle_tools.format.nnpackage import Package

        with located(path):
            package = Package.at(path)
            chosen = package.model_bytes(case) if package else None
        if chosen is not None:
            return format.parse(chosen if maps else files.unmapped(chosen), str(path))
    data, name = format.read(path, maps=maps)
    if case is None and is_model(data):
        return format.parse(data, name)
    from circle_tools.importers import tosa
    from circle_tools.importers.document import Document
    from circle_tools.importers.sources import read_model

    document = Document(path, data)
    with located(path):
        if case is None and tosa.is_graph(document):
            return tosa.read_graph(document)
    return read_model(document, case)
