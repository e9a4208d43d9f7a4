"""A model's inputs from what the user names: files, folders, archives and numbered files."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from circle_tools.errors import CircleToolsWarning, FileError, InputError, located
from circle_tools.graph import Tensor
from circle_tools.numerics import Array
from circle_tools.support import files
from circle_tools.support.text import counted, listed
from circle_tools.tensor_files import hdf5, literals, npy, reading
from circle_tools.tensor_files.conversion import Conversion
from circle_tools.tensor_files.shapes import as_samples

Ends: TypeAlias = Sequence[tuple[str, Tensor]]
"""A model's inputs or outputs, each with its name."""

_BUNDLE_SUFFIXES = ".npz", ".h5", ".hdf5"
_CASE_FILE = re.compile(r"expected_\d+\.npy|case\.json", re.IGNORECASE)
_SYSTEM_FILES = "thumbs.db", "desktop.ini"


class Named(list[Array]):
    """A sample's arrays, with the name of the file that it came from."""

    def __init__(self, arrays: Iterable[Array], name: str) -> None:
        super().__init__(arrays)
        self.name = name


def read_inputs(
    ends: Ends, sources: Sequence[str], conversion: Conversion | None = None
) -> list[list[Array]]:
    """Samples, each with an array for every input, from sources such as "x.npy" or "name=x.npy".

    One source may stand for all inputs: an archive, a case folder, or the prefix of numbered files.
    For a single input, each source holds more samples. Numbers may stand in place of a file.
    """
    conversion = conversion or Conversion()
    samples = _read_all(ends, Path(sources[0]), conversion) if len(sources) == 1 else None
    if len(ends) == 1 and sources[1:]:
        samples = _read_in_turn(ends, sources, conversion)
    if not samples:
        samples = _read_each(ends, _assigned(ends, sources), conversion)
    with located(listed(sources, "and")):
        conversion.check_used()
    return samples


def read_samples(
    path: Path, tensor: Tensor, conversion: Conversion | None = None, name: str | None = None
) -> list[Array]:
    """One tensor's values in a file, or in each file of a folder."""
    return [value for [value] in _column(path, tensor, conversion or Conversion(), name)]


def _column(path: Path, tensor: Tensor, conversion: Conversion, name: str | None) -> list[Named]:
    if os.path.isdir(path):
        return [it for file in _listing(path) for it in _column(file, tensor, conversion, name)]
    return _named([[value] for value in _read_file(path, tensor, conversion, name)], path)


def _named(samples: Sequence[list[Array]], path: Path) -> list[Named]:
    return [
        Named(sample, f"{path}[{at}]" if len(samples) > 1 else str(path))
        for at, sample in enumerate(samples)
    ]


def _is_literal(path: files.PathLike) -> bool:
    return not os.path.lexists(path) and literals.count(os.fspath(path)) > 0


def _read_in_turn(ends: Ends, sources: Sequence[str], conversion: Conversion) -> list[list[Array]]:
    """For one input. Numbers that are no samples by themselves are one together."""
    if all(_is_literal(it) and literals.count(it) < ends[0][1].size for it in sources):
        sources = [" ".join(sources)]
    return [row for it in sources for row in _read_each(ends, _assigned(ends, [it]), conversion)]


def _read_file(path: Path, tensor: Tensor, conversion: Conversion, name: str | None) -> list[Array]:
    if name is not None and _is_literal(path):
        with located(f"input {name!r}"):
            return as_samples(literals.parse(str(path), tensor, conversion), tensor)
    data, suffix = files.read(path), path.suffix.lower()
    with located(path):
        if suffix in _BUNDLE_SUFFIXES:
            ends = [(tensor.name if name is None else name, tensor)]
            return [value for [value] in _parse_bundle(data, suffix, ends, conversion)]
        with located(name is not None and f"input {name!r}"):
            return as_samples(reading.parse(data, path, tensor, conversion), tensor)


def _read_each(ends: Ends, paths: Sequence[Path], conversion: Conversion) -> list[list[Array]]:
    columns = [
        _column(path, tensor, conversion, name)
        for (name, tensor), path in zip(ends, paths, strict=True)
    ]
    rows = _rows(ends, [[value for [value] in column] for column in columns])
    if not columns:
        return rows
    longest = next(column for column in columns if len(column) == len(rows))
    return [Named(row, it.name) for row, it in zip(rows, longest, strict=True)]


def _assigned(ends: Ends, sources: Sequence[str]) -> list[Path]:
    """A path for each input: those that are named, and the rest in order."""
    names = [name for name, _ in ends]
    named: dict[int, Path] = {}
    unnamed = []
    for source in sources:
        name = max((it for it in names if source.startswith(f"{it}=")), key=len, default=None)
        if name is not None and names.index(name) in named:
            raise InputError(f"input {name!r} is given twice")
        if name is not None:
            named[names.index(name)] = Path(source[len(name) + 1 :])
        elif "=" in source and not os.path.exists(source):
            known = listed(map(repr, names), "and")
            raise InputError(
                f"no input is named {source.partition('=')[0]!r}; the model has {known}"
            )
        else:
            unnamed.append(Path(source))
    if len(sources) != len(ends):
        wanted = listed((f"{name!r} {it.type}{list(it.shape)}" for name, it in ends), "and")
        raise InputError(
            f"the model takes {counted(len(ends), 'input')} ({wanted}), "
            f"found {counted(len(sources), 'file')}"
        )
    return [named.get(index) or unnamed.pop(0) for index in range(len(ends))]


