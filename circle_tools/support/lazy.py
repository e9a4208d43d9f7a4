"""Re-exports that are listed once, in a stub that type checkers read too."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def exports(init: str) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the stub beside its `init` file."""
    stub = Path(init).with_suffix(".pyi").read_text("utf-8")
    homes = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", stub)}

    package = Path(init).parent.name

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if homes[name] == package:
            return import_module(f"{package}.{name}")
        return getattr(__import__(homes[name], fromlist=[name]), name)

    # `import *` leaves out the package's own modules, which may be slow to import.
    return find, lambda: sorted(homes), [name for name in homes if homes[name] != package]
