"""ZIP archives, read in memory: no name in one ever becomes a path."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from circle_tools import limits
from circle_tools.errors import FileError

MAGIC = b"PK\x03\x04"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, OverflowError),
    RuntimeError,  # For an encrypted member or an unknown compression.
)


class Archive:
    def __init__(self, data: bytes | memoryview) -> None:
        with _damage_named():
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        limits.UNPACKED_BYTES.check(sum(it.file_size for it in members), "unpacking the archive")
        self.names = [it.filename for it in members if not it.filename.endswith("/")]

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise FileError(f"the archive has no {name}")
        with _damage_named(), self._zip.open(name) as member:
            return member.read(self._zip.getinfo(name).file_size + 1)


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise FileError(f"the ZIP archive is cut short or damaged: {error}") from None
