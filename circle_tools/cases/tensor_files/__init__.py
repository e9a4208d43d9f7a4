"""Read tensors from the files that users have, and write results to the files that they want."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from circle_tools import files
from circle_tools.cases.tensor_files import images, json_tensor, npy, numbers
from circle_tools.cases.tensor_files.conversion import (
    Conversion,
    as_samples,
    from_bytes,
    pixels_hint,
)
from circle_tools.errors import FileError, InputError, located
from circle_tools.graph import Tensor
from circle_tools.numerics import Array
from circle_tools.text import counted, listed

__all__ = ["Conversion", "read_array", "read_inputs", "read_samples"]

Ends: TypeAlias = Sequence[tuple[str, Tensor]]
"""A model's inputs or outputs, each with its name."""

AS_IS = Conversion()
_TEXT_SUFFIXES = ".csv", ".tsv", ".txt"
_BUNDLE_SUFFIXES = ".npz", ".h5", ".hdf5"


def read_array(path: files.PathLike) -> Array:
    """The array of a .npy or .json file."""
    data = files.read(path)
    with located(path):
        return json_tensor.parse(data) if Path(path).suffix.lower() == ".json" else npy.parse(data)


def read_inputs(
    ends: Ends, sources: Sequence[str], conversion: Conversion = AS_IS
) -> list[list[Array]]:
    """Samples, each with an array for every input, from sources such as "x.npy" or "name=x.npy".

    One source may stand for all inputs: an archive, a case folder, or the prefix of numbered files.
    """
    if len(sources) == 1 and (samples := _read_all(ends, Path(sources[0]), conversion)):
        return samples
    columns = [
        read_samples(path, tensor, conversion, name)
        for (name, tensor), path in zip(ends, _assigned(ends, sources), strict=True)
    ]
    return _rows(ends, columns)


def read_samples(
    path: Path, tensor: Tensor, conversion: Conversion = AS_IS, name: str | None = None
) -> list[Array]:
    """One tensor's values in a file, or in each file of a folder."""
    if path.is_dir():
        return [
            it for file in _listing(path) for it in read_samples(file, tensor, conversion, name)
        ]
    data, suffix = files.read(path), path.suffix.lower()
    if suffix in _BUNDLE_SUFFIXES:
        with located(path):
            ends = [(tensor.name if name is None else name, tensor)]
            return [value for [value] in _parse_bundle(data, suffix, ends, conversion)]
    with located(path), located(name is not None and f"input {name!r}"):
        if not data and tensor.size:
            raise FileError("the file is empty")
        if suffix == ".npy" or data[: len(npy.MAGIC)] == npy.MAGIC:
            values = conversion.apply(npy.parse(data), tensor)
        elif suffix == ".json":
            values = conversion.apply(json_tensor.parse(data), tensor, is_typed=False)
        elif suffix in _TEXT_SUFFIXES:
            values = _parse_text(data, tensor, conversion)
        elif suffix in images.SUFFIXES:
            if not conversion.pixels:
                raise InputError(f"say how to scale the image: {pixels_hint(tensor)}")
            values = conversion.apply(images.parse(data, tensor.shape), tensor)
        else:
            raw = from_bytes(np.frombuffer(data, np.uint8), conversion.raw_type(tensor), tensor)
            values = conversion.apply(raw[0, ...], tensor)
        return as_samples(values, tensor)


def _parse_text(data: memoryview, tensor: Tensor, conversion: Conversion) -> Array:
    is_real = tensor.type.is_float or conversion.takes_reals(tensor)
    text = str(data, "utf-8-sig", "replace")
    if "\0" in text:
        raise FileError("this is no UTF-8 text; save it as UTF-8, or name raw bytes .bin")
    values = numbers.parse(text, tensor.size, is_real=is_real)
    if values.ndim == 1:
        wanted = f"{tensor.type}{list(tensor.shape)}"
        raise InputError(f"{wanted} takes {tensor.size:,} numbers, found {values.size:,}")
    return conversion.apply(values, tensor, is_typed=False).reshape(-1, *tensor.shape)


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
        elif "=" in source and not Path(source).exists():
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
    if path.suffix.lower() in _BUNDLE_SUFFIXES and path.is_file():
        data = files.read(path)
        with located(path):
            return _parse_bundle(data, path.suffix.lower(), ends, conversion)
    if path.is_file():
        return None
    # A case folder, circle-interpreter's files, and onert_run's.
    for start, end in (f"{path}/input_", ".npy"), (str(path), ""), (f"{path}.", ""):
        if Path(f"{start}0{end}").is_file():
            paths = [Path(f"{start}{index}{end}") for index in range(len(ends))]
            if Path(f"{start}{len(ends)}{end}").exists():
                return None
            pairs = zip(ends, paths, strict=True)
            return _rows(ends, [read_samples(it, end[1], conversion, end[0]) for end, it in pairs])
    if path.is_dir() and len(ends) > 1:
        samples = [_read_all(ends, entry, conversion) for entry in _listing(path)]
        return [row for rows in samples for row in rows or ()] if all(samples) else None
    return None


def _parse_bundle(
    data: memoryview, suffix: str, ends: Ends, conversion: Conversion
) -> list[list[Array]]:
    if suffix == ".npz":
        arrays = npy.parse_archive(data)
        names, samples, is_raw = list(arrays), [list(arrays.values())], False
    else:
        from circle_tools.cases.tensor_files import hdf5

        names, samples, is_raw = hdf5.parse(data)
    return [row for it in samples for row in _bundle_rows(ends, names, it, conversion, is_raw)]


def _bundle_rows(
    ends: Ends, names: list[str], arrays: list[Array], conversion: Conversion, is_raw: bool
) -> list[list[Array]]:
    """By name if the file names every tensor, else in order."""
    wanted = [name for name, _ in ends]
    if len(names) == len(arrays) and set(wanted) <= set(names) and len(set(wanted)) == len(wanted):
        arrays = [arrays[names.index(name)] for name in wanted]
    elif len(arrays) != len(ends) or any(
        it in wanted and it != at for it, at in zip(names, wanted, strict=False)
    ):
        found = f" ({listed(map(repr, names), 'and')})" if names else ""
        raise InputError(
            f"expected {listed(map(repr, wanted), 'and')}, by name or in order, "
            f"found {counted(len(arrays), 'array')}{found}"
        )
    columns = []
    for (name, tensor), values in zip(ends, arrays, strict=True):
        with located(f"tensor {name!r}"):
            if is_raw:
                data = np.frombuffer(values.tobytes(), np.uint8)
                values = from_bytes(data, conversion.raw_type(tensor), tensor)[0, ...]
            columns.append(as_samples(conversion.apply(values, tensor), tensor))
    return _rows(ends, columns)


def _listing(folder: Path) -> list[Path]:
    """In the order that people expect: 2 before 10."""

    def natural(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    entries = [entry for entry in files.listing(folder) if not entry.name.startswith(".")]
    if not entries:
        raise FileError(f"{folder}: the folder is empty")
    return sorted(entries, key=natural)
