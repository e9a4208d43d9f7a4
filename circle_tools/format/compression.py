"""The metadata that gives compressed tensors their look-up tables.

It refers to tensors and buffers by number, so it is written anew where an edit has changed those.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from circle_tools.errors import FileError, UnsupportedError, located
from circle_tools.format.dialects import COMPRESSION_METADATA
from circle_tools.format.wire import reader, writer
from circle_tools.format.wire.layout import Layout
from circle_tools.graph import Metadata, Model
from circle_tools.graph.lookup import LookupTable
from circle_tools.numerics import Array
from circle_tools_generated import compression_layout

_LAYOUT = Layout(compression_layout)
_VERSION = 1


class _Entry(NamedTuple):
    subgraph: int
    tensor: int
    value_buffer: int
    index_bitwidth: int


def is_compressed(model: Model) -> bool:
    """Whether the model has this metadata, or gets it when it is saved."""
    tensors = (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors)
    return _stored(model) is not None or any(tensor.lookup for tensor in tensors)


def compression_fault(model: Model) -> str:
    """Why the metadata cannot be read, or "" if it can or there is none."""
    try:
        _entries(model)
    except (FileError, UnsupportedError) as error:
        return str(error)
    return ""


def attach_tables(model: Model, buffer: Callable[[int], Array | None]) -> None:
    """Give each listed tensor its table. Metadata that cannot be read is left to the verifier."""
    for entry in () if compression_fault(model) else _entries(model):
        with located(f"{COMPRESSION_METADATA}: subgraph {entry.subgraph}, tensor {entry.tensor}"):
            graphs = model.subgraphs[entry.subgraph :]
            if not (graphs and 0 <= entry.tensor < len(graphs[0].tensors)):
                raise FileError("the model has no such tensor")
            tensor, table = graphs[0].tensors[entry.tensor], buffer(entry.value_buffer)
            if table is None or tensor.buffer is None:
                raise FileError("its table or its indices are empty")
            tensor.lookup = LookupTable(table, entry.index_bitwidth)


def current_metadata(model: Model, number_of: Callable[[Array], int]) -> list[Metadata]:
    """The model's metadata, with a true list of its tables. `number_of` stores a buffer."""
    entries = [
        _Entry(number, index, number_of(tensor.lookup.buffer), tensor.lookup.bits)
        for number, subgraph in enumerate(model.subgraphs)
        for index, tensor in enumerate(subgraph.tensors)
        if tensor.lookup and tensor.buffer is not None
    ]
    if entries == ([] if compression_fault(model) else _entries(model)):
        return model.metadata
    others = [it for it in model.metadata if it.name != COMPRESSION_METADATA]
    if not entries:
        return others
    return [*others, Metadata(COMPRESSION_METADATA, _written(entries, len(model.subgraphs)))]


def _stored(model: Model) -> bytes | None:
    return next((it.data for it in model.metadata if it.name == COMPRESSION_METADATA), None)


def _entries(model: Model) -> list[_Entry]:
    if (data := _stored(model)) is None:
        return []
    root, unread = reader.read(memoryview(data), _LAYOUT)
    if root["schema_version"] > _VERSION:
        raise UnsupportedError(f"it has version {root['schema_version']}, and we know {_VERSION}")
    if unread:
        raise UnsupportedError("it has fields that we do not know")
    return sorted(
        _Entry(number, **table)
        for number, subgraph in enumerate(root["subgraphs"] or ())
        for table in subgraph["lut_tensors"] or ()
    )


def _written(entries: Sequence[_Entry], subgraph_count: int) -> bytes:
    lists: list[list[dict[str, int]]] = [[] for _ in range(subgraph_count)]
    for subgraph, *numbers in entries:
        lists[subgraph].append(dict(zip(_Entry._fields[1:], numbers, strict=True)))
    subgraphs = [{"lut_tensors": tables or None} for tables in lists]
    return b"".join(writer.write({"schema_version": _VERSION, "subgraphs": subgraphs}, _LAYOUT))
