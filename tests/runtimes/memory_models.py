"""Models that use the parts of TFLM's allocator that the public corpus leaves out."""

import numpy as np

import circle_tools as ct
from circle_tools.graph import Metadata

_QUANTIZED = {"scale": 0.1, "zero_point": 0}


def _weights(*shape):
    return np.linspace(-1, 1, np.prod(shape)).reshape(shape)


def streaming():
    """Three layers, each of which keeps its last frames in a resource variable."""
    g = ct.GraphBuilder()
    start = g.subgraph()
    g.call_once(init_subgraph_index=start.index)
    x = g.input("frame", (1, 1, 1, 40), "int8", **_QUANTIZED)
    for layer, (frames, units) in enumerate([(4, 32), (8, 24), (12, 2)]):
        name, depth = f"state{layer}", x.shape[3]
        shape = 1, frames, 1, depth
        zeros = start.constant(np.zeros(shape, np.int8), **_QUANTIZED)
        start.assign_variable(start.var_handle(shared_name=name), zeros)
        handle = g.var_handle(shared_name=name)
        past = g.read_variable(handle, output_shape=shape, dtype="int8", **_QUANTIZED)
        window = g.concatenation([past, x], axis=1)
        g.assign_variable(handle, g.slice(window, [0, 1, 0, 0], list(shape)))
        weights = _weights(units, frames + 1, 1, depth)
        x = g.conv_2d(window, weights, np.zeros(units), padding="VALID", **_QUANTIZED)
    g.output(x)
    return g.build()


def branches():
    """Both branches have scratch buffers, and a tensor of the caller lives through them."""
    g = ct.GraphBuilder()
    arms = g.subgraph(), g.subgraph()
    for arm, reduce in zip(arms, ("mean", "sum"), strict=True):
        arm.output(getattr(arm, reduce)(arm.tanh(arm.input("x", (8, 50))), [0]))
    x, choice = g.input("x", (8, 50)), g.input("choice", (1,), "bool")
    kept = g.relu(x)
    numbers = {"then_subgraph_index": arms[0].index, "else_subgraph_index": arms[1].index}
    [first] = g.apply("IF", choice, x, **numbers)
    [second] = g.apply("IF", choice, g.add(kept, first), **numbers)
    g.output(second)
    return g.build()


def offline(model, every):
    """Gives every so many tensors a place of their own, with gaps that the planner may fill."""
    tensors = [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]
    offsets, end = [], 0
    for index, tensor in enumerate(tensors):
        is_placed = index % every == 0 and not tensor.is_constant
        offsets.append(end if is_placed else -1)
        end += is_placed * (tensor.size // 4 * 16 + 64)
    words = np.array([1, 0, len(tensors), *offsets], "<i4")
    model.metadata.append(Metadata("OfflineMemoryAllocation", words.tobytes()))
    return model


def _custom(g, name, inputs, shape):
    y = g.tensor("y", shape, "int8", **_QUANTIZED)
    g.operator(name, inputs, [y])
    g.output(y)
    return g.build()


def circular_buffer():
    g = ct.GraphBuilder()
    x = g.input("x", (1, 1, 1, 32), "int8", **_QUANTIZED)
    return _custom(g, "CIRCULAR_BUFFER", [x], (1, 5, 1, 32))


def decode(kind, header):
    g = ct.GraphBuilder()
    ancillary = np.zeros(32, np.uint8)
    ancillary[:7] = kind, 1, 0, 0, *header
    inputs = [g.constant(np.zeros(16, np.uint8)), g.constant(ancillary)]
    with g.unchecked():
        return _custom(g, "TFLM_DECODE", inputs, (4, 16))


MODELS = {
    "streaming": streaming,
    "branches": branches,
    "offline": lambda: offline(branches(), 2),
    "circular_buffer": circular_buffer,
    "decode_table": lambda: decode(0, (1, 2, 4)),
    "decode_huffman": lambda: decode(1, (1, 0, 0)),
    "decode_pruning": lambda: decode(2, (1, 0, 0)),
}
