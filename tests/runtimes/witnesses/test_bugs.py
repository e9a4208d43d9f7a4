"""Every bug that we claim of a runtime shows in that runtime, and `verify` names it."""

import re

import pytest

import circle_tools as ct
from tests.runtimes.witnesses import (
    bugs_litert,
    bugs_onert_micro,
    bugs_tflm,
    claims,
    default_interpreter,
    luci_caveats,
)
from tests.runtimes.witnesses.witness import built
from tests.support import differences

BUGS = {
    "litert": bugs_litert.BUGS,
    "tflm": bugs_tflm.BUGS,
    "onert-micro": bugs_onert_micro.BUGS,
    "xnnpack": default_interpreter.BUGS,
    "luci": luci_caveats.BUGS,
}
WITNESSES = [
    (runtime, code, bug)
    for runtime, bugs in BUGS.items()
    for bug in bugs
    for code in bug.codes.split()
]

each_witness = pytest.mark.parametrize(
    ("name", "code", "bug"),
    WITNESSES,
    ids=[f"{runtime}-{code}-{bug.text}" for runtime, code, bug in WITNESSES],
)


def test_claims_and_witnesses_match():
    claimed = claims.caveats(refusals=False)
    witnessed = claims.witnessed(WITNESSES, claimed)
    assert claimed == witnessed


def test_claim_says_so_if_the_runtime_stops():
    stopping = {(runtime, code, bug.text) for runtime, code, bug in WITNESSES if bug.stops}
    assert not {claim for claim in stopping if "aborts" not in claim[2]}


@each_witness
def test_verify_names_the_bug_and_nothing_else(name, code, bug):
    model, _ = built(code, bug.make, bug.wrong)
    twin, _ = built(code, bug.make, bug.right)
    assert code in [operator.name for operator in model.operators()]
    messages = claims.findings(model, name)
    [message] = [text for text in messages if not (bug.also and re.search(bug.also, text))]
    assert f"{name} {bug.text}" in message
    assert bool(claims.findings(twin, name)) == bug.goes_by_values


@each_witness
def test_runtime_has_the_bug(name, code, bug, real):
    twin, inputs = built(code, bug.make, bug.right)
    theirs = real(name, twin, inputs)
    assert theirs is not None
    assert not differences(theirs, ct.Executor(twin, name).run(inputs))

    model, inputs = built(code, bug.make, bug.wrong)
    ours = ct.Executor(model, name).run(inputs)
    theirs = real(name, model, inputs)
    assert (theirs is None) == bug.stops
    assert bug.stops or differences(theirs, ours)
