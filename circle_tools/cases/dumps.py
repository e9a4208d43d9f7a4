"""Dump folders: `<tensor index>.npy` or `<tensor index>.bin` for any tensors of a subgraph."""

from collections.abc import Mapping
from pathlib import Path

from circle_tools import files
from circle_tools.cases.tensor_files import npy, read_array, read_samples
from circle_tools.errors import FileError, InputError
from circle_tools.graph import Subgraph, Tensor
from circle_tools.numerics import Array


def write_dump(folder: Path, subgraph: Subgraph, values: Mapping[Tensor, Array]) -> None:
    files.make_folder(folder)
    for index, tensor in enumerate(subgraph.tensors):
        if tensor in values:
            with files.replacing(folder / f"{index}.npy") as file:
                npy.write(file, values[tensor])


def read_dump(folder: Path, subgraph: Subgraph) -> dict[Tensor, Array]:
    """A device does not know shapes, so flat arrays are taken too."""
    values: dict[Tensor, Array] = {}
    for path in files.listing(folder):
        if not path.stem.isdecimal() or path.suffix.lower() not in (".npy", ".bin", ".csv", ".txt"):
            continue
        if int(path.stem) >= len(subgraph.tensors):
            count = len(subgraph.tensors)
            raise InputError(f"{path}: there is no tensor {path.stem}; the model has {count}")
        tensor = subgraph.tensors[int(path.stem)]
        if tensor in values:
            raise InputError(f"{path}: another file also holds tensor {int(path.stem)}")
        values[tensor] = _read_tensor(path, tensor)
    if not values:
        raise FileError(f"{folder}: no file is named <tensor index>.npy or <tensor index>.bin")
    return values


def _read_tensor(path: Path, tensor: Tensor) -> Array:
    if path.suffix.lower() == ".npy" and (array := read_array(path)).dtype == tensor.type.dtype:
        is_flat = array.ndim == 1 and array.size == tensor.size
        if is_flat or (array.ndim == len(tensor.shape) and tensor.is_dynamic):
            return array.reshape(tensor.shape) if is_flat else array
    first, *others = read_samples(path, tensor)
    if others:
        raise InputError(f"{path}: expected one {tensor}, found {len(others) + 1} of them")
    return first
