"""Case folders: `model.circle` or `.tflite`, `input_N.npy`, `expected_N.npy` and `case.json`."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from circle_tools import files, format
from circle_tools.cases.agreement import rounding_noise
from circle_tools.cases.case import Case
from circle_tools.cases.tolerance import Tolerance
from circle_tools.errors import FileError, located
from circle_tools.graph import Tensor
from circle_tools.numerics import Array
from circle_tools.text import listed

_VERSION = 1
_OWN_FILE = re.compile(
    r"model\.(circle|tflite)|(input|expected|tolerance)_\d+\.npy|case\.json", re.I
)
_FIELDS: dict[str, Any] = {
    "version": int,
    "name": str,
    "profile": str,
    "negative": bool,
    "target": str,
    "tolerances": list,
}
_BOUNDS: dict[str, Any] = {"absolute": int | float, "relative": int | float, "ulps": int}


def write_case(case: Case, folder: Path) -> None:
    """What an earlier case left in the folder is replaced; other files stay."""
    model_name = f"model.{case.model.format}"
    contents = {model_name: format.to_bytes(case.model)}
    arrays = {f"input_{index}.npy": it for index, it in enumerate(case.inputs)}
    arrays |= {f"expected_{index}.npy": it for index, it in enumerate(case.expected)}
    tolerances = []
    for index, tolerance in enumerate(case.tolerances):
        bounds = {key: getattr(tolerance, key) for key in _BOUNDS}
        if np.ndim(tolerance.absolute):
            arrays[f"tolerance_{index}.npy"] = np.asarray(bounds.pop("absolute"))
        tolerances.append({key: np.asarray(it).item() for key, it in bounds.items() if it})
    values = _VERSION, case.name, case.profile, case.is_negative, case.target, tolerances
    facts = {key: value for key, value in zip(_FIELDS, values, strict=True) if value}
    contents["case.json"] = f"{json.dumps(facts, indent=2)}\n".encode()
    for name, array in arrays.items():
        np.save(stream := BytesIO(), array.astype(bytes) if array.dtype == object else array)
        contents[name] = stream.getvalue()

    files.make_folder(folder)
    with files.naming(folder):
        for stale in _own_files(folder).values():
            stale.unlink()
    for name, content in contents.items():
        with files.replacing(folder / name) as file:
            file.write(content)


def is_case(folder: Path) -> bool:
    own = _own_files(folder)
    has_model = "model.circle" in own or "model.tflite" in own
    has_verdict = "case.json" in own or any(it.startswith("expected") for it in own)
    return has_model and (has_verdict or "expect" in _index_entry(folder))


def read_case(folder: Path) -> Case:
    own = _own_files(folder)
    model = format.load(own.get("model.circle") or own["model.tflite"])
    entry = {} if "case.json" in own else _index_entry(folder)
    facts = _read_facts(own["case.json"]) if "case.json" in own else {}
    with located(folder):
        ends = model.main.inputs, model.main.outputs
    inputs, expected = _arrays(own, "input", ends[0]), _arrays(own, "expected", ends[1])

    tolerances = [Tolerance(**bounds) for bounds in facts.get("tolerances", ())]
    if tolerances and len(tolerances) != len(expected):
        raise FileError(f"{folder}: {len(tolerances)} tolerances for {len(expected)} outputs")
    for index, tolerance in enumerate(tolerances):
        if path := own.get(f"tolerance_{index}.npy"):
            bounds = _load(path)
            if bounds.shape != expected[index].shape or bounds.dtype.kind not in "fiu":
                raise FileError(f"{path}: expected numbers of shape {list(expected[index].shape)}")
            tolerances[index] = replace(tolerance, absolute=bounds)
    if entry.get("expect") == "ok" and isinstance(allowed := entry.get("atol"), int | float):
        noises = map(rounding_noise, expected)
        tolerances = [replace(it, absolute=max(float(it.absolute), allowed)) for it in noises]
    is_limit = entry.get("expect") == "runtime-limit"
    return Case(
        facts.get("name", folder.resolve().name),
        model,
        inputs,
        expected,
        tolerances,
        facts.get("profile", "tflm"),
        is_negative=facts.get("negative", is_limit or entry.get("expect") == "reject"),
        target=facts.get("target", "onert-micro" if is_limit else None),
    )


def _own_files(folder: Path) -> dict[str, Path]:
    with files.naming(folder):
        return {it.name.lower(): it for it in folder.iterdir() if _OWN_FILE.fullmatch(it.name)}


def _arrays(own: dict[str, Path], prefix: str, tensors: Sequence[Tensor]) -> list[Array]:
    paths = [path for name, path in own.items() if name.startswith(prefix)]
    arrays = []
    for index in range(len(paths)):
        if f"{prefix}_{index}.npy" not in own:
            raise FileError(f"{paths[0].parent}: {prefix}_{index}.npy is missing")
        array = _load(own[f"{prefix}_{index}.npy"])
        if array.dtype.kind == "S":
            array = array.astype(object)
        elif array.dtype.kind == "V" and index < len(tensors):  # As numpy saves bfloat16.
            dtype = tensors[index].type.dtype
            array = array.view(dtype) if dtype.itemsize == array.itemsize else array
        arrays.append(array)
    return arrays


def _load(path: Path) -> Array:
    try:
        with files.naming(path):
            return np.array(np.lib.format.open_memmap(path, "r"))
    except ValueError as error:
        raise FileError(f"{path}: not a numpy array ({error})") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(bytes(files.read(path)))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path}: not JSON: {error}") from None


def _read_facts(path: Path) -> dict[str, Any]:
    facts: dict[str, Any] = _read_json(path)
    with located(path):
        if isinstance(facts, dict) and facts.get("version", _VERSION) != _VERSION:
            raise FileError(f"expected version {_VERSION}, found {facts['version']!r}")
        _check_fields(facts, _FIELDS)
        for bounds in facts.get("tolerances", ()):
            _check_fields(bounds, _BOUNDS)
            if not all(0 <= bound < 2**63 for bound in bounds.values()):
                raise FileError(f"a tolerance must be finite and not negative, found {bounds}")
    return facts


def _check_fields(found: object, kinds: dict[str, Any]) -> None:
    if not isinstance(found, dict):
        raise FileError(f"expected an object, found {type(found).__name__}")
    for key, value in found.items():
        if key not in kinds:
            raise FileError(f"expected {listed(kinds)}, found the field {key!r}")
        if not isinstance(value, kinds[key]):
            raise FileError(f"the field {key!r} cannot be {value!r}")


def _index_entry(folder: Path) -> dict[str, Any]:
    """A collection may describe its folders in one `index.json` instead of a `case.json` each."""
    folder = folder.resolve()
    index = folder.parent / "index.json"
    return _index(index, index.stat().st_mtime_ns).get(folder.name, {}) if index.is_file() else {}


@lru_cache(maxsize=1)
def _index(path: Path, modified: int) -> dict[str, dict[str, Any]]:
    entries = _read_json(path)
    rows = entries if isinstance(entries, list) else ()
    return {str(it.get("name")): it for it in rows if isinstance(it, dict)}
