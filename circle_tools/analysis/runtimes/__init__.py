"""Run a model in a real runtime, in a child process, so that an abort becomes a message."""

import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from circle_tools import limits
from circle_tools.errors import InputError, UnsupportedError
from circle_tools.extras import require_extra
from circle_tools.format import to_bytes
from circle_tools.graph import Model, packing
from circle_tools.numerics import Array
from circle_tools.ops.core.definition import find
from circle_tools.text import listed, printable

# Each runtime's Python package, and the extra that installs it.
PACKAGES = {
    "tflm": ("tflite_micro", "tflm"),
    "litert": ("ai_edge_litert", "litert"),
    "xnnpack": ("ai_edge_litert", "litert"),
    "onert": ("onert", "onert"),
}
_NO_KERNEL = "Didn't find op for builtin opcode"
_SPARE_ARENA = 2**22


class RuntimeRefusal(UnsupportedError):
    """An outside runtime gave an error, aborted or hung."""


class OutsideRuntime:
    """A context manager around the child process, which starts anew after an abort."""

    def __init__(self, name: str) -> None:
        self.name = name.lower()
        if self.name not in PACKAGES:
            raise InputError(f"the runtime must be {listed(PACKAGES)}, found {name!r}")
        require_extra(*PACKAGES[self.name], f"running in {self.name}")
        self._child: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def __enter__(self) -> "OutsideRuntime":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._log.close()

    def stop(self) -> None:
        if self._child:
            self._child.kill()
            with suppress(OSError):
                self._child.communicate()
            self._child = None

    def run(self, model: Model, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
        """The outputs for each sample in turn, from one interpreter."""
        stored = (it for graph in model.subgraphs for it in graph.tensors if not it.is_constant)
        arena = _SPARE_ARENA + 8 * sum(packing.stored_size(it.type, it.size) or 0 for it in stored)
        rest = (
            [[np.require(it, requirements="C") for it in sample] for sample in samples],
            len(model.main.outputs),
            arena,
        )
        data = to_bytes(model, "circle" if self.name == "onert" else "tflite")
        # LiteRT's reference resolver lacks the newest versions of some kernels, and a few kernels.
        if self.name == "litert":
            for is_lowered in False, True:
                attempt = to_bytes(_at_oldest_versions(model), "tflite") if is_lowered else data
                try:
                    return self._ask(self.name, attempt, *rest)
                except RuntimeRefusal as refusal:
                    if _NO_KERNEL not in str(refusal):
                        raise
            return self._ask("litert-optimized", data, *rest)
        return self._ask(self.name, data, *rest)

    def has_kernels(self, model: Model) -> bool:
        """Whether LiteRT's usual resolver knows each builtin of the model, at its version."""
        try:
            self._ask("litert-optimized", to_bytes(model, "tflite"), [], 0, 0)
        except RuntimeRefusal as refusal:
            return _NO_KERNEL not in str(refusal)
        return True

    def _ask(self, *request: Any) -> list[list[Array]]:
        command = [sys.executable, "-m", f"{__name__}.worker"]
        child = self._child = self._child or subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )
        assert child.stdin and child.stdout
        self._log.seek(0)
        self._log.truncate()
        seconds = limits.RUNTIME_SECONDS.value
        timer = threading.Timer(seconds, child.kill)
        try:
            timer.start()
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            answer: list[list[Array]] | str = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            has_hung = timer.finished.is_set() or not timer.is_alive()
            answer = f"it aborted with status {child.wait()}"
            if has_hung:
                answer = f"no answer in {seconds} s; {limits.RUNTIME_SECONDS.variable} sets that"
            self.stop()
        finally:
            timer.cancel()
        if isinstance(answer, str):
            self._log.seek(0)
            said = self._log.read().decode(errors="replace")[-400:]
            details = " ".join(f"{answer} {f'({said.strip()})' if said.strip() else ''}".split())
            raise RuntimeRefusal(f"{self.name} cannot run the model: {printable(details)}")
        return answer


def _at_oldest_versions(model: Model) -> Model:
    subgraphs = [
        replace(
            graph,
            operators=[
                replace(it, version=definition.oldest_version) if (definition := find(it)) else it
                for it in graph.operators
            ],
        )
        for graph in model.subgraphs
    ]
    return replace(model, subgraphs=subgraphs)
