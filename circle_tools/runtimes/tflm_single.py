"""TFLM with its portable kernels, built to round once."""

from dataclasses import replace

from circle_tools.runtimes.tflm import TFLM

TFLM_SINGLE = replace(
    TFLM,
    name="tflm-single",
    arithmetic=replace(TFLM.arithmetic, fixed_point="single", tensor_product="float32"),
    release="tflite-micro 90b983c2, with TFLITE_SINGLE_ROUNDING",
    users="TFLM or CMSIS-NN, built with single rounding",
    checked_against="a Cortex-M4 build under QEMU",
    driver=None,
    is_target=False,
)
