"""A test suite on disk: case folders, and headers with their gtest file."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from circle_tools.cases.case import Case
from circle_tools.cases.folders import write_case
from circle_tools.codegen import c_text
from circle_tools.codegen.gtest import gtest_file
from circle_tools.codegen.header import header
from circle_tools.errors import CircleToolsWarning, UnsupportedError
from circle_tools.support import files


def write_suite(folder: Path, title: str, cases: Sequence[Case]) -> None:
    """`<name>/` and `<name>.h` for each case, and `<Title>.test.cpp` for all."""
    files.make_folder(folder)
    with files.together():
        included = [case for case in cases if _write_case(folder, case)]
        stem = c_text.camel_case(c_text.identifier(title))
        files.write_text(folder / f"{stem}.test.cpp", gtest_file(title, included), mark="SweepTest")


def _write_case(folder: Path, case: Case) -> bool:
    """Write its folder, and tell whether it got a header too."""
    name = c_text.identifier(case.name)
    write_case(case, folder / name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CircleToolsWarning)  # Known bugs are the point.
            text = header(
                case.model,
                case.inputs or None,
                name=name,
                negative=case.is_negative,
                profile=case.profile,
            )
    except UnsupportedError as error:
        warnings.warn(f"{name} has no header: {error}", CircleToolsWarning, stacklevel=2)
        return False
    mark = "A negative test:" if case.is_negative else "by circle-tools"
    files.write_text(folder / f"{name}.h", text, mark=mark)
    return True
