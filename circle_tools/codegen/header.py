"""A model, its inputs and its reference outputs as a C or C++ header."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from circle_tools import format as formats
from circle_tools.cases.random_inputs import random_samples
from circle_tools.codegen import c_text
from circle_tools.codegen.styles.contents import Contents
from circle_tools.codegen.styles.onert_micro import onert_micro
from circle_tools.codegen.styles.plain_c import plain_c
from circle_tools.errors import CircleToolsWarning, InputError, located
from circle_tools.executor import Executor
from circle_tools.executor.inputs import Inputs, bind
from circle_tools.graph import Model
from circle_tools.ops.core.prepare import IDEAL_HINT
from circle_tools.runtimes import ONERT_MICRO, PROFILES, TARGETS, TFLM, Runtime
from circle_tools.support.text import counted, listed
from circle_tools.verifier import kernel_errors, verify

_STYLES = {
    "onert-micro": (onert_micro, ONERT_MICRO, "circle"),
    "c": (plain_c, TFLM, "tflite"),
}
_REMARK_WIDTH = 94


def header(
    model: Model,
    inputs: Inputs | None = None,
    *,
    outputs: Sequence[ArrayLike] | None = None,
    style: str = "onert-micro",
    name: str | None = None,
    negative: bool = False,
    profile: str | None = None,
    format: str | None = None,
) -> str:
    """The text of a test header, in the `style` "onert-micro" or "c".

    Without `inputs`, they are random from seed 0. Without `outputs`, they are computed under
    `profile`, by default the style's runtime. A `negative` header has no outputs. A loaded model
    keeps its file's bytes, unless it was edited or `format` ("circle", "tflite") is the other.
    """
    if style.lower() not in _STYLES:
        raise InputError(f"the style must be {listed(_STYLES)}, found {style!r}")
    write, own_runtime, own_format = _STYLES[style.lower()]
    runtime = PROFILES.named(profile) if profile else own_runtime
    data = _bytes(model, format, own_format, own_runtime)
    ends = model.interface()

    given = None if inputs is None else bind(ends.inputs, inputs)
    for (label, tensor), values in zip(ends.inputs, given or (), strict=False):
        if values.shape != tuple(tensor.shape):
            raise InputError(
                f"input {label!r}: a device cannot resize it, so expected shape "
                f"{list(tensor.shape)}, found {list(values.shape)}"
            )
    if negative:
        results, remark = None, _refusal(model, runtime)
    elif outputs is None:
        executor = Executor(model, str(runtime))
        given = random_samples(model.main.inputs)[0] if given is None else given
        results = executor.run(given)
        remark = f"Reference outputs by circle-tools, profile {runtime} ({runtime.release})."
        _warn_of_limits(model, runtime)
    else:
        if (given is None and ends.inputs) or len(outputs) != len(ends.outputs):
            count = counted(len(ends.outputs), "output")
            raise InputError(f"`outputs` needs the inputs too, and the model's {count}")
        results = [
            it.type.cast(values) for it, values in zip(model.main.outputs, outputs, strict=True)
        ]
        remark = "The reference outputs were given, not computed by circle-tools."

    contents = Contents(
        c_text.identifier(name or _default_name(model)),
        data,
        model.main,
        textwrap.wrap(remark, _REMARK_WIDTH),
        list(zip(model.main.inputs, given or (), strict=False)),
        None if results is None else list(zip(model.main.outputs, results, strict=True)),
    )
    with located(model.origin.path):
        return write(contents)


def _bytes(model: Model, wanted: str | None, own_format: str, runtime: Runtime) -> memoryview:
    """Those of the model's file if they will do, since a test of a reader needs the very same."""
    origin = model.origin
    if origin.data is None:
        wanted = wanted or formats.dialects.holding(model, own_format)
    elif origin.has_data_by_offset or (runtime is ONERT_MICRO and not origin.sets_int32_codes):
        _warn(model, f"{runtime} could not read the file as it is, so the header has it saved anew")
    elif wanted in (None, model.format) and formats.parse(origin.data.data, "") == model:
        return origin.data.data
    return memoryview(formats.to_bytes(model, wanted))


def _default_name(model: Model) -> str:
    path = Path(model.origin.path)
    if not model.origin.path:
        return "_".join(dict.fromkeys(it.name.lower() for it in model.main.operators[:3]))
    return path.absolute().parent.name if path.stem == "model" else path.stem


def _refusal(model: Model, runtime: Runtime) -> str:
    target = TARGETS.find(runtime.name)
    for finding in (*kernel_errors(model), *verify(model, target.name if target else None)):
        if finding.severity == "error":
            return f"A negative test: {finding}"
    _warn(model, f"this is a negative test, but verify finds nothing that {runtime} refuses")
    return "A negative test: the runtime is expected to refuse this model."


def _warn_of_limits(model: Model, runtime: Runtime) -> None:
    """The executor has already warned of results that depart from the ideal ones."""
    if TARGETS.find(runtime.name) is None:
        return
    general = set(verify(model))
    found = [
        finding
        for finding in verify(model, runtime.name)
        if finding not in general and finding.where != "model" and IDEAL_HINT not in finding.message
    ]
    if found:
        more = f" (verify --target {runtime} lists {len(found) - 1} more)" if found[1:] else ""
        _warn(model, f"{found[0]}{more}")


def _warn(model: Model, message: str) -> None:
    place = f"{model.origin.path}: " if model.origin.path else ""
    warnings.warn(place + message, CircleToolsWarning, stacklevel=4)
