"""Dump folders: `<tensor index>.npy` or `<tensor index>.bin` for any tensors of a subgraph."""

from collections.abc import Mapping
from pathlib import Path

from circle_tools.errors import FileError, InputError, located
from circle_tools.graph import Subgraph, Tensor
from circle_tools.numerics import Array
from circle_tools.support import files
from circle_tools.tensor_files import Conversion, npy, read_array, read_samples
from circle_tools.tensor_files.writing import write_folder


def write_dump(folder: Path, subgraph: Subgraph, values: Mapping[Tensor, Array]) -> None:
    tensors = {index: tensor for index, tensor in enumerate(subgraph.tensors) if tensor in values}
    # Release 0.1 did not mark its files, so its dump is known by having every tensor of the run.
    is_dump = all(
        _holds(folder / f"{index}.npy", tensor, values[tensor]) for index, tensor in tensors.items()
    )
    arrays = {index: values[tensor] for index, tensor in tensors.items()}
    write_folder(folder, "", arrays, looks_ours=is_dump)


def _holds(path: Path, tensor: Tensor, values: Array) -> bool:
    try:
        found = npy.parse(files.earlier_bytes(path))
    except FileError:
        return False
    # Strings, and the types that numpy lacks, are saved as bytes.
    has_type = found.dtype == values.dtype or found.dtype.kind in "SV"
    is_resized = tensor.shape != values.shape or tensor.is_dynamic
    return has_type and (found.shape == values.shape or (is_resized and found.ndim == values.ndim))


def read_dump(folder: Path, subgraph: Subgraph, *, cast: bool = False) -> dict[Tensor, Array]:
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
        values[tensor] = _read_tensor(path, tensor, Conversion(cast=cast))
    if not values:
        raise FileError(f"{folder}: no file is named <tensor index>.npy or <tensor index>.bin")
    return values


def _read_tensor(path: Path, tensor: Tensor, conversion: Conversion) -> Array:
    if path.suffix.lower() == ".npy":
        array = read_array(path)
        with located(path):
            array = conversion.apply(array, tensor)
        is_flat = array.ndim == 1 and array.size == tensor.size
        if is_flat or (array.ndim == len(tensor.shape) and tensor.is_dynamic):
            return array.reshape(tensor.shape) if is_flat else array
    first, *others = read_samples(path, tensor, conversion)
    if others:
        raise InputError(f"{path}: expected one {tensor}, found {len(others) + 1} of them")
    return first
