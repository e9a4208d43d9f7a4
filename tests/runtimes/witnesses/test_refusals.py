"""Every refusal that we claim of a runtime's kernel happens in that runtime."""

import pytest

import circle_tools as ct
from tests.runtimes.witnesses import claims, refusals_numbers, refusals_shapes
from tests.runtimes.witnesses.witness import built
from tests.support import differences

WITNESSES = [
    (runtime, code, refusal)
    for refusal in (*refusals_numbers.REFUSALS, *refusals_shapes.REFUSALS)
    for runtime in refusal.runtimes.split()
    for code in refusal.codes.split()
]


def each(runtime, codes, text):
    return {(runtime, code, text) for code in codes.split()}


# Claims that no model can meet, since the runtime lacks the type or TFLite files lack the option.
UNREACHABLE = {
    *each(
        "onert-micro", "EQUAL NOT_EQUAL LESS_EQUAL GREATER GREATER_EQUAL", "a scale of 1 or more"
    ),
    ("onert-micro", "L2_POOL_2D", "int8 without quantization"),
    ("tflm", "L2_POOL_2D", "an output that is not quantized as `x` is"),
    ("tflm", "FULLY_CONNECTED", "shuffled float weights"),
    ("litert", "FULLY_CONNECTED", "shuffled float weights"),
}
# Claimed refusals where the runtime goes on, and gives a wrong result.
MISCOMPUTED = {
    ("onert-micro", "FULLY_CONNECTED", "shuffled float weights"),
    ("onert-micro", "WHILE", "a subgraph that declares other sizes than it is handed"),
    ("tflm", "UNIDIRECTIONAL_SEQUENCE_LSTM", "an activation but TANH"),
    ("tflm", "READ_VARIABLE", "a variable whose shape may change"),
}
# The runtime overruns memory, and runs, crashes or hangs by chance, so no witness can be relied on.
UNREPEATABLE = {
    ("onert-micro", "any", "more than 6 dimensions"),
    *each(
        "litert",
        "STABLEHLO_GATHER STABLEHLO_SCATTER",
        "an index_vector_dim equal to the rank of `indices`, on which it may crash or hang",
    ),
}
# TFLM refuses 7 and 8 dimensions too, of which `verify` says nothing.
TOO_NARROW = {("tflm", "REVERSE_V2", "more than 8 dimensions")}


def test_claims_and_witnesses_match():
    claimed = claims.caveats(refusals=True)
    witnessed = claims.witnessed(WITNESSES, claimed)
    excused = UNREACHABLE | UNREPEATABLE
    assert claimed == witnessed | excused
    assert not witnessed & excused
    assert witnessed >= MISCOMPUTED | TOO_NARROW


@pytest.mark.parametrize(
    ("name", "code", "refusal"),
    WITNESSES,
    ids=[f"{runtime}-{code}-{refusal.text}" for runtime, code, refusal in WITNESSES],
)
def test_runtime_refuses(name, code, refusal, real, pytestconfig):
    twin, inputs = built(code, refusal.make, refusal.right)
    assert not claims.findings(twin, name)
    theirs = real(name, twin, inputs)
    assert (theirs is None) == ((name, code, refusal.text) in TOO_NARROW)
    assert theirs is None or not differences(theirs, ct.Executor(twin, name).run(inputs))

    model, inputs = built(code, refusal.make, refusal.wrong)
    assert f"{name} refuses {refusal.text}" in claims.findings(model, name)
    if name in refusal.aborts.split() and not pytestconfig.getoption("--aborts"):
        pytest.skip("each abort costs a new process; --aborts runs these")
    theirs = real(name, model, inputs)
    if (name, code, refusal.text) in MISCOMPUTED:
        assert differences(theirs, ct.Executor(model, name).run(inputs))
    else:
        assert theirs is None
