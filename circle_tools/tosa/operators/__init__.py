"""TOSA's operators, by family. Importing a family defines its operators."""

from circle_tools.tosa.operators import (
    control,
    conversion,
    elementwise,
    layers,
    layout,
    reductions,
    resize,
    shapes,
)
from circle_tools.tosa.operators.definition import DEFINITIONS

__all__ = [
    "DEFINITIONS",
    "control",
    "conversion",
    "elementwise",
    "layers",
    "layout",
    "reductions",
    "resize",
    "shapes",
]
