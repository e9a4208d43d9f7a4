"""`run --top` and `--labels`: the best classes of each sample."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from circle_tools.cli.common import tell
from circle_tools.errors import CircleToolsWarning, InputError
from circle_tools.support.text import listed, printable

if TYPE_CHECKING:
    from circle_tools.graph import Model, Tensor
    from circle_tools.numerics import Array

_MOST_NOTED = 6

Top = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Print the N best classes, one line for each sample."),
]
Labels = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The classes' names; by default, those packed in the model."),
]


class Classes:
    """The outputs that hold scores, and their labels. It is made before the run, to fail early."""

    def __init__(
        self,
        model: "Model | None",
        ends: Sequence[tuple[str, "Tensor"]],
        top: int | None,
        labels: str | None,
    ) -> None:
        from circle_tools.inspection import ranking

        self.ends, self.top = ends, top or 1
        counts = {
            at: ranking.class_count(tensor.shape)
            for at, (_, tensor) in enumerate(ends)
            if (tensor.type.is_float or tensor.type.is_integer) and tensor.size > 1
        }
        if not counts:
            found = listed((tensor for _, tensor in ends), "and")
            raise InputError(f"--top and --labels need an output of several scores, found {found}")
        if labels is not None:
            self.names: list[str] | None = ranking.read_labels(labels, model, [*counts.values()])
        else:
            self.names = ranking.packed_labels(model, [*counts.values()]) if model else None
        self.chosen = [at for at in counts if not self.names or counts[at] == len(self.names)]

    def rows(self, at: int, values: "Array") -> list[list[dict[str, Any]]] | None:
        """For each row of scores in output `at`, its best classes."""
        from circle_tools.inspection.ranking import class_count, ranked
        from circle_tools.reports.values import dequantized

        if at not in self.chosen or not values.size:
            return None
        real = dequantized(self.ends[at][1], values)
        # The run may have resized the output.
        names = self.names if len(self.names or ()) == class_count(values.shape) else None
        return [
            [{"index": it.number, "label": it.label, "score": it.score} for it in row]
            for row in ranked(values if real is None else real, self.top, names)
        ]

    def lines(self, names: Sequence[str], results: Sequence[Sequence["Array"]]) -> Iterator[str]:
        for name, outputs in zip(names, results, strict=True):
            for at in self.chosen:
                rows = self.rows(at, outputs[at]) or []
                output = f" {self.ends[at][0]!r}" if self.chosen[1:] else ""
                for number, row in enumerate(rows):
                    place = f"{name}{output}{f' row {number}' if rows[1:] else ''}"
                    yield printable(f"{place}: {', '.join(_worded(**it) for it in row)}")


def tell_packed_classes(
    model: "Model",
    ends: Sequence[tuple[str, "Tensor"]],
    names: Sequence[str],
    results: Sequence[Sequence["Array"]],
) -> None:
    """Without --top, the values stay the output, and a note names the winner if labels fit."""
    with suppress(InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore", CircleToolsWarning)
        classes = Classes(model, ends, None, None)
        lines = [*islice(classes.lines(names, results), _MOST_NOTED + 1)] if classes.names else []
        for line in lines if len(lines) <= _MOST_NOTED else ():  # A segmenter has rows by the 1000.
            tell(f"note: the best class of {line}; --top N shows more")


def _worded(index: int, label: str | None, score: float) -> str:
    shown = score if isinstance(score, int) else f"{score:.4g}"
    return f"{label} ({index}) {shown}" if label else f"class {index} {shown}"