def _rows(ends: Ends, columns: list[list[Array]]) -> list[list[Array]]:
    """An input with a single sample keeps it for all the samples of the others."""
    count = max(map(len, columns), default=1)
    for (name, _), column in zip(ends, columns, strict=True):
        if len(column) not in (1, count):
            raise InputError(f"input {name!r} has {len(column)} samples, but another has {count}")
    return [[column[index % len(column)] for column in columns] for index in range(count)]


def _read_all(ends: Ends, path: Path, conversion: Conversion) -> list[list[Array]] | None:
    """The samples of a source that stands for all inputs, or None if it is no such source."""
    if os.path.isfile(path):
        if path.suffix.lower() not in _BUNDLE_SUFFIXES:
            return None
        data = files.read(path)
        with located(path):
            return [*_named(_parse_bundle(data, path.suffix.lower(), ends, conversion), path)]
    # The files of circle-interpreter, and those of onert_run.
    prefix = next((text for text in (str(path), f"{path}.") if os.path.isfile(f"{text}0")), None)
    if os.path.isdir(path):
        if prefix and not os.path.isfile(path / "input_0.npy"):
            raise InputError(
                f"{path} is a folder and the prefix of {prefix}0; name the files themselves"
            )
        return _read_folder(ends, path, conversion)
    if prefix is None:
        return None
    pattern = re.escape(os.path.basename(prefix)) + r"(0|[1-9]\d*)"
    with located(path):
        paths = _one_for_each(ends, _numbered(files.listing(path.parent), pattern))
    return _read_each(ends, paths, conversion)


def _read_folder(ends: Ends, folder: Path, conversion: Conversion) -> list[list[Array]] | None:
    """A folder of `input_N.npy`, or one with a source for each sample."""
    entries = _listing(folder)
    numbered = _numbered(entries, r"input_(0|[1-9]\d*)\.npy")
    if 0 not in numbered:
        if len(ends) < 2:
            return None
        samples = [_read_all(ends, entry, conversion) for entry in entries]
        return [row for rows in samples for row in rows or ()] if all(samples) else None
    is_case = any(_CASE_FILE.fullmatch(entry.name) for entry in entries)
    has_model = any(entry.stem.lower() == "model" for entry in entries)
    if is_case or len(ends) != 1 or (has_model and len(numbered) == 1):
        with located(folder):
            paths = _one_for_each(ends, numbered)
        return _read_each(ends, paths, conversion)
    # With one input, the numbers count samples.
    paths = [entry for entry in entries if entry.name.lower().startswith("input")]
    if others := [entry.name for entry in entries if not entry.name.lower().startswith("input")]:
        left_out = f"{counted(len(others), 'other file')}, such as {others[0]}"
        message = f"{folder}: read the files named input, and left out {left_out}"
        warnings.warn(message, CircleToolsWarning, stacklevel=2)
    return [row for path in paths for row in _read_each(ends, [path], conversion)]


def _numbered(entries: Sequence[Path], pattern: str) -> dict[int, Path]:
    matches = ((re.fullmatch(pattern, entry.name), entry) for entry in entries)
    return {int(found[1]): entry for found, entry in matches if found}


def _one_for_each(ends: Ends, numbered: dict[int, Path]) -> list[Path]:
    numbers = sorted(numbered)
    if numbers != [*range(len(ends))]:
        raise InputError(
            f"the model takes {counted(len(ends), 'input')}, numbered from 0, found "
            + listed([numbered[number].name for number in numbers[: len(ends) + 3]], "and")
        )
    return [numbered[number] for number in numbers]


def _parse_bundle(
    data: memoryview, suffix: str, ends: Ends, conversion: Conversion
) -> list[list[Array]]:
    if suffix == ".npz":
        arrays = npy.parse_archive(data)
        names, samples, is_raw = list(arrays), [list(arrays.values())], False
    else:
        names, samples, is_raw = hdf5.parse(data)
    rows = []
    for sample in samples:
        columns = []
        for (name, tensor), values in zip(ends, _in_order(ends, names, sample), strict=True):
            with located(f"tensor {name!r}"):
                if is_raw:
                    raw = np.frombuffer(values.tobytes(), np.uint8)
                    values = reading.from_raw(raw, tensor, conversion)
                else:
                    values = values if suffix == ".npz" else hdf5.restored(values, tensor)
                    values = conversion.apply(values, tensor)
                columns.append(as_samples(values, tensor))
        rows += _rows(ends, columns)
    return rows


def _in_order(ends: Ends, names: list[str], arrays: list[Array]) -> list[Array]:
    """An array for each input: by name if the file names every tensor, else in order."""
    wanted = [name for name, _ in ends]
    if len(names) == len(arrays) and set(wanted) <= set(names) and len(set(wanted)) == len(wanted):
        return [arrays[names.index(name)] for name in wanted]
    if len(arrays) != len(ends) or any(
        it in wanted and it != at for it, at in zip(names, wanted, strict=False)
    ):
        found = f" ({listed(map(repr, names), 'and')})" if names else ""
        raise InputError(
            f"expected {listed(map(repr, wanted), 'and')}, by name or in order, "
            f"found {counted(len(arrays), 'array')}{found}"
        )
    numbered = [parts for it in names if (parts := re.fullmatch(r"(\D*)(\d{1,9})", it))]
    if len(numbered) == len(arrays) and len({it[1] for it in numbered}) == 1:
        return [arrays[at] for at in np.argsort([int(it[2]) for it in numbered], kind="stable")]
    return arrays


def _listing(folder: Path) -> list[Path]:
    """In the order that people expect: 2 before 10."""

    def natural(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    entries = [
        entry
        for entry in files.listing(folder)
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_FILES
    ]
    if not entries:
        raise FileError(f"{folder}: the folder is empty")
    return sorted(entries, key=natural)
