"""The arrays that a C or C++ source defines. This is no compiler: values must be literals."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from circle_tools import limits
from circle_tools.errors import FileError, located
from circle_tools.graph import TensorType
from circle_tools.numerics import Array

_NOT_CODE = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|\#.*""")
_NAMESPACE = re.compile(r"\bnamespace\s+(?:\w+::)*(\w+)\s*$")
_VECTOR = re.compile(r"\b(?:vector|array)\s*<\s*(?P<type>[\w: ]+)[^<>;]*>\s*(?P<name>\w+)\s*=?\s*$")
_ARRAY = re.compile(
    r"\b(?P<type>(?:(?:un)?signed\s+)?(?:char|bool|float|double|short|int|u?int\d+_t))\s+"
    r"(?:\w+\s+)*(?P<name>\w+)\s*\[\s*(?P<size>\w*)\s*\][^=;]*=?\s*$"
)
_LONGEST_DECLARATION = 600
_TYPES = {"float": "float32", "double": "float64", "short": "int16", "int": "int32"}
_TYPES |= {"char": "uint8", "unsigned char": "uint8", "signed char": "int8"}
_TYPES |= {"unsigned short": "uint16", "unsigned int": "uint32"}
_WORDS = {"true": 1, "false": 0, "NAN": np.nan, "INFINITY": np.inf, "HUGE_VALF": np.inf}
_WORDS |= {f"INT{bits}_MIN": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
_WORDS |= {f"INT{bits}_MAX": 2 ** (bits - 1) - 1 for bits in (8, 16, 32, 64)}
_LITERAL = re.compile(
    r"(?P<sign>[-+]?)\s*(?:(?P<integer>0x[\da-f]{1,16}|0[0-7]{0,22}|[1-9]\d{0,19})u?l{0,2}u?"
    r"|(?P<real>(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?)[fl]?|(?P<word>\w+))",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Definition:
    namespace: str
    """The innermost one."""
    name: str
    type: str
    size: str
    """What stands between an array's brackets."""
    body: str
    line: int

    @property
    def element(self) -> TensorType:
        name = " ".join(self.type.removeprefix("std::").split())
        with located(f"line {self.line}"):
            return TensorType.of(_TYPES.get(name, name.removesuffix("_t")))

    @property
    def padding(self) -> int:
        """How many zeros the size asks for after the values that are written."""
        if not re.fullmatch(r"[1-9]\d{0,17}", self.size):
            return 0
        has_open_end = self.body.rstrip()[-1:] in ("", ",")
        return max(int(self.size) - self.body.count(",") - (not has_open_end), 0)

    @cached_property
    def values(self) -> Array:
        values = _hex_bytes(self.body) if self.element is TensorType.UINT8 else None
        if values is None:
            numbers = list(self._numbers())
            is_unsigned = self.element is TensorType.UINT64 and min(numbers, default=0) >= 0
            with located(f"line {self.line}: {self.name}"):
                wide = np.array(numbers, np.uint64) if is_unsigned else numbers
                values = self.element.cast(wide)
        return np.pad(values, (0, padding)) if (padding := self.padding) else values

    def _numbers(self) -> Iterator[float]:
        items, line = self.body.split(","), self.line
        for item in items if items[-1].strip() else items[:-1]:
            number = _number(item.strip())
            if number is None:
                line += item.count("\n", 0, len(item) - len(item.lstrip()))
                found = " ".join(item.split())[:40]
                raise FileError(f"line {line}: expected a number in {self.name}, found {found!r}")
            line += item.count("\n")
            yield number


def code_of(text: str) -> str:
    """Without comments, strings and directives, but with every line in its place."""
    return _NOT_CODE.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


def definitions(code: str) -> Iterator[Definition]:
    scopes, position, line, padding = [""], 0, 1, 0
    while found := re.compile("[{}]").search(code, position):
        before = code[position : found.start()]
        position, line = found.end(), line + before.count("\n")
        head = " ".join(before[-_LONGEST_DECLARATION:].rpartition(";")[2].split())
        if found[0] == "}":
            del scopes[max(len(scopes) - 1, 1) :]
        elif not (declared := _VECTOR.search(head) or _ARRAY.search(head)):
            scopes.append(inner[1] if (inner := _NAMESPACE.search(head)) else scopes[-1])
        else:
            end = code.find(";", position)
            body = code[position : end if end >= 0 else None]
            if end < 0 or not body.rstrip().endswith("}"):
                raise FileError(f"line {line}: {declared['name']} is not closed by '}};'")
            size = declared.groupdict().get("size", "")
            items = body.replace("{", " ").replace("}", " ")
            array = Definition(scopes[-1], declared["name"], declared["type"], size, items, line)
            padding += array.padding
            limits.FILLED_VALUES.check(padding, f"line {line}: filling {array.name} with zeros")
            yield array
            position, line = end, line + body.count("\n")


def _hex_bytes(body: str) -> Array | None:
    """The quick way, for the usual form of a model's megabytes."""
    compact = body.encode().translate(None, b" \t\n").rstrip(b",").lower() + b","
    count = len(compact) // 5
    if (compact[::5], compact[1::5], compact[4::5]) == (b"0" * count, b"x" * count, b"," * count):
        with suppress(ValueError):
            digits = np.frombuffer(compact, np.uint8).reshape(count, 5)[:, 2:4].tobytes()
            return np.frombuffer(bytes.fromhex(digits.decode()), np.uint8)
    return None


def _number(text: str) -> float | None:
    literal = _LITERAL.fullmatch(text)
    if not literal or literal["word"] not in (None, *_WORDS):
        return None
    if digits := literal["integer"]:
        value: float = int(digits, 8 if digits[0] == "0" and digits.isdecimal() else 0)
    else:
        value = float(literal["real"]) if literal["real"] else _WORDS[literal["word"]]
    return -value if literal["sign"] == "-" else value
