"""A suite must pass a right kernel and catch a wrong one. The kernels here are written apart."""

import json
import math
from functools import cache

import numpy as np
import pytest

import circle_tools as ct
from circle_tools.executor.rescaling import operand_values, prepared_for, rescaling_of
from circle_tools.runtimes import TFLM
from circle_tools.verifier import kernel_errors
from tests.support import errors

FAULTS = "single rounding", "lost zero point", "padding off by one", "per-tensor scale"


def rescaled(value, real, fault):
    fraction, shift = math.frexp(real)
    product = value * round(fraction * 2**31) << max(shift, 0)
    right = max(-shift, 0)
    if fault == "single rounding":
        return (product + (1 << (30 + right))) >> (31 + right)
    high = (product + 2**30) >> 31
    return int(math.copysign((abs(high) + (1 << right >> 1)) >> right, high))


def convolve(case, fault=None):
    """int8 CONV_2D with loops, as a port to a device would have it."""
    [operator] = case.model.main.operators
    given = dict(zip(case.model.main.inputs, case.inputs, strict=True))
    tensors, [y], options = [*operator.inputs, None][:3], operator.outputs, operator.options
    x, weights, bias = (
        it and (it.data if it.is_constant else given[it]).astype(int) for it in tensors
    )
    x = x - (0 if fault == "lost zero point" else tensors[0].quantization.zero_points[0])
    strides, gaps = (
        (options.stride_h, options.stride_w),
        (options.dilation_h_factor, options.dilation_w_factor),
    )
    before = [
        (
            max(
                (y.shape[1 + it] - 1) * strides[it]
                + (weights.shape[1 + it] - 1) * gaps[it]
                + 1
                - x.shape[1 + it],
                0,
            )
            + (fault == "padding off by one")
        )
        // 2
        for it in range(2)
    ]
    sums, depth = np.zeros(y.shape, int), weights.shape[3]
    group = np.arange(len(weights)) // (len(weights) * depth // x.shape[3])
    for row, column, i, j in np.ndindex(*y.shape[1:3], *weights.shape[1:3]):
        top, left = (
            row * strides[0] + i * gaps[0] - before[0],
            column * strides[1] + j * gaps[1] - before[1],
        )
        if 0 <= top < x.shape[1] and 0 <= left < x.shape[2]:
            pixels = x[:, top, left].reshape(len(x), -1, depth)[:, group]
            sums[:, row, column] += (pixels * weights[:, i, j]).sum(-1)
    scales = np.resize(
        tensors[1].quantization.scales[: 1 if fault == "per-tensor scale" else None], len(weights)
    )
    [scale], [zero_point] = y.quantization.scales, y.quantization.zero_points
    reals = tensors[0].quantization.scales[0] * scales / scale
    steps = np.vectorize(rescaled, [int])(
        (sums + (0 if bias is None else bias)).astype(object), reals, fault
    )
    limits = {"NONE": (-1e9, 1e9), "RELU": (0, 1e9), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
    low, high = (
        math.copysign(math.floor(abs(it) / scale + 0.5), it)
        for it in limits[options.fused_activation_function]
    )
    return np.clip(np.clip(steps, low, high) + zero_point, -128, 127)


@cache
def convolutions(seed):
    suite = ct.sweep("CONV_2D", types=["q8"], seed=seed)
    return [
        it for it in suite if "_q8_i32_" in it.name and "q4" not in it.name and not it.is_negative
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_suite_catches_the_fault(fault, seed):
    verdicts = [np.array_equal(convolve(it, fault), it.expected[0]) for it in convolutions(seed)]
    assert len(verdicts) >= 16 and all(verdicts) == (fault is None)


@pytest.mark.parametrize("code", ["MUL", "FULLY_CONNECTED"])
def test_solved_cases_part_double_from_single_rounding(code):
    parted = 0
    for case in ct.sweep(code, types=["q8"]):
        if not case.is_negative and "ties" in case.name:
            [operator], known = (
                case.model.main.operators,
                ct.Executor(case.model).trace(case.inputs),
            )
            values = operand_values(operator, known)
            _, value, rescaler, *_ = rescaling_of(
                prepared_for(case.model, operator, values, TFLM), values
            )
            both = [
                np.vectorize(rescaled, [int])(value.astype(object), rescaler.real, it)
                for it in (None, FAULTS[0])
            ]
            parted += not np.array_equal(*both)
    assert parted >= 3


def test_negative_cases_break_one_rule_each():
    negatives = [case for case in ct.sweep("CONV_2D", types=["q8"]) if case.is_negative]
    assert all(errors(case.model, "tflm") for case in negatives)
    found = [list(map(str, kernel_errors(case.model))) for case in negatives]
    assert all(len(messages) == 1 for messages in found)
    for rule in (
        "wrong type",
        "must have rank 4",
        "needs quantization",
        "strides must be positive",
        "must have shape",
        "one value for each",
    ):
        assert any(rule in message for [message] in found), rule


def test_runtime_is_checked_and_a_failure_is_shrunk(cli, tflm, tmp_path):
    status, out, _ = cli("sweep", "ADD", "--type", "q8", "--against", "tflm", "--cases", 4)
    assert (status, out) == (0, "4 passed, 0 failed, 0 unsupported\n")
    outcomes = ct.sweep_against("tflm", "RELU6", types=["q8"], cases=4, seed=1)
    failure = next(it for it in outcomes if it.status == "failed")
    assert "length17" in failure.case.name
    assert failure.case.inputs[0].size <= 3 and "ignores the quantization" in failure.reason


def test_suite_on_disk_conforms_and_repeats(cli, tmp_path):
    for name in "a", "b":
        assert (
            cli(
                "sweep",
                "ADD",
                "LESS",
                "GATHER",
                "--type",
                "f32",
                "--cases",
                2,
                "-o",
                tmp_path / name,
            )[0]
            == 0
        )
    contents = [{it.name: it.read_bytes() for it in (tmp_path / name).glob("*.*")} for name in "ab"]
    assert contents[0] == contents[1]
    folders = [it for it in (tmp_path / "a").iterdir() if it.is_dir()]
    counts = json.loads(cli("conform", *folders, "--json", "--jobs", 1)[1])
    assert counts["passed"] == len(folders) > 10
