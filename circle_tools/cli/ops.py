"""`circle-tools ops`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from circle_tools.cli.common import AsJson, print_json, print_lines

if TYPE_CHECKING:
    from circle_tools.ops.core.definition import Definition


def ops(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[OPERATOR]...", help="Show these in detail.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the supported operators, their types, and the runtimes that have them.

    Example: circle-tools ops CONV_2D
    """
    from circle_tools.ops import named, provided

    definitions = [named(name) for name in names] if names else provided()
    if as_json:
        print_json([_described(definition) for definition in definitions])
        return
    if not names:
        print_lines([f"{'Operator':<30} TLO  Input types (T: tflm, L: litert, O: onert-micro)"])
    for definition in definitions:
        print_lines(_details(definition) if names else _overview(definition))


def _described(definition: "Definition") -> dict[str, Any]:
    return {
        "op": definition.code,
        "summary": definition.summary,
        "inputs": definition.names,
        "options": list(definition.option_keywords),
        "types": [
            {"row": str(row), "runtimes": str(row.runtimes).replace(",", "").split()}
            for row in definition.rows
        ],
        "checked_against": definition.checked_against,
    }


def _overview(definition: "Definition") -> list[str]:
    from circle_tools.emit.terminal import wrapped
    from circle_tools.numerics.profiles import NOWHERE, Runtime

    runtimes, kinds = NOWHERE, dict[str, None]()
    for row in definition.rows:
        runtimes |= row.runtimes
        position = definition.names.index("x") if "x" in definition.names else 0
        kinds |= {kind.name: None for kind in row.inputs.at(position) or row.outputs.at(0)}
    marks = "".join(
        letter if it in runtimes else "-" for letter, it in zip("TLO", Runtime, strict=False)
    )
    return wrapped(f"{definition.code:<29} {marks}  {' '.join(kinds)}", 1, 35)


def _details(definition: "Definition") -> Iterator[str]:
    from circle_tools.emit.terminal import wrapped

    yield definition.code
    yield from wrapped(definition.summary, 2, 0)
    operands = [it.name + "=None" * it.has_default for it in definition.parameters]
    operands = ["xs"] if operands == ["x", "others"] else operands
    for keyword, field in definition.option_keywords.items():
        default = definition.defaults.get(field, getattr(definition.options_type, field, ...))
        operands.append(f"{keyword}={'...' if default is ... else repr(default)}")
    yield from wrapped(f"g.{definition.method}({', '.join(operands)})", 2, 4)
    for row in definition.rows:
        yield from wrapped(f"{row!s:<44} {row.runtimes or 'no runtime'}", 4)
    for it in definition.caveats:
        yield from wrapped(f"{it.runtimes}: {'refuses ' * it.is_refusal}{it.what}", 2)
    if definition.checked_against:
        yield from wrapped(f"Where no runtime can be asked: {definition.checked_against}.", 2)
