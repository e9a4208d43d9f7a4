"""What a case is beside its model and tensors, as JSON: for `case.json` and for headers."""

from dataclasses import replace
from typing import Any

import numpy as np

from circle_tools.cases.case import Case
from circle_tools.cases.tolerance import Tolerance
from circle_tools.errors import FileError
from circle_tools.numerics import Array
from circle_tools.runtimes import PROFILES
from circle_tools.support.text import counted, listed, parse_json

HEADER_MARK = "circle-tools case:"
"""In a header, a comment holds the JSON after these words."""

_VERSION = 1
_FIELDS = {
    "version": int,
    "name": str,
    "profile": str,
    "negative": bool,
    "target": str,
    "tolerances": list,
}
_BOUNDS = {"absolute": int | float | list, "relative": int | float, "ulps": int}


def facts_of(case: Case) -> dict[str, Any]:
    tolerances = [
        {key: np.asarray(bound).tolist() for key, bound in vars(it).items() if np.any(bound)}
        for it in case.tolerances
    ]
    values = _VERSION, case.name, case.profile, case.is_negative, case.target, tolerances
    return {key: value for key, value in zip(_FIELDS, values, strict=True) if value}


def with_facts(case: Case, text: str | bytes) -> Case:
    facts = parse_json(text)
    if isinstance(facts, dict) and facts.get("version", _VERSION) != _VERSION:
        raise FileError(f"expected version {_VERSION}, found {facts['version']!r}")
    _check_fields(facts, _FIELDS)
    for key in facts.keys() & {"profile", "target"}:
        PROFILES.named(facts[key])
    tolerances = facts.get("tolerances", [])
    if tolerances and len(tolerances) != len(case.expected):
        found = counted(len(tolerances), "tolerance")
        raise FileError(f"found {found} for {counted(len(case.expected), 'expected output')}")
    return replace(
        case,
        name=facts.get("name", case.name),
        profile=facts.get("profile", "tflm"),
        is_negative=facts.get("negative", False),
        target=facts.get("target"),
        tolerances=list(map(_tolerance, tolerances, case.expected)),
    )


def _tolerance(bounds: Any, expected: Array) -> Tolerance:
    _check_fields(bounds, _BOUNDS)
    try:
        numbers = {key: np.array(bound, np.float64) for key, bound in bounds.items()}
        if not all((it >= 0).all() for it in numbers.values()):
            raise FileError("a tolerance must be 0 or more")
        if isinstance(bounds.get("absolute"), list):
            bounds = bounds | {"absolute": numbers["absolute"].reshape(expected.shape)}
    except (ValueError, TypeError, OverflowError):
        shape = list(expected.shape)
        raise FileError(f"a tolerance is a number, or numbers of shape {shape}") from None
    return Tolerance(**bounds)


def _check_fields(found: object, kinds: dict[str, Any]) -> None:
    if not isinstance(found, dict):
        raise FileError(f"expected an object, found {type(found).__name__}")
    for key, value in found.items():
        if key not in kinds:
            raise FileError(f"expected {listed(kinds)}, found the field {key!r}")
        if not isinstance(value, kinds[key]):
            raise FileError(f"the field {key!r} cannot be {value!r:.40}")
