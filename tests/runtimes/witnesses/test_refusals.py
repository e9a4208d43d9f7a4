"""Every refusal that we claim of a runtime's kernel happens in that runtime."""

import pytest

import circle_tools as ct
from tests.runtimes.witnesses import (
    claims,
    default_interpreter,
    luci_caveats,
    refusals_numbers,
    refusals_operands,
    refusals_shapes,
)
from tests.runtimes.witnesses.witness import built
from tests.support import differences

WITNESSES = [
    (runtime, code, refusal)
    for refusal in (
        *refusals_numbers.REFUSALS,
        *refusals_operands.REFUSALS,
        *refusals_shapes.REFUSALS,
        *default_interpreter.REFUSALS,
        *luci_caveats.REFUSALS,
    )
    for runtime in refusal.runtimes.split()
    for code in refusal.codes.split()
]


def each(runtime, codes, text):
    return {(runtime, code, text) for code in codes.split()}


# The runtime overruns memory, and runs, crashes or hangs by chance, so no witness can be relied on.
UNREPEATABLE = {
    ("onert-micro", "any", "more than 6 dimensions"),
    *each(
        "litert",
        "STABLEHLO_GATHER STABLEHLO_SCATTER",
        "an index_vector_dim equal to the rank of `indices`, on which it may crash or hang",
    ),
}


def test_claims_and_witnesses_match():
    claimed = claims.caveats(refusals=True)
    witnessed = claims.witnessed(WITNESSES, claimed)
    assert claimed == witnessed | UNREPEATABLE
    assert not witnessed & UNREPEATABLE


@pytest.mark.parametrize(
    ("name", "code", "refusal"),
    WITNESSES,
    ids=[f"{runtime}-{code}-{refusal.text}" for runtime, code, refusal in WITNESSES],
)
def test_runtime_refuses(name, code, refusal, real):
    twin, inputs = built(code, refusal.make, refusal.right)
    assert not claims.findings(twin, name)
    theirs = real(name, twin, inputs)
    assert theirs is not None
    assert not differences(theirs, ct.Executor(twin, name).run(inputs))

    model, inputs = built(code, refusal.make, refusal.wrong)
    assert f"{name} refuses {refusal.text}" in claims.findings(model, name)
    assert real(name, model, inputs) is None
