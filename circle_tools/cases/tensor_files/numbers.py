"""Numbers in a text file, in rows or a column, as people and spreadsheets save them."""

import re

import numpy as np

from circle_tools.errors import FileError
from circle_tools.numerics import Array

_SEPARATORS = re.compile(r"[,;\s\"'\[\]{}|]+")
_SEPARATORS_BUT_COMMA = re.compile(r"[;\s\"'\[\]{}|]+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Spreadsheets start an error such as #N/A with the same sign.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*|^```.*")
_WORDS = {"true": 1, "false": 0}

Row = tuple[int, list[str]]
"""A line's number and its cells."""


def parse(text: str, size: int, *, is_real: bool) -> Array:
    """The numbers as (samples, size), or flat if they do not make whole samples of `size`.

    Only where the values are real numbers can a comma be a decimal one.
    """
    # Beside a quote, a comma can only be a separator.
    lines = re.sub(r'(?<="),|,(?=")', ";", text).replace("\N{MINUS SIGN}", "-").splitlines()
    rows = _data_rows(lines, _SEPARATORS)
    if is_real:
        rows = _with_decimal_commas(lines, rows, size) or rows
    if not rows:
        raise FileError("the file holds no numbers")
    numbers = [[_number(cell, line) for cell in cells] for line, cells in rows]
    count, first = sum(map(len, numbers)), numbers[0]

    # pandas names unnamed columns 0, 1, 2, ...
    if count != size and len(rows) > 1 and rows[0][1] == [*map(str, range(len(first)))]:
        if len(first) == size > 2:
            raise FileError(
                f"line {rows[0][0]} counts up from 0, so it may be a header or a sample; "
                "remove it, or write its first number as 0.0"
            )
        if count - len(first) == size and len(first) == len(numbers[1]) > 1:
            numbers = numbers[1:]
    # A spreadsheet may number its rows, in a first column.
    counts_up = [row[0] - numbers[0][0] for row in numbers] == [*range(len(numbers))]
    is_numbered = counts_up and numbers[0][0] in (0, 1) and len(numbers) == size > 2
    if is_numbered and all(len(row) == 2 for row in numbers):
        numbers = [row[1:] for row in numbers]
    flat = np.array([number for row in numbers for number in row])
    has_sample_rows = all(len(row) == size for row in numbers)
    return flat.reshape(-1, size) if flat.size == size or has_sample_rows else flat


def _data_rows(lines: list[str], separators: re.Pattern[str]) -> list[Row]:
    """Without empty lines, comments, and any titles and headers above the first numbers."""
    split = (separators.split(_COMMENT.sub("", content)) for content in lines)
    rows = [(line, [*filter(None, cells)]) for line, cells in enumerate(split, 1) if any(cells)]
    start = next((at for at, (_, cells) in enumerate(rows) if _is_number(cells[0])), len(rows))
    # A row like the next one, but for a slip in its first cell, is no heading.
    while 0 < start < len(rows) and len(above := rows[start - 1][1]) == len(rows[start][1]):
        if 2 * sum(map(_is_number, above)) <= len(above):
            break
        start -= 1
    return rows[start:]


def _is_number(cell: str) -> bool:
    return _value(cell.replace(",", ".")) is not None


def _with_decimal_commas(lines: list[str], split: list[Row], size: int) -> list[Row] | None:
    rows = _data_rows(lines, _SEPARATORS_BUT_COMMA)
    doubtful = [(line, cell) for line, cells in rows for cell in cells if "," in cell]
    if not doubtful or not all(_DECIMAL_COMMA.fullmatch(cell) for _, cell in doubtful):
        return None
    has_own_separator = any(re.search(r"[;\t\"]", lines[line - 1]) for line, _ in rows)
    has_points = any("." in cell for _, cells in rows for cell in cells)
    is_grouped = has_points or all(_THOUSANDS.fullmatch(cell) for _, cell in doubtful)
    if has_own_separator and not is_grouped:
        return [(line, [cell.replace(",", ".") for cell in cells]) for line, cells in rows]
    fits_as_decimals = size and sum(len(cells) for _, cells in rows) % size == 0
    if has_own_separator or fits_as_decimals or sum(len(cells) for _, cells in split) != size:
        line, cell = doubtful[0]
        raise FileError(
            f"line {line}: the comma in {cell!r} may be a decimal comma; "
            "write decimals with a point, or put a space after each separating comma"
        )
    return None


def _value(cell: str) -> float | None:
    word = cell.lower()
    try:
        if word.lstrip("+-").startswith("0x"):
            return float.fromhex(word) if "p" in word else int(word, 16)
        if word.lstrip("+-").isdecimal() and word != "-0":
            return int(word)
        return float(word if word.endswith("inf") else word.removesuffix("f"))
    except (ValueError, OverflowError):
        return _WORDS.get(word)


def _number(cell: str, line: int) -> float:
    value = _value(cell)
    if value is None:
        raise FileError(f"line {line}: {cell[:40]!r} is not a number")
    return value
