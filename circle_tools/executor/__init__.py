"""Run a model in numpy, with the arithmetic of a named runtime."""

from circle_tools.executor.executor import Executor

__all__ = ["Executor"]
