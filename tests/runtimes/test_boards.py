"""Our profiles and findings against what TFLM's builds did on emulated boards."""

import numpy as np
import pytest

import circle_tools as ct
from tests.support import arrays, corpus, corpus_folder, differences, model_path


@pytest.mark.parametrize("entry", corpus("board", lambda case: case["status"]["m4-single"] == "ok"))
def test_single_rounding_equals_its_build(entry):
    folder = corpus_folder(entry)
    ours = ct.Executor(ct.load(model_path(folder)), "tflm-single").run(arrays(folder, "input"))
    assert not differences([np.load(folder / "outputs.npz")["m4-single"]], ours)
