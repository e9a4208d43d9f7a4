"""ONE's runtime for Linux. We can run it for `compare`, but have no profile of it."""

import tempfile
from pathlib import Path

import numpy as np

from circle_tools.numerics import Array
from circle_tools.runtimes.runtime import Driver, Request, Runtime


def run(request: Request) -> list[list[Array]]:
    from onert import infer

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.circle")
        path.write_bytes(request.model)
        session = infer.session(str(path))
        return [list(map(np.array, session.infer(sample))) for sample in request.samples]


ONERT = Runtime(
    "onert", release="onert 0.1.0", format="circle", driver=Driver(run, "onert", "onert")
)
