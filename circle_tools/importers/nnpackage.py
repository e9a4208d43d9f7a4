"""An nnpackage with `metadata/tc/input.h5` and `expected.h5`, as a case."""

from pathlib import Path

from circle_tools import format
from circle_tools.cases.case import Case
from circle_tools.cases.tensor_files import hdf5
from circle_tools.errors import FileError, located
from circle_tools.format.nnpackage import Package
from circle_tools.importers.document import Document, FileFormat, FolderFormat
from circle_tools.numerics import Array

_INPUTS, _EXPECTED = "metadata/tc/input.h5", "metadata/tc/expected.h5"


def _cases(package: Package | None) -> list[Case]:
    if package is None or not package.has(_EXPECTED):
        return []

    def samples(name: str) -> list[list[Array]]:
        with located(name):
            return hdf5.parse(package.read(name)).samples

    model = format.parse(package.model_bytes(), "")
    inputs, expected, name = samples(_INPUTS), samples(_EXPECTED), package.path.absolute().stem
    if len(inputs) != len(expected):
        raise FileError(f"there are {len(inputs)} samples, but outputs for {len(expected)}")
    return [
        Case(f"{name}_{index}" if inputs[1:] else name, model, *pair, profile="litert")
        for index, pair in enumerate(zip(inputs, expected, strict=True))
    ]


def _folder_cases(folder: Path) -> list[Case]:
    with located(folder):
        return _cases(Package.of(str(folder), None))


def _archive(document: Document) -> Package | None:
    return Package.of(str(document.path), document.data)


ARCHIVE = FileFormat("an nnpackage archive", _archive, lambda it: _cases(_archive(it)))
FOLDER = FolderFormat("an nnpackage", lambda it: Package.of(str(it), None), _folder_cases)
