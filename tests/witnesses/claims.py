"""What the project claims of the runtimes. Only this file knows where the claims are kept."""

import circle_tools as ct
from circle_tools import ops
from circle_tools.verifier.targets import _CAVEATS_OF_ALL
from tests.support import ROOT


def caveats(*, refusals):
    """Every (runtime, operator, text) of the claimed refusals, or else of the claimed bugs."""
    lists = {definition.code: definition.caveats for definition in ops.provided()}
    return {
        (runtime, code, caveat.what)
        for code, claimed in (lists | {"any": _CAVEATS_OF_ALL}).items()
        for caveat in claimed
        if caveat.is_refusal == refusals
        for runtime in str(caveat.runtimes).split(", ")
    }


def witnessed(witnesses, claimed):
    """The claims that these (runtime, operator, witness) bear out. Some hold for "any" operator."""
    return {
        (runtime, "any" if (runtime, "any", witness.text) in claimed else code, witness.text)
        for runtime, code, witness in witnesses
    }


def findings(model, runtime):
    """What `verify` holds against the runtime, without its remarks on what the model means."""
    messages = {finding.message for finding in ct.verify(model, runtime)}
    return {message for message in messages if "--profile ideal" not in message}


def documented_differences():
    """The first cell of each row of the table "Where the profiles differ"."""
    page = (ROOT / "docs/arithmetic.md").read_text(encoding="utf-8")
    section = page.partition("## Where the profiles differ")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    return {row.split("|")[1].strip() for row in rows[2:]}
