"""Write tensors to the files that users want."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from circle_tools import files
from circle_tools.cases.tensor_files import npy
from circle_tools.errors import InputError
from circle_tools.graph import Tensor, packing
from circle_tools.numerics import Array

_TEXT_SUFFIXES = ".csv", ".tsv", ".txt"


def write_outputs(
    path: Path, ends: Sequence[tuple[str, Tensor]], samples: Sequence[Sequence[Array]]
) -> None:
    """By suffix. Several samples are stacked; raw outputs with no suffix go to PATH0, PATH1, ..."""
    suffix = path.suffix.lower()
    if suffix in (".h5", ".hdf5"):
        from circle_tools.cases.tensor_files import hdf5

        with files.replacing(path) as file:
            hdf5.write(file, [name for name, _ in ends], samples)
        return
    arrays = list(_stacked(ends, samples))
    if suffix == ".npz":
        with files.replacing(path) as file:
            npy.write_archive(file, {f"output_{at}": values for at, values in enumerate(arrays)})
        return
    if suffix and len(arrays) != 1:
        raise InputError(
            f"{path}: the model has {len(arrays)} outputs, so use .npz, .h5 or no suffix"
        )
    for index, ((_, tensor), values) in enumerate(zip(ends, arrays, strict=True)):
        with files.replacing(path if suffix else f"{path}{index}") as file:
            if suffix == ".npy":
                npy.write(file, values)
            elif suffix in _TEXT_SUFFIXES:
                rows = values.reshape(len(samples), values.size // len(samples))
                np.savetxt(file, rows, "%s", "\t" if suffix == ".tsv" else ",")
            else:
                file.write(packing.pack(values, tensor.type).tobytes())


def _stacked(
    ends: Sequence[tuple[str, Tensor]], samples: Sequence[Sequence[Array]]
) -> Iterator[Array]:
    for (name, _), column in zip(ends, zip(*samples, strict=True), strict=True):
        if len({values.shape for values in column}) > 1:
            raise InputError(f"the shape of output {name!r} varies by sample, so use .h5")
        yield np.stack(column) if len(column) > 1 else column[0]
