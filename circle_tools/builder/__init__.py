"""Build a model operator by operator. The typed operator methods are generated from `ops`."""

from circle_tools.builder.graph_builder import GraphBuilder

__all__ = ["GraphBuilder"]
