"""ONE's nnpackage: a folder or ZIP archive with `metadata/MANIFEST`, which names its model."""

import json
import os
import re
from pathlib import Path, PurePosixPath

from circle_tools import archives, files
from circle_tools.errors import FileError, UnsupportedError, located

_MANIFEST = "metadata/MANIFEST"
_NO_NAME = re.compile(r"[\0\ud800-\udfff]")


class Package:
    """`data` is None for a folder. Members are named from the package's root."""

    def __init__(self, path: str, data: memoryview | None) -> None:
        self.path = Path(path)
        self._archive = None if data is None else archives.Archive(data)
        # An archive may hold the package's folder itself.
        names = self._archive.members if self._archive else {}
        roots = (it.removesuffix(_MANIFEST) for it in names if f"/{it}".endswith(f"/{_MANIFEST}"))
        self._root = min(roots, key=len, default="")

    @classmethod
    def of(cls, path: str, data: memoryview | None) -> "Package | None":
        if data is not None and data[: len(archives.MAGIC)] != archives.MAGIC:
            return None
        package = cls(path, data)
        return package if package.has(_MANIFEST) else None

    def has(self, name: str) -> bool:
        if self._archive:
            return self._root + name in self._archive.members
        return os.path.isfile(self.path / name)

    def read(self, name: str) -> memoryview:
        member = PurePosixPath(name.replace("\\", "/"))
        is_inside = not (member.is_absolute() or ".." in member.parts) and not _NO_NAME.search(name)
        if is_inside and self._archive:
            return memoryview(self._archive.read(f"{self._root}{member}"))
        if not is_inside or not files.is_inside(self.path / member, self.path):
            raise FileError(f"{name!r} lies outside the package")
        return files.read(self.path / member)

    def model_bytes(self) -> memoryview:
        with located(_MANIFEST):
            try:
                manifest = json.loads(bytes(self.read(_MANIFEST)))
            except (ValueError, RecursionError) as error:
                raise FileError(f"not JSON: {error}") from None
            match manifest:
                case {"models": [str(name)]}:
                    return self.read(name)
                case {"models": [_, *_] as names} if names[1:]:
                    raise UnsupportedError(f"it joins {len(names)} models; give one of their files")
            raise FileError('expected "models" with the name of a file')
