"""Two models of one network: which tensors hold the same values, and how values cross over."""

from collections.abc import Sequence

import numpy as np

from circle_tools.errors import InputError
from circle_tools.graph import Operator, Subgraph, Tensor, TensorType
from circle_tools.numerics import Array

CONVERSIONS = "QUANTIZE", "DEQUANTIZE"
HANDLES = TensorType.RESOURCE, TensorType.VARIANT


def computed(graph: Subgraph) -> list[Tensor]:
    outputs = (tensor for operator in graph.operators for tensor in operator.outputs)
    return [it for it in outputs if it.type not in HANDLES]


def partners(ours: Subgraph, theirs: Subgraph) -> dict[Tensor, Tensor]:
    """By position if the operators are the same but for conversions, else by name."""

    def core(graph: Subgraph) -> list[Operator]:
        return [it for it in graph.operators if it.code not in CONVERSIONS]

    if [it.size for it in ours.inputs] != [it.size for it in theirs.inputs]:
        shapes = ([list(it.shape) for it in graph.inputs] for graph in (ours, theirs))
        raise InputError("the models take different inputs: {} and {}".format(*shapes))
    pairs = list(zip(ours.outputs, theirs.outputs, strict=False))
    for left, right in (ours.operators, theirs.operators), (core(ours), core(theirs)):
        if [it.name for it in left] == [it.name for it in right]:
            for a, b in zip(left, right, strict=True):
                pairs += zip(a.outputs, b.outputs, strict=False)
            break
    else:
        by_name = {tensor.name: tensor for tensor in computed(theirs) if tensor.name}
        pairs += [(it, by_name[it.name]) for it in computed(ours) if it.name in by_name]
    return {tensor: partner for tensor, partner in pairs if tensor.size == partner.size}


def their_inputs(sample: Sequence[Array], ours: Subgraph, theirs: Subgraph) -> list[Array]:
    """The same real inputs, in the other model's types and shapes."""
    return [
        recoded(value, source, target)[0].reshape(
            value.shape if target.admits(value.shape) else target.shape
        )
        for value, source, target in zip(sample, ours.inputs, theirs.inputs, strict=True)
    ]


def recoded(values: Array, source: Tensor, target: Tensor) -> tuple[Array, Array | None]:
    """The same real numbers in the target's type and, if that is quantized, before rounding.

    They take the target's shape, unless an input was resized.
    """
    codings = [
        it.quantization if it.is_quantized and it.type.is_integer else None
        for it in (source, target)
    ]
    shape = tuple(target.shape) if values.shape == tuple(source.shape) else values.shape
    keys = [it and (it.scales, it.zero_points) for it in codings]
    if source.type is target.type and keys[0] == keys[1]:
        return values.reshape(shape), None
    real = (codings[0].dequantize(values) if codings[0] else values).reshape(shape)
    if codings[1] is None:
        return real.astype(target.type.dtype), None
    scales, zero_points = codings[1].broadcast(real.shape)
    return codings[1].quantize(np.nan_to_num(real), target.type), real / scales + zero_points
