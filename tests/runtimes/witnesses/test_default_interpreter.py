"""LiteRT's default interpreter, on the witnesses of the claims that it takes over from litert."""

import pytest

import circle_tools as ct
from circle_tools.runtimes import LITERT
from circle_tools.runtimes.xnnpack import caveats
from tests.runtimes.witnesses import claims, test_bugs, test_refusals
from tests.runtimes.witnesses.witness import Refusal, built
from tests.support import differences

pytestmark = pytest.mark.filterwarnings("ignore::circle_tools.CircleToolsWarning")

NARROWED = caveats.ONLY_IN_REFERENCE_KERNELS | caveats.ONLY_WHERE_DECLINED
# The delegate reads such a variable without an error. We cannot run the model, so it stays refused.
TOO_STRICT = "a variable that no earlier operator assigns"
INHERITED = [
    pytest.param(code, witness, id=f"{code}-{witness.text}")
    for name, code, witness in (*test_bugs.WITNESSES, *test_refusals.WITNESSES)
    if name == "litert" and witness.text != TOO_STRICT
]


def test_narrowed_claims_exist():
    assert {caveat.what for caveat in LITERT.caveats} >= NARROWED


@pytest.mark.parametrize(("code", "witness"), INHERITED)
def test_verdict_holds(code, witness, real):
    """What is claimed as a refusal is one, and what has no finding is computed right."""
    for argument in witness.right, witness.wrong:
        model, inputs = built(code, witness.make, argument)
        findings = claims.findings(model, "xnnpack")
        if not findings:
            theirs = real("xnnpack", model, inputs)
            assert theirs and not differences(theirs, ct.Executor(model, "xnnpack").run(inputs))
        elif isinstance(witness, Refusal) and f"xnnpack refuses {witness.text}" in findings:
            assert real("xnnpack", model, inputs) is None
