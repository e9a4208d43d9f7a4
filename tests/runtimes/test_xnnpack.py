"""The profiles of LiteRT's default interpreter, against recorded results and the real one."""

import numpy as np
import pytest

import circle_tools as ct
from tests.support import shared


@pytest.mark.filterwarnings("ignore:.*--profile ideal")
@pytest.mark.parametrize(
    ("profile", "processor"), [("xnnpack", "x86-64"), ("xnnpack-arm64", "arm64")]
)
def test_recorded_results(profile, processor):
    folders = sorted(path.parent for path in shared("corpus/xnnpack").glob("*/model.tflite"))
    wrong = []
    for folder in folders:
        inputs = [np.load(path) for path in sorted(folder.glob("input_*.npy"))]
        [ours] = ct.Executor(ct.load(folder / "model.tflite"), profile).run(inputs)
        with np.load(folder / "outputs.npz") as recorded:
            wrong += [] if np.array_equal(ours, recorded[processor]) else [folder.name]
    assert len(folders) >= 124 and not wrong
