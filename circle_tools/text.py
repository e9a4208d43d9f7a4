"""Small pieces of wording that every layer's messages share."""

import math
from collections.abc import Iterable
from typing import Any


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], last: str = "or") -> str:
    *others, final = [str(item) for item in items] or ["none"]
    return f"{', '.join(others)} {last} {final}" if others else final


def plain(value: Any) -> Any:
    """`value` as JSON can hold it, which has no arrays, bytes, complex numbers, NaN or infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_odd = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if is_odd else value
