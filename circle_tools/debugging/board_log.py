"""A board log: any text in which some lines hold `@ct STEP TENSOR BYTES CRC [HEX]`."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from circle_tools import limits
from circle_tools.errors import CircleToolsWarning, FileError, located
from circle_tools.graph import Subgraph, Tensor, packing
from circle_tools.support import files
from circle_tools.support.text import counted

# The same in UTF-16, which a Windows shell writes.
MARK = re.compile(rb"@\0?c\0?t\0?[ \t]")
# Terminals and scripts often spell control characters out, as in `^[[0m`, `<CR>` or `b'...\r\n'`.
_ESCAPE = r"\x1b|␛|←|\^\[|<ESC>|\\x1[bB]|\\033|\\u001[bB]"
_COLOUR = re.compile(rf"(?:{_ESCAPE})\[[0-9;?]{{0,32}}[A-Za-z]".encode())
_LINE_END = r"""(?:␍|␊|\^M|<CR>|<LF>|<\\[rn]>|\\[rn]|[ "',}])*"""
# A lost line end leaves two records in one line.
_RECORD = re.compile(rb"@ct[ \t](.*?)(?=@ct[ \t]|$)")
_FIELDS = re.compile(
    rf"(\d{{1,9}}) (\d{{1,9}}) (\d{{1,12}}) ([0-9a-f]{{8}})(?: ([0-9a-f]+))?{_LINE_END}".encode(),
    re.I,
)
_MOST_WARNINGS = 5


class Record(NamedTuple):
    """What one line says of a tensor."""

    line: int
    size: int
    checksum: int
    head: bytes
    """Its first bytes, as many as the line shows."""


def read_log(path: Path, graph: Subgraph) -> dict[int, dict[Tensor, Record]]:
    """For each step, the tensors that were logged. A damaged line is skipped with a warning."""
    data = files.read(path)
    found = defaultdict[int, dict[Tensor, list[Record]]](dict)
    skipped: list[str] = []
    whole = misfits = 0
    with located(path):
        limits.LOG_BYTES.check(len(data), "reading it as a board log")
        for line, text in _records(bytes(data)):
            if (parsed := _parsed(line, text)) is None:
                skipped.append(f"line {line} is damaged")
                continue
            step, index, record = parsed
            whole += 1
            if misfit := _misfit(graph, index, record.size):
                skipped.append(f"line {line} {misfit}")
                misfits += 1
            else:
                found[step].setdefault(graph.tensors[index], []).append(record)
        if not whole:
            raise FileError("no line holds a whole `@ct STEP TENSOR BYTES CRC`")
        if 2 * misfits > whole:
            raise FileError(
                f"{misfits:,} of its {counted(whole, 'line')} do not fit the model, so it may be "
                f"the log of another; {skipped[0]}"
            )
    steps = {step: _settled(tensors, skipped) for step, tensors in found.items()}
    messages = [f"{reason}, and was skipped" for reason in skipped[:_MOST_WARNINGS]]
    if more := len(skipped) - len(messages):
        messages.append(f"skipped {counted(more, 'more line')}")
    if any(
        _is_repeated(tensors) and any(map(_vary, tensors.values())) for tensors in found.values()
    ):
        messages.append("it holds several runs that disagree; the last is compared")
    for message in messages:
        warnings.warn(f"{path}: {message}", CircleToolsWarning, stacklevel=2)
    return steps


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """What follows each mark, with the number of its line."""
    # A port gives zeros at a reset, which defeat any guess at the encoding. ASCII needs none.
    text = _COLOUR.sub(b"", data.replace(b"\0", b""))
    for number, line in enumerate(text.replace(b"\r\r\n", b"\n").splitlines(), 1):
        if b"@ct" in line:
            yield from ((number, record) for record in _RECORD.findall(line))


def _parsed(line: int, text: bytes) -> tuple[int, int, Record] | None:
    """The step, the tensor's index and the rest, unless they are damaged."""
    fields = _FIELDS.fullmatch(b" ".join(text.split()))
    if not fields or len(fields[5] or b"") % 2:
        return None
    step, index, size = map(int, fields.groups()[:3])
    checksum, head = int(fields[4], 16), bytes.fromhex((fields[5] or b"").decode())
    if len(head) > size or (len(head) == size and zlib.crc32(head) != checksum):
        return None
    return step, index, Record(line, size, checksum, head)


def _misfit(graph: Subgraph, index: int, size: int) -> str | None:
    if index >= len(graph.tensors):
        return f"names tensor {index}, but the model has {len(graph.tensors)}"
    tensor = graph.tensors[index]
    expected = packing.stored_size(tensor.type, tensor.size)
    if expected is None:
        return f"names tensor {index}, whose type {tensor.type} is not compared"
    if size != expected:
        return f"gives tensor {index} {counted(size, 'byte')}, but it has {expected:,}"
    return None


def _settled(tensors: dict[Tensor, list[Record]], skipped: list[str]) -> dict[Tensor, Record]:
    """One record for each tensor of a step. Of a step that ran again, the last counts.

    Otherwise, of two lines for one tensor that disagree, one has a garbled number.
    """
    settled, is_repeated = {}, _is_repeated(tensors)
    for tensor, records in tensors.items():
        if is_repeated or not _vary(records):
            settled[tensor] = records[-1]
        else:
            skipped += (f"line {record.line} contradicts another" for record in records)
    return settled


def _is_repeated(tensors: dict[Tensor, list[Record]]) -> bool:
    return 2 * sum(len(records) > 1 for records in tensors.values()) > len(tensors)


def _vary(records: list[Record]) -> bool:
    return any(record.checksum != records[0].checksum for record in records)
