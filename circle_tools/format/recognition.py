"""Tell a model from the files that people give in place of one."""

from circle_tools.errors import FileError
from circle_tools.format.dialects import DIALECTS, Dialect

_OTHER_FILES = {
    (b"version https://git-lfs",): "a Git LFS pointer; `git lfs pull` fetches the real file",
    (b"<!doctype", b"<html", b"<?xml"): "a web page; download the raw file instead",
    (b"pk\3\4",): "a ZIP archive; unpack it first",
    (b"\x1f\x8b", b"bzh", b"\xfd7zxz", b"7z\xbc\xaf"): "a compressed archive; unpack it first",
    (b"\x93numpy",): "a numpy array",
    (b"\x89hdf",): "an HDF5 file",
}


def is_model(data: memoryview) -> bool:
    return any(data[4:8] == dialect.identifier for dialect in DIALECTS.values())


def dialect_of(data: memoryview) -> Dialect:
    """The format comes from the identifier, never from the file's name."""
    identifier = bytes(data[4:8])
    for dialect in DIALECTS.values():
        if identifier == dialect.identifier:
            return dialect
    if not data:
        raise FileError("the file is empty")
    if other := other_kind(data):
        raise FileError(f"not a model, but {other}")
    if len(data) < 8:
        raise FileError(f"not a model, or one cut short: the file has only {len(data)} bytes")
    raise FileError(
        f"not a circle or TFLite model: bytes 4 to 7 are {identifier!r}, not CIR0 or TFL3"
    )


def other_kind(data: memoryview) -> str | None:
    """What the file is, if it is one of the usual mistakes."""
    start = bytes(data[:256]).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return next((kind for marks, kind in _OTHER_FILES.items() if start.startswith(marks)), None)
