"""The model as Python objects. Nothing here knows the wire format."""

from circle_tools.graph.model import Interface, Metadata, Model, Operator, Signature, Subgraph
from circle_tools.graph.options import Options
from circle_tools.graph.quantization import Quantization
from circle_tools.graph.tensor import MissingTensor, Tensor
from circle_tools.graph.types import TensorType

__all__ = [
    "Interface",
    "Metadata",
    "MissingTensor",
    "Model",
    "Operator",
    "Options",
    "Quantization",
    "Signature",
    "Subgraph",
    "Tensor",
    "TensorType",
]
