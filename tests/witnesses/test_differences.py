"""Each runtime equals its own profile where the profiles differ."""

from itertools import combinations

import numpy as np
import pytest

import circle_tools as ct
from tests.support import differences
from tests.witnesses import claims
from tests.witnesses.differences import DIFFERENCES
from tests.witnesses.witness import built

WITNESSES = [(code, witness) for witness in DIFFERENCES for code in witness.codes.split()]
# Differences that the table in the docs should gain.
UNDOCUMENTED = {"PAD int8"}


def runtimes(witness):
    return witness.sides.replace("|", " ").split()


def test_documented_differences_and_witnesses_match():
    documented = claims.documented_differences()
    assert {witness.row for witness in DIFFERENCES} == documented | UNDOCUMENTED
    assert not documented & UNDOCUMENTED


@pytest.mark.parametrize(
    ("name", "code", "witness"),
    [
        pytest.param(name, code, witness, id=f"{name}-{code}-{witness.row}")
        for code, witness in WITNESSES
        for name in runtimes(witness)
    ],
)
def test_runtime_equals_its_profile(name, code, witness, real):
    model, inputs = built(code, witness.make)
    assert not claims.findings(model, name)
    theirs = real(name, model, inputs)
    assert (theirs is None) == (name == witness.refusing)
    if theirs is None:
        with pytest.raises(ct.CircleToolsError):
            ct.Executor(model, name).run(inputs)
    else:
        assert not differences(theirs, ct.Executor(model, name).run(inputs))


@pytest.mark.parametrize(
    ("code", "witness"),
    [
        pytest.param(code, witness, id=f"{code}-{witness.row}")
        for code, witness in WITNESSES
        if "|" in witness.sides and not witness.refusing
    ],
)
def test_profiles_differ(code, witness):
    model, inputs = built(code, witness.make)
    side = {name: names for names in witness.sides.split("|") for name in names.split()}
    results = {name: ct.Executor(model, name).run(inputs) for name in side}
    for first, second in combinations(side, 2):
        differ = bool(differences(results[first], results[second]))
        assert differ == (side[first] != side[second]), results


def test_quotients_at_the_last_shift_that_is_right(runtime):
    """DIV's caveat covers this model, so only here are shifts of up to 31 held to a runtime."""
    pairs = np.array(np.meshgrid([-3, 1, 2, 3], [1, 3, 4, 5, 7]))
    model, inputs = built("DIV", lambda g: g.op(*map(g.q8, pairs)))
    [theirs] = runtime.run(model, [inputs])
    assert not differences(theirs, ct.Executor(model, runtime.name).run(inputs))
