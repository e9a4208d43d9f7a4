"""Converters store sizes that follow from the input's. These rules let them follow it again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from circle_tools.editing.edit import own_constant, warn
from circle_tools.editing.reshapes import followed
from circle_tools.errors import InputError
from circle_tools.graph import Operator, Subgraph, Tensor
from circle_tools.numerics import Array, Shape
from circle_tools.ops.core.inference import Inference

RESIZES = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"


@dataclass
class Site:
    """An operator of which some input has another shape than it had."""

    place: str
    graph: Subgraph
    operator: Operator
    old_shapes: dict[Tensor, Shape]
    inference: Inference
    batch: tuple[int, int] | None
    """The old and the new batch, if that changes."""
    is_only_batch: bool

    @property
    def options(self) -> Any:
        return self.operator.options

    def input(self, position: int) -> Tensor | None:
        return (*self.operator.inputs, *[None] * (position + 1))[position]

    def shapes(self, position: int = 0) -> tuple[Shape, Shape]:
        """An input's old and new shape."""
        tensor = self.input(position)
        assert tensor
        return self.old(tensor), self.inference.operand(tensor).shape

    def old(self, tensor: Tensor) -> Shape:
        return self.old_shapes.get(tensor, tuple(tensor.shape))

    @property
    def result(self) -> Shape:
        return self.old(self.operator.outputs[0])

    def stored(self, position: int) -> list[int] | None:
        """None for sizes that the model computes, since those follow by themselves."""
        tensor = self.input(position)
        return tensor.data.ravel().tolist() if tensor and tensor.is_constant else None

    def store(self, position: int, values: Array | list[int]) -> None:
        tensor = self.input(position)
        assert tensor
        array = values if isinstance(values, np.ndarray) else np.reshape(values, tensor.shape)
        if not np.array_equal(array, tensor.data):
            own = self.operator.inputs[position] = own_constant(self.graph, tensor)
            set_sizes(own, array.shape)
            own.data = array
            self.inference.operands.pop(own, None)

    def repeat_for_batch(self, position: int) -> None:
        """A constant with a row for each sample, such as a class token, gets the new batch."""
        tensor = self.input(position)
        if self.batch and tensor and tensor.is_constant and tensor.shape[:1] == self.batch[:1]:
            if (tensor.data != tensor.data[:1]).any():
                raise InputError(f"{tensor} has other values for each sample of the batch")
            self.store(position, tensor.data[:1].repeat(self.batch[1], 0))


def set_sizes(tensor: Tensor, shape: Shape) -> None:
    """Sizes that may vary stay so."""
    pattern = tensor.shape_signature
    if pattern and len(pattern) == len(shape):
        pairs = zip(pattern, shape, strict=True)
        tensor.shape_signature = tuple(-1 if old == -1 else size for old, size in pairs)
    elif pattern:
        tensor.shape_signature = None
    tensor.shape = shape


def adapt(site: Site) -> None:
    if rule := _RULES.get(site.operator.code):
        rule(site)
    if any(tensor and tensor.is_variable for tensor in site.operator.inputs):
        _state(site)


def _reshape(site: Site) -> None:
    (old, new), stored = site.shapes(), site.stored(1)
    if old == new or (site.input(1) and stored is None):
        return
    option = list(getattr(site.options, "new_shape", None) or ())
    sizes = stored if stored is not None and len(stored) == len(site.result) else option
    free = sizes.index(-1) if -1 in sizes else None
    batch = site.batch[0] if site.batch and site.is_only_batch else None
    shape = followed(old, new, site.result, free, batch)
    sizes = [-1 if axis == free else size for axis, size in enumerate(shape)]
    if stored is not None and len(stored) == len(sizes):
        site.store(1, sizes)
    if option:
        site.operator.options = site.options.replace(new_shape=sizes)
    set_sizes(site.operator.outputs[0], shape)


def _fully_connected(site: Site) -> None:
    """It cuts any input into rows, so a wider one would silently become more samples."""
    (old, new), (weights, _) = site.shapes(), site.shapes(1)
    rows = [at for at in range(1, len(old)) if math.prod(old[at:]) == weights[-1]]
    # Sizes of 1 before a row are part of it, as after a pool, unless they are steps or are kept.
    is_last_axis = len(old) == 3 or getattr(site.options, "keep_num_dims", False)
    start = (rows or [1])[-1 if is_last_axis else 0]
    if old[start:] != new[start:]:
        raise InputError(
            f"its weights are for rows of {weights[-1]:,} values, and its input would go from "
            f"{list(old)} to {list(new)}; choose an output before it, or change only the batch"
        )


