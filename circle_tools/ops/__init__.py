"""The operators, one module for each family. Importing a family registers its definitions."""

from collections.abc import Callable

from circle_tools.errors import InputError
from circle_tools.ops import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    binary,
    binary_coded,
    comparison,
    control_flow,
    conversion,
    convolution,
    creation,
    dense,
    detection,
    embedding,
    hashing,
    indexing,
    joining,
    matmul,
    normalization,
    padding,
    pooling,
    random,
    rearranging,
    rectifiers,
    recurrent,
    reductions,
    reshaping,
    resizing,
    resources,
    scans,
    searching,
    segments,
    slicing,
    softmax,
    spectral,
    stablehlo,
    tensorflow_customs,
    transposed_convolution,
    unary,
)
from circle_tools.ops.core import NOWHERE, Operand, Plan, operator
from circle_tools.ops.core.definition import BUILTIN, CUSTOM, Definition, Kernel
from circle_tools_generated.circle_layout import ENUMS

__all__ = ["Operand", "Plan", "custom_operator", "named", "provided"]

_PROVIDED = sorted([*BUILTIN.values(), *CUSTOM.values()], key=lambda it: it.code.upper())


def provided() -> list[Definition]:
    """The operators that come with the package, by name."""
    return list(_PROVIDED)


def named(name: str) -> Definition:
    """A definition by its name in any letter case."""
    if exact := BUILTIN.get(name) or CUSTOM.get(name):
        return exact
    by_upper_case = {code.upper(): definition for code, definition in (BUILTIN | CUSTOM).items()}
    definition = by_upper_case.get(name.upper())
    if definition is None:
        from difflib import get_close_matches

        close = get_close_matches(name.upper(), by_upper_case, 1)
        hint = f"; did you mean {by_upper_case[close[0]].code}?" if close else ""
        raise InputError(f"no supported operator is named {name!r}{hint}")
    return definition


def custom_operator(name: str, *types: str) -> Callable[[Kernel], Kernel]:
    """Register the decorated kernel for the custom operator `name`.

    `types` are rows such as "f32, f32 -> f32"; by default, any types are taken. The kernel gets
    its output `y` and its inputs as `Operand`s and, if it has that keyword, the FlexBuffer options
    as `attributes`. It returns a `Plan`.
    """
    if name in ENUMS["BuiltinOperator"]:
        raise InputError(f"{name} is a builtin operator")
    return operator(name, dict.fromkeys(types or ["any -> any"], NOWHERE))
