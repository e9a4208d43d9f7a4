"""numpy's own files: .npy, and .npz archives of those."""

import io
import math
import tokenize
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from circle_tools import archives
from circle_tools.errors import FileError, located
from circle_tools.numerics import Array

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 2**16


def parse(data: bytes | memoryview) -> Array:
    """Unlike `np.load`, this checks the size before it allocates, and copies nothing."""
    stream = io.BytesIO(data[:_LONGEST_HEADER])
    try:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        shape, is_fortran, dtype = (
            np.lib.format.read_array_header_1_0(stream)
            if is_first_version
            else np.lib.format.read_array_header_2_0(stream)
        )
        if dtype.hasobject:
            raise FileError("it holds pickled Python objects, which are never loaded")
        needed, found = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
        if found < needed:
            raise FileError(
                f"the file is cut short: {dtype}{list(shape)} takes {needed} bytes, found {found}"
            )
        values: Array = np.ndarray(
            shape, dtype, data, stream.tell(), order="F" if is_fortran else "C"
        )
    except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise FileError(f"this is no valid .npy file: {str(error)[:80]}") from None
    return values.astype(dtype.newbyteorder("="), copy=False)


def parse_archive(data: bytes | memoryview) -> dict[str, Array]:
    arrays = {}
    archive = archives.Archive(data)
    for name in archive.names:
        with located(name):
            arrays[name.removesuffix(".npy")] = parse(archive.read(name))
    return arrays


def write(file: BinaryIO, values: Array) -> None:
    """Strings are stored as fixed-width bytes, which load without pickle."""
    if values.dtype.name == "float8_e5m2":  # It calls itself "f1", which numpy cannot read back.
        values = values.view("V1")
    np.lib.format.write_array(file, values.astype(bytes) if values.dtype == object else values)


def write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            # A ZipInfo has a fixed date, so the same arrays give the same bytes.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                write(member, values)  # type: ignore[arg-type]