def _pool(site: Site) -> None:
    (old, new), options = site.shapes(), site.options
    window = options.filter_height, options.filter_width
    if old[1:3] != new[1:3] and window == old[1:3] and site.result[1:3] == (1, 1):
        _, height, width, _ = new
        site.operator.options = options.replace(
            filter_height=height, filter_width=width, stride_h=height, stride_w=width
        )
        warn(f"{site.place} pooled its whole input, so its window is now {height} by {width}")


def _transposed(site: Site) -> None:
    (old, new), sizes = site.shapes(2), site.stored(0)
    if sizes:
        strides = [getattr(site.options, f"stride_{it}") for it in "dhw"[5 - len(old) :]]
        growth = zip(sizes[1:], old[1:], new[1:], strides, strict=False)
        inner = [size + (after - before) * stride for size, before, after, stride in growth]
        site.store(0, [new[0], *inner, sizes[-1]])


def _resize(site: Site) -> None:
    """It goes to the size of an earlier image, as in a skip connection, or else by a factor."""
    (old, new), sizes = site.shapes(), site.stored(1)
    if not sizes:
        return
    earlier = {
        operand.shape[1:3]
        for tensor, operand in site.inference.operands.items()
        if len(tensor.shape) == 4 and not tensor.is_constant and [*site.old(tensor)[1:3]] == sizes
    }
    if len(earlier) == 1:
        site.store(1, [*earlier.pop()])
    elif old[1:3] == new[1:3]:
        return
    elif any(size % before for size, before in zip(sizes, old[1:3], strict=True)):
        warn(f"{site.place} still resizes to {sizes}, which was no multiple of its input")
    else:
        site.store(1, [size // old[at] * new[at] for at, size in enumerate(sizes, 1)])


def _broadcast(site: Site) -> None:
    (old, new), sizes = site.shapes(), site.stored(1)
    if sizes:
        for axis in range(-len(old), 0):
            sizes[axis] = new[axis] if sizes[axis] == old[axis] else sizes[axis]
        site.store(1, sizes)


def _slice(site: Site) -> None:
    """An axis that was taken whole still is."""
    (old, new), starts, ends = site.shapes(), site.stored(1), site.stored(2)
    masks = site.options.to_dict() if site.operator.code == "STRIDED_SLICE" else {}
    if starts is None or ends is None:
        return
    if masks.get("ellipsis_mask") or masks.get("new_axis_mask"):
        return
    for axis, (start, end) in enumerate(zip(starts, ends, strict=True)):
        has_no_start, has_no_end, is_dropped = (
            masks.get(f"{name}_mask", 0) >> axis & 1 for name in ("begin", "end", "shrink_axis")
        )
        from_start = has_no_start or start == 0
        if old[axis] == new[axis] or (from_start and (has_no_end or end < 0)) or start < 0:
            continue
        if from_start and end >= old[axis] and not is_dropped:
            ends[axis] = new[axis]
        else:
            warn(f"{site.place} still slices axis {axis} at the places for a size of {old[axis]}")
    site.store(2, ends)


def _concatenation(site: Site) -> None:
    if site.options and site.options.axis % len(site.result):
        for position in range(len(site.operator.inputs)):
            site.repeat_for_batch(position)


def _state(site: Site) -> None:
    """A recurrent layer has a row of state for each sample."""
    old, new = site.shapes()
    axis = int(len(old) == 3 and getattr(site.options, "time_major", False))
    for tensor in filter(None, site.operator.inputs):
        if tensor.is_variable and old[axis] != new[axis]:
            tensor.buffer = None  # State starts at rest, whatever is stored.
            set_sizes(tensor, (new[axis], math.prod(site.old(tensor)) // old[axis]))
            site.inference.operands.pop(tensor, None)


_RULES: dict[str, Callable[[Site], None]] = {
    "RESHAPE": _reshape,
    "FULLY_CONNECTED": _fully_connected,
    "BROADCAST_TO": _broadcast,
    "CONCATENATION": _concatenation,
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], _pool),
    **dict.fromkeys(["TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"], _transposed),
    **dict.fromkeys(RESIZES, _resize),
    **dict.fromkeys(["SLICE", "STRIDED_SLICE"], _slice),
}
