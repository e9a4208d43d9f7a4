"""Every operator at a realistic size, beside LiteRT's reference kernel."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import circle_tools as ct
from benchmarks import peers
from benchmarks.measuring import best_times, heading, row
from benchmarks.models import check
from circle_tools import ops
from circle_tools.analysis.runtimes import OutsideRuntime
from circle_tools.numerics import Array, Shape
from circle_tools.numerics.profiles import LITERT
from circle_tools.ops.core.definition import Definition
from circle_tools.ops.core.rows import Row
from circle_tools.ops.core.sampling import Draw

# The elements of a typical activation, and the most of all of one operator's tensors.
_ELEMENTS, _MOST_ELEMENTS = 32 * 32 * 32, 300_000
_SEEDS, _SLOW = 24, 3


class _Large(Draw):
    """Draws as for the tests, but larger. Where that breaks a sampler, its seed is passed over."""

    growth = 1

    def shape(self, *ranks: int, **_: Any) -> Shape:  # type: ignore[override]
        growth, self.growth = self.growth, 1
        rank, self.growth = len(super().shape(*ranks)), growth
        return (
            (round(_ELEMENTS ** (1 / rank)),) * rank if rank and growth else super().shape(*ranks)
        )

    def integer(self, low: int, high: int) -> int:
        is_size = low >= 1 and 4 <= high <= 100
        return super().integer(low, high) * (max(self.growth, 1) if is_size else 1)


def _candidates(definition: Definition, kinds: Row) -> Iterator[tuple[ct.Model, list[Array]]]:
    for seed in range(_SEEDS):
        graph = ct.GraphBuilder()
        draw = _Large(definition, kinds, graph, [seed])
        draw.growth = (1, 6, 1, 3, 1, 0)[seed % 6]
        with suppress(ct.CircleToolsError, ValueError, IndexError):
            assert definition.sample
            definition.sample(draw)
            model = graph.build()
            if _size(model) <= _MOST_ELEMENTS and not ct.verify(model, "litert"):
                yield model, draw.inputs


def _size(model: ct.Model) -> int:
    return sum(tensor.size for tensor in model.main.tensors)


def _rows(definition: Definition) -> list[Row]:
    """The first float32 and the first int8 row or, failing both, the first."""
    rows = [it for it in definition.rows if LITERT in it.runtimes]
    firsts = [next((it for it in rows if str(it).startswith(kind)), None) for kind in ("f32", "q8")]
    return [it for it in firsts if it] or rows[:1]


def _measure(model: ct.Model, inputs: list[Array], child: OutsideRuntime) -> dict[str, float]:
    child.run(model, [inputs] * 2)  # An abort would end this process too.
    executor = ct.Executor(model, "litert")
    try:
        peer = peers.litert(model)
    except (ValueError, RuntimeError):  # It is only in the optimized resolver.
        peer = peers.litert(model, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    if all(tensor.type is not ct.TensorType.STRING for tensor in model.main.tensors):
        check(model.main.operators[-1].name, [peer(inputs)], [executor.run(inputs)])
    jobs = {"ours": partial(executor.run, inputs), "theirs": partial(peer, inputs)}
    return best_times(jobs, 4, 0.004)


def every_operator(_: Path) -> None:
    """Operators that take over 3 times as long as LiteRT's reference kernel"""
    heading("Operator", "Types", "Elements", "Ours, us", "Time over LiteRT")
    ratios, untimed = [], []
    with OutsideRuntime("litert") as child:
        for definition in filter(lambda it: it.sample, ops.provided()):
            for kinds in _rows(definition):
                for model, inputs in sorted(
                    _candidates(definition, kinds), key=lambda it: -_size(it[0])
                ):
                    with suppress(ct.CircleToolsError):
                        times = _measure(model, inputs, child)
                        break
                else:
                    untimed.append(definition.code)
                    continue
                ratios.append(times["ours"] / times["theirs"])
                if ratios[-1] > _SLOW:
                    cells = f"{_size(model):,}", f"{times['ours'] * 1e6:.0f}", f"{ratios[-1]:.1f}x"
                    row(
                        definition.code,
                        str(kinds).split(",")[0].split()[0].replace("|", "/"),
                        *cells,
                    )
    faster, slow = sum(it < 1 for it in ratios), sum(it > _SLOW for it in ratios)
    print(
        f"\n{len(ratios)} timed: {faster} faster, {slow} over {_SLOW}x. Not timed: {untimed or 'none'}."
    )
