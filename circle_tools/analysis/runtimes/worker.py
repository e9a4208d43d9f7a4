"""The child process in which outside runtimes run, since they abort on some models.

It answers pickled requests from its parent on standard input, one at a time.
"""

import os
import pickle
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from circle_tools.numerics import Array


class Request(NamedTuple):
    runtime: str
    model: bytes
    samples: list[list[Array]]
    """Run in order on one interpreter, so state carries over."""
    output_count: int
    arena_size: int


def _litert(request: Request) -> list[list[Array]]:
    import ml_dtypes  # noqa: F401  Without it, LiteRT cannot hand over bfloat16 values.
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = {
        "litert": OpResolverType.BUILTIN_REF,
        "litert-optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        "xnnpack": OpResolverType.BUILTIN,
    }[request.runtime]
    interpreter = Interpreter(
        model_content=request.model,
        num_threads=1,
        experimental_op_resolver_type=resolver,
    )
    interpreter.allocate_tensors()
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    wanted = [detail["index"] for detail in interpreter.get_output_details()]
    shapes = [tuple(detail["shape"]) for detail in interpreter.get_input_details()]
    results = []
    for sample in request.samples:
        if shapes != [value.shape for value in sample]:
            shapes = [value.shape for value in sample]
            for index, shape in zip(inputs, shapes, strict=True):
                interpreter.resize_tensor_input(index, np.array(shape, np.int32))
            interpreter.allocate_tensors()
        for index, value in zip(inputs, sample, strict=True):
            if value.dtype == object and not value.ndim:  # LiteRT's wrapper misreads that array.
                interpreter.set_tensor(index, np.ndarray((), f"S{len(value[()])}", value[()]))
            elif value.size:
                interpreter.set_tensor(index, value)
        interpreter.invoke()
        results.append([_litert_tensor(interpreter, index) for index in wanted])
    return results


def _litert_tensor(interpreter: Any, index: int) -> Array:
    try:
        return np.array(interpreter.get_tensor(index))
    except ValueError:  # The wrapper cannot hand over some tensors that have no elements.
        detail = next(it for it in interpreter.get_tensor_details() if it["index"] == index)
        if 0 not in detail["shape"]:
            raise
        return np.empty(
            detail["shape"], object if detail["dtype"] is np.bytes_ else detail["dtype"]
        )


def _tflm(request: Request) -> list[list[Array]]:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(request.model, arena_size=request.arena_size)
    results = []
    for sample in request.samples:
        for position, value in enumerate(sample):
            interpreter.set_input(value, position)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(at)) for at in range(request.output_count)])
    return results


def _onert(request: Request) -> list[list[Array]]:
    from onert import infer

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.circle")
        path.write_bytes(request.model)
        session = infer.session(str(path))
        return [[np.array(it) for it in session.infer(sample)] for sample in request.samples]


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its worker, and a request may take minutes."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def serve() -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    # Runtimes print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        request = Request(*pickle.load(requests))
        answer: Any
        try:
            answer = {"tflm": _tflm, "onert": _onert}.get(request.runtime, _litert)(request)
        except Exception as error:  # Whatever the runtime raises is its refusal.
            answer = str(error) or type(error).__name__
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
