"""Inspect, build and run circle and TFLite models bit for bit as their runtimes do.

The names in `__all__` and the package `bindings` are the public interface; the modules behind them
are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from circle_tools import bindings as bindings
    from circle_tools.analysis.comparison import Comparison as Comparison
    from circle_tools.analysis.comparison import compare as compare
    from circle_tools.analysis.difference import diff as diff
    from circle_tools.analysis.explanation import explain as explain
    from circle_tools.analysis.extraction import extract as extract
    from circle_tools.analysis.extraction import extract_case as extract_case
    from circle_tools.analysis.summary import summarize as summarize
    from circle_tools.analysis.sweeping import sweep as sweep
    from circle_tools.analysis.sweeping import sweep_against as sweep_against
    from circle_tools.builder import GraphBuilder as GraphBuilder
    from circle_tools.cases.case import Case as Case
    from circle_tools.emit.header import header as header
    from circle_tools.emit.script import save_script as save_script
    from circle_tools.errors import CircleToolsError as CircleToolsError
    from circle_tools.errors import CircleToolsWarning as CircleToolsWarning
    from circle_tools.errors import FileError as FileError
    from circle_tools.errors import InputError as InputError
    from circle_tools.errors import InvalidModelError as InvalidModelError
    from circle_tools.errors import LimitError as LimitError
    from circle_tools.errors import UnsupportedError as UnsupportedError
    from circle_tools.executor import Executor as Executor
    from circle_tools.format import load as load
    from circle_tools.format import save as save
    from circle_tools.format import to_bytes as to_bytes
    from circle_tools.format.bindings import from_bindings as from_bindings
    from circle_tools.format.bindings import to_bindings as to_bindings
    from circle_tools.graph import Metadata as Metadata
    from circle_tools.graph import Model as Model
    from circle_tools.graph import Operator as Operator
    from circle_tools.graph import Quantization as Quantization
    from circle_tools.graph import Signature as Signature
    from circle_tools.graph import Subgraph as Subgraph
    from circle_tools.graph import Tensor as Tensor
    from circle_tools.graph import TensorType as TensorType
    from circle_tools.graph.quantization import Details as Details
    from circle_tools.graph.sparsity import Dimension as Dimension
    from circle_tools.graph.sparsity import Indices as Indices
    from circle_tools.graph.sparsity import Sparsity as Sparsity
    from circle_tools.graph.tensor import VariantElement as VariantElement
    from circle_tools.ops import Operand as Operand
    from circle_tools.ops import Plan as Plan
    from circle_tools.ops import custom_operator as custom_operator
    from circle_tools.verifier import Finding as Finding
    from circle_tools.verifier import verify as verify
    from circle_tools_generated import options as options

# Each name is imported on first use, so that `circle-tools --help` does not wait for numpy.
_EXPORTS = {
    "analysis.comparison": "Comparison compare",
    "analysis.difference": "diff",
    "analysis.explanation": "explain",
    "analysis.extraction": "extract extract_case",
    "analysis.summary": "summarize",
    "analysis.sweeping": "sweep sweep_against",
    "builder": "GraphBuilder",
    "cases.case": "Case",
    "emit.header": "header",
    "emit.script": "save_script",
    "errors": "CircleToolsError CircleToolsWarning FileError InputError InvalidModelError "
    "LimitError UnsupportedError",
    "executor": "Executor",
    "format": "load save to_bytes",
    "format.bindings": "from_bindings to_bindings",
    "graph": "Metadata Model Operator Quantization Signature Subgraph Tensor TensorType",
    "graph.quantization": "Details",
    "graph.sparsity": "Dimension Indices Sparsity",
    "graph.tensor": "VariantElement",
    "ops": "Operand Plan custom_operator",
    "verifier": "Finding verify",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = [*_HOMES, "options"]

    def __getattr__(name: str) -> object:
        if name == "options":
            return import_module("circle_tools_generated.options")
        if name == "bindings":  # Not in `__all__`, since it is slow to import.
            return import_module("circle_tools.bindings")
        if name not in _HOMES:
            raise AttributeError(f"module 'circle_tools' has no attribute {name!r}")
        return getattr(import_module(f"circle_tools.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
