"""What the verifier reports."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from circle_tools.errors import CircleToolsError, InvalidModelError

Severity: TypeAlias = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    where: str
    message: str
    _refusal: type[CircleToolsError] | None = field(default=None, repr=False, compare=False)
    """What running raises for a warning about something that is valid but cannot be run."""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


def raise_if_unrunnable(findings: list[Finding]) -> None:
    errors = [it for it in findings if it.severity == "error"]
    for finding in errors or [it for it in findings if it._refusal]:
        more = f" (and {len(errors) - 1} more, which verify lists)" if len(errors) > 1 else ""
        raise (finding._refusal or InvalidModelError)(f"{finding}{more}")
