"""The extras ask for a real runtime only where it has a wheel, as pip reads them."""

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement

from tests.support import ROOT


@pytest.mark.parametrize("extra", ["test", "dev"])
@pytest.mark.parametrize(
    ("system", "machine", "python", "runtimes"),
    [
        ("linux", "x86_64", "3.10", "litert tflm onert"),
        ("linux", "x86_64", "3.13", "litert tflm"),
        ("linux", "aarch64", "3.12", "litert onert"),
        ("darwin", "arm64", "3.13", "litert"),
        ("darwin", "x86_64", "3.13", ""),
        ("win32", "AMD64", "3.12", "litert"),
    ],
)
def test_runtimes_go_by_platform(extra, system, machine, python, runtimes):
    extras = ProjectMetadata(str(ROOT), PluginManager()).core.optional_dependencies
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    pins = {
        f"{wanted.name}{wanted.specifier}"
        for wanted in map(Requirement, extras[extra])
        if not wanted.marker or wanted.marker.evaluate(platform)
    }
    found = [name for name in ("litert", "tflm", "onert") if extras[name][0] in pins]
    assert found == runtimes.split()
