"""Reading and writing users' files, with errors that name them."""

import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from circle_tools.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]

# Smaller files are copied, which leaves other programs free to rewrite them.
_MAP_FROM = 32 * 2**20


def read(path: PathLike) -> memoryview:
    """The file's bytes. A large file is mapped, so that only the parts in use take memory."""
    with naming(path), open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size >= _MAP_FROM:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return memoryview(file.read())


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    with naming(path):
        # Renaming would destroy a device or a pipe, or the file that /dev/stdout stands for.
        if os.fspath(path) == "/dev/stdout" or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as device:
                yield device
            return
        target = Path(path).resolve()
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with open(partial, "xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def is_inside(path: Path, folder: Path) -> bool:
    """With links followed. `Path.resolve` would raise for a circle of them."""
    return Path(os.path.realpath(folder)) in Path(os.path.realpath(path)).parents


def listing(folder: Path) -> list[Path]:
    with naming(folder):
        return sorted(folder.iterdir())


def make_folder(path: PathLike) -> None:
    with naming(path):
        os.makedirs(path, exist_ok=True)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"{os.fspath(path)}: {(error.strerror or str(error)).lower()}") from error
