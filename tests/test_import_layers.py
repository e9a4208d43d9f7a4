"""Each part of the package imports only from those before it, even inside a function."""

import ast

import pytest

from tests.support import ROOT

LAYERS = [
    *("errors", "text", "limits", "files", "archives", "extras", "numerics", "graph", "format"),
    *("ops", "verifier", "builder", "executor", "tosa", "cases", "importers", "analysis", "emit"),
    *("bindings", "cli", "__main__", "__init__"),
]
PACKAGE = ROOT / "circle_tools"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted(it.stem for it in PACKAGE.iterdir() if it.stem not in ("py", "__pycache__"))
)
def test_imports_go_down(part):
    allowed = {*LAYERS[: LAYERS.index(part) + 1], "__version__"}
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    upward = {
        f"{path.name}: {name}"
        for path in paths
        for name in imported(path)
        if name.startswith("circle_tools.") and name.split(".")[1] not in allowed
    }
    assert paths and not upward
