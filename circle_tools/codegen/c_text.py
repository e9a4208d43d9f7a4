"""Pieces of C and C++ source. Whatever a name holds, the result is valid code."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from circle_tools.errors import UnsupportedError
from circle_tools.graph import TensorType, packing
from circle_tools.numerics import Array

WIDTH = 100
_BYTES_PER_ROW = 16
_BYTES_PER_PIECE = 2**20
_RESERVED = set(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl
    concept const const_cast consteval constexpr constinit continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq
    assert errno i386 linux math_errhandling onert_micro std stderr stdin stdout test_model testing
    unix""".split()  # noqa: SIM905
)


def identifier(name: str) -> str:
    """ASCII, and neither a keyword, a common macro nor a standard type."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = "_".join(re.findall(r"[A-Za-z0-9]+", letters)) or "model"
    word = word.lower() if word.isupper() else word
    if word[0].isdigit():
        return f"model_{word}"
    return f"{word}_model" if word in _RESERVED or word.endswith("_t") else word


def camel_case(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in name.split("_"))


def comment_text(text: str) -> str:
    """One line of ASCII that neither ends a comment, starts one, nor holds a trigraph."""
    escaped = text.encode("unicode_escape").decode()
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", escaped)


def comment(lines: Iterable[str]) -> str:
    return "\n".join(["/*", *(f" * {comment_text(line)}".rstrip() for line in lines), " */"])


def byte_rows(data: bytes | memoryview) -> str:
    """Indented rows of 16 bytes in hex, with no comma after the last."""
    values = np.frombuffer(data, np.uint8)
    cells = np.array([f" 0x{byte:02x}," for byte in range(256)], "S6")
    whole = values.size - values.size % _BYTES_PER_ROW
    rows = np.empty(whole // _BYTES_PER_ROW, [("cells", "S6", _BYTES_PER_ROW), ("end", "S2")])
    rows["cells"], rows["end"] = cells.take(values[:whole]).reshape(-1, _BYTES_PER_ROW), b"\n "
    text = b"".join([b" ", rows.data, cells[values[whole:]].tobytes()])
    return str(memoryview(text)[: text.rfind(b",")], "ascii")


def byte_pieces(data: bytes | memoryview) -> Iterator[str]:
    """The text of `byte_rows`, which is six times the size of the data, a piece at a time."""
    for start in range(0, len(data), _BYTES_PER_PIECE):
        yield ",\n" * bool(start) + byte_rows(data[start : start + _BYTES_PER_PIECE])


def elements(values: Array, kind: TensorType) -> tuple[str, list[str]]:
    """The C type and the literals of a tensor's flat values, which read back bit for bit.

    Types that C lacks come as they lie in memory: packed bytes, bit patterns, or pairs of floats.
    """
    flat = np.ascontiguousarray(values).ravel()
    if kind.bits is None:
        raise UnsupportedError(f"{kind} values cannot be written as a C array")
    if kind.bits < 8:
        flat = packing.pack(flat, kind)
    elif kind.is_float and kind.bits < 32:
        flat = flat.view(f"u{flat.itemsize}")
    elif flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)

    if flat.dtype == bool:
        return "bool", ["true" if value else "false" for value in flat.tolist()]
    if flat.dtype.kind == "f":
        is_single = flat.dtype == np.float32
        return "float" if is_single else "double", [_float(it, "f" * is_single) for it in flat]
    suffix = "u" if flat.dtype == np.uint64 else ""
    literals = [f"{value}{suffix}" for value in flat.tolist()]
    # C reads this as the negation of a literal that is too large.
    return f"{flat.dtype}_t", ["INT64_MIN" if it == str(-(2**63)) else it for it in literals]


def _float(value: "np.floating", suffix: str) -> str:
    text = str(value)
    if text[-1].isdigit():
        return text + suffix
    return "-" * bool(np.signbit(value)) + ("NAN" if text == "nan" else "INFINITY")


def initializer(declaration: str, literals: list[str]) -> str:
    """`declaration = {...};` on one line if it fits, else in indented rows."""
    if (
        len(literals) < WIDTH
        and len(line := f"{declaration} = {{{', '.join(literals)}}};") <= WIDTH
    ):
        return line
    return f"{declaration} = {{\n  " + rows(literals, "  ") + "};"


def rows(literals: list[str], indent: str) -> str:
    """The literals with commas, in rows of which all but the first start with `indent`."""
    per_row = (WIDTH - 1 - len(indent)) // (max(map(len, literals), default=0) + 2)
    starts = range(0, len(literals), per_row)
    return f",\n{indent}".join(", ".join(literals[at : at + per_row]) for at in starts)
