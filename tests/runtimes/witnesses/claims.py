"""What the project claims of the runtimes. Only this file knows where the claims are kept."""

import circle_tools as ct
from circle_tools.runtimes import TARGETS

BOARD_BUILDS = "tflm-single", "cmsis-nn"
"""Builds of TFLM. test_boards.py holds the witnesses of what they add to it."""


def caveats(*, refusals):
    """Every (runtime, operator, text) of the claimed refusals, or else of the claimed bugs."""
    claimed = {
        (target.name, code, caveat.what)
        for target in TARGETS
        if target.name not in BOARD_BUILDS
        for caveat in target.caveats
        if caveat.is_refusal == refusals
        for code in caveat.operators or ["any"]
        if code in (*target.kernels, "any")
    }
    # test_default_interpreter.py holds xnnpack to those that it takes over from litert.
    return claimed - {("xnnpack", code, text) for name, code, text in claimed if name == "litert"}


def witnessed(witnesses, claimed):
    """The claims that these (runtime, operator, witness) bear out. Some hold for "any" operator."""
    return {
        (runtime, "any" if (runtime, "any", witness.text) in claimed else code, witness.text)
        for runtime, code, witness in witnesses
    }


def findings(model, runtime, *, on_board=False):
    """What `verify` holds against the runtime, without its remarks on what the model means.

    TFLM's assertions count only on a board, since its package is built without them.
    """
    messages = {finding.message for finding in ct.verify(model, runtime)}
    if runtime == "tflm" and not on_board:
        messages = {message for message in messages if "built with assertions" not in message}
    return {message for message in messages if "--profile ideal" not in message}
