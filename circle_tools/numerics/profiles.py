"""The runtimes whose arithmetic we reproduce."""

from enum import Flag, auto

from circle_tools.errors import InputError
from circle_tools.text import listed


class Runtime(Flag):
    """One runtime, as a profile or a target, or a set of them."""

    TFLM = auto()
    LITERT = auto()
    ONERT_MICRO = auto()
    IDEAL = auto()

    def __str__(self) -> str:
        return ", ".join(name for name, runtime in _BY_NAME.items() if runtime in self)

    @classmethod
    def named(cls, name: str) -> "Runtime":
        runtime = _BY_NAME.get(name.lower().replace("_", "-"))
        if runtime is None:
            raise InputError(f"the runtime must be {listed(_BY_NAME)}, found {name!r}")
        return runtime


TFLM, LITERT, ONERT_MICRO = Runtime.TFLM, Runtime.LITERT, Runtime.ONERT_MICRO
IDEAL = Runtime.IDEAL
MICROS = TFLM | ONERT_MICRO
EVERYWHERE = LITERT | MICROS
NOWHERE = Runtime(0)

_BY_NAME = {"tflm": TFLM, "litert": LITERT, "onert-micro": ONERT_MICRO, "ideal": IDEAL}

# Arithmetic changes between releases, so a profile stands for one release.
RELEASES = {
    TFLM: "tflite-micro 0.dev20261023182759",
    LITERT: "ai-edge-litert 2.4.1, reference kernels",
    ONERT_MICRO: "Samsung/ONE de7f4736, mcu kernels",
    IDEAL: "float64, rounded once",
}
