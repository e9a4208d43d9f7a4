"""Lowerings of the operators that move values. Their inputs keep their types."""

import numpy as np

from circle_tools.builder import GraphBuilder
from circle_tools.builder.lowering import like
from circle_tools.numerics import Array
from circle_tools.tosa.export.values import Lowering, Value, offset, reshape
from circle_tools.tosa.operators.call import TosaCall


def _ints(op: TosaCall, name: str) -> Array:
    return np.array(op.ints(name), np.int32)


def _gather(g: GraphBuilder, op: TosaCall, values: Value, indices: Value) -> Value:
    if (run_length := op.attributes.get("row_count", 1)) > 1:
        indices = offset(g, reshape(g, indices, (*indices.shape, 1)), np.arange(run_length))
    return g.gather(values, indices, axis=1, batch_dims=1)


def _scatter(g: GraphBuilder, op: TosaCall, values: Value, indices: Value, updates: Value) -> Value:
    """Each row looks for the last update that names it, or finds -1."""
    batch, count = indices.shape
    rows = like(indices, np.arange(values.shape[1])[:, None])
    is_named = g.equal(reshape(g, indices, (batch, 1, count)), rows)
    positions = g.select_v2(is_named, like(indices, np.arange(count)), like(indices, -1))
    last = g.reduce_max(positions, [2], keep_dims=True)
    chosen = reshape(g, g.maximum(last, like(last, 0)), (batch, -1))
    updated = g.gather(updates, chosen, axis=1, batch_dims=1)
    return g.select_v2(g.less(last, like(last, 0)), values, updated)


LOWERINGS: dict[str, Lowering] = {
    "CONCAT": lambda g, op, *parts: g.apply("CONCATENATION", *parts, axis=op["axis"]),
    "GATHER": _gather,
    "IDENTITY": lambda _, __, x: x,
    "PAD": lambda g, op, x: g.padv2(
        x, _ints(op, "padding").reshape(-1, 2), like(x, op["pad_const"])
    ),
    "RESHAPE": lambda g, op, x: reshape(g, x, op.output.shape),
    "REVERSE": lambda g, op, x: g.reverse_v2(x, [op["axis"]]),
    "ROW_GATHER": _gather,
    "SCATTER": _scatter,
    "SELECT": lambda g, _, *inputs: g.select_v2(*inputs),
    "SLICE": lambda g, op, x: g.slice(x, _ints(op, "start"), _ints(op, "size")),
    "TILE": lambda g, op, x: g.tile(x, _ints(op, "multiples")),
    "TRANSPOSE": lambda g, op, x: g.transpose(x, _ints(op, "perms")),
}
