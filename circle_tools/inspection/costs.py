"""What a model costs, from its declared shapes: multiply-accumulates and memory."""

import math
from collections.abc import Iterable
from itertools import accumulate

from circle_tools.graph import Operator, Subgraph, Tensor, packing


def macs(operator: Operator) -> int:
    """For one run of a layer with weights; 0 for any other operator."""
    operands = [tensor.shape if tensor else () for tensor in (*operator.inputs, None, None, None)]
    x, weights, third = operands[:3]
    outputs = operator.outputs[0].size if operator.outputs else 0
    match operator.code:
        case "CONV_2D" | "FULLY_CONNECTED":
            return outputs * math.prod(weights[1:])
        case "DEPTHWISE_CONV_2D" | "CONV_3D":
            return outputs * math.prod(weights[:-1])
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":  # Their input is the third operand.
            return math.prod(third) * math.prod(weights[:-1])
        case "BATCH_MATMUL" if len(x) >= 2:
            return outputs * x[-2 if getattr(operator.options, "adjoint_lhs", False) else -1]
        case code if code.endswith(("LSTM", "RNN", "SVDF", "GRU")):
            matrices = (it for it in operator.inputs[1:] if it and not it.is_variable)
            return math.prod(x[:-1]) * sum(it.size for it in matrices if len(it.shape) == 2)
    return 0


def tensor_bytes(tensor: Tensor) -> int:
    if tensor.buffer is not None:
        return tensor.buffer.size
    return max(packing.stored_size(tensor.type, tensor.size) or 0, 0)


def weight_bytes(tensors: Iterable[Tensor]) -> int:
    """A shared buffer counts once."""
    return sum({id(it.buffer): it.buffer.size for it in tensors if it.buffer is not None}.values())


def peak_activation_bytes(subgraph: Subgraph) -> int:
    """The most bytes of non-constant tensors that are live at once, in the stored order.

    It is a lower bound for an arena that gives each live tensor its own room.
    """
    end = max(len(subgraph.operators) - 1, 0)
    first, last = dict.fromkeys(subgraph.inputs, 0), dict.fromkeys(subgraph.inputs, 0)
    for index, operator in enumerate(subgraph.operators):
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            first.setdefault(tensor, 0 if tensor.is_variable else index)
            last[tensor] = end if tensor.is_variable else index
    last |= dict.fromkeys(subgraph.outputs, end)
    changes = [0] * (end + 2)
    for tensor, start in first.items():
        if not tensor.is_constant:
            changes[start] += tensor_bytes(tensor)
            changes[last[tensor] + 1] -= tensor_bytes(tensor)
    return max(accumulate(changes))
