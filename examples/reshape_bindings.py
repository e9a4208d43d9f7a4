"""Build and parse the int8 RESHAPE model with flatc's generated classes alone, then run it.

python examples/reshape_bindings.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

import circle_tools as ct
from circle_tools.bindings import circle


def activation(name: str, shape: list[int]) -> Any:
    quantization = circle.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    return circle.TensorT(shape, circle.TensorType.INT8, name=name, quantization=quantization)


def build() -> bytes:
    graph = circle.SubGraphT(inputs=[0], outputs=[2])
    graph.tensors = [
        activation("ifm", [1, 1, 1, 10]),
        circle.TensorT([2], circle.TensorType.INT32, buffer=1, name="shape"),
        activation("ofm", [1, 10]),
    ]
    reshape = circle.OperatorT(opcodeIndex=0, inputs=[0, 1], outputs=[2])
    reshape.builtinOptionsType = circle.BuiltinOptions.ReshapeOptions
    reshape.builtinOptions = circle.ReshapeOptionsT(newShape=[1, 10])
    graph.operators = [reshape]

    # Runtimes disagree on which of the two code fields counts, and buffer 0 must be empty.
    number = circle.BuiltinOperator.RESHAPE
    code = circle.OperatorCodeT(deprecatedBuiltinCode=number, builtinCode=number)
    buffers = [circle.BufferT(), circle.BufferT(np.array([1, 10], "<i4").view(np.uint8))]
    root = circle.ModelT(operatorCodes=[code], subgraphs=[graph], buffers=buffers)

    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), file_identifier=b"CIR0")
    return bytes(builder.Output())


def describe(data: bytes) -> None:
    assert circle.Model.ModelBufferHasIdentifier(data, 0)
    graph = circle.Model.GetRootAs(data).Subgraphs(0)
    for tensor in map(graph.Tensors, (graph.Inputs(0), graph.Outputs(0))):
        name, quantization = tensor.Name().decode(), tensor.Quantization()
        print(
            f"{name} {tensor.ShapeAsNumpy().tolist()}, "
            f"scale {quantization.Scale(0)}, zero point {quantization.ZeroPoint(0)}"
        )


if __name__ == "__main__":
    path = Path(sys.argv[1] if sys.argv[1:] else ".", "reshape_bindings.circle")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build())
    describe(path.read_bytes())

    model = ct.load(circle.ModelT.InitFromPackedBuf(path.read_bytes(), 0))
    values = np.arange(1, 11, dtype=np.int8).reshape(1, 1, 1, 10)
    [result] = ct.Executor(model, "onert-micro").run([values])
    print(result.tolist())
