"""What the project claims of the runtimes. Only this file knows where the claims are kept."""

import circle_tools as ct
from circle_tools import ops
from tests.support import ROOT


def caveats(*, refusals):
    """Every (runtime, operator, text) of the claimed refusals, or else of the claimed bugs."""
    return {
        (runtime, definition.code, caveat.what)
        for definition in ops.provided()
        for caveat in definition.caveats
        if caveat.is_refusal == refusals
        for runtime in str(caveat.runtimes).split(", ")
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
