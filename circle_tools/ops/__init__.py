"""The operators, one module for each family. Importing a family registers its definitions."""

from circle_tools.ops.catalogue import custom_operator, named, provided
from circle_tools.ops.core import Operand, Plan

__all__ = ["Operand", "Plan", "custom_operator", "named", "provided"]
