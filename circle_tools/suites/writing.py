"""A test suite on disk: case folders, and headers with their gtest file."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from circle_tools import ops
from circle_tools.cases.case import Case
from circle_tools.cases.folders import write_case
from circle_tools.codegen import c_text
from circle_tools.codegen.gtest import gtest_file
from circle_tools.codegen.header import header
from circle_tools.codegen.kernel_arguments import require_covered
from circle_tools.codegen.styles import kernel
from circle_tools.errors import CircleToolsWarning, InputError, UnsupportedError
from circle_tools.executor import Executor
from circle_tools.format import dialects
from circle_tools.runtimes import ONERT_MICRO, PROFILES, TFLM, Runtime
from circle_tools.support import files
from circle_tools.support.text import listed


class Style(NamedTuple):
    """One of the forms in which a suite is written."""

    name: str
    runtime: Runtime
    """The profile, unless another is asked for."""
    has_negatives: bool = True


KERNEL = Style("kernel", TFLM, has_negatives=False)
_STYLES = Style("onert-micro", ONERT_MICRO), Style("c", TFLM), KERNEL


def style_named(name: str, operators: Iterable[str] = ()) -> Style:
    """The style, if it can hold these operators."""
    styles = {style.name: style for style in _STYLES}
    if name.lower() not in styles:
        raise InputError(f"the style must be {listed(styles)}, found {name!r}")
    if styles[name.lower()] is KERNEL:
        require_covered(ops.named(operator).code for operator in operators)
    return styles[name.lower()]


def write_suite(folder: Path, title: str, cases: Sequence[Case], style: Style = _STYLES[0]) -> bool:
    """`<name>/` and `<name>.h` for each case; in onert-micro's style also `<Title>.test.cpp`.

    In the style kernel, the one header `<title>.h` has all cases. Tell whether any header was made.
    """
    files.make_folder(folder)
    with files.together():
        if style is KERNEL:
            return _write_tables(folder, title, cases)
        if style.name == "c":
            return sum(_write_case(folder, _as_tflite(case), style) for case in cases) > 0
        included = [case for case in cases if _write_case(folder, case, style)]
        stem = c_text.camel_case(c_text.identifier(title))
        files.write_text(folder / f"{stem}.test.cpp", gtest_file(title, included), mark="SweepTest")
        return bool(included)


def _write_tables(folder: Path, title: str, cases: Sequence[Case]) -> bool:
    uses, profile = [], PROFILES.named(cases[0].profile or str(KERNEL.runtime))
    for case in cases:
        write_case(_as_tflite(case), folder / c_text.identifier(case.name))
        known = Executor(case.model, str(profile)).trace(case.inputs)
        uses.append((case.name, case.model, case.model.main.operators[-1], known))
    try:
        text = "".join(kernel.kernel_tables("sweep", uses, profile))
    except UnsupportedError as error:
        warnings.warn(f"{title} has no header: {error}", CircleToolsWarning, stacklevel=2)
        return False
    files.write_text(folder / f"{title.lower()}.h", text, mark=kernel.MARK)
    return True


def _as_tflite(case: Case) -> Case:
    """What only circle can express stays circle."""
    model = replace(case.model, format=dialects.holding(case.model, "tflite"))
    return replace(case, model=model)


def _write_case(folder: Path, case: Case, style: Style) -> bool:
    """Write its folder, and tell whether it got a header too."""
    name = c_text.identifier(case.name)
    write_case(case, folder / name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CircleToolsWarning)  # Known bugs are the point.
            text = header(
                case.model,
                case.inputs or None,
                style=style.name,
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
