"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.terms import Owner

# Where a running exporter serves its findings.
HEALTH_PATH = "/api/v1/health"

Severity = Literal["info", "warning", "critical"]
Verdict = Literal["ok", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    severity: Severity
    message: str
    advice: str
    device: str | None = None
    pci_address: str | None = None
    # In words: the switch port and cable of the device, and the jobs on it.
    cabling: str | None = None
    jobs: str | None = None
    # When the trouble began, if that is known.
    since: float | None = None

    @property
    def told(self) -> str:
        """The message, and whom it concerns."""
        context = ", ".join(filter(None, (self.cabling, self.jobs)))
        return f"{self.message} ({context})" if context else self.message

    @property
    def owner(self) -> Owner:
        """A newer exporter can have checks that this release does not know."""
        return CHECKS[self.check].owner if self.check in CHECKS else "unknown"

    @property
    def place(self) -> str | None:
        return self.device or self.pci_address

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "owner": self.owner}


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    found = {finding.severity for finding in findings}
    return "critical" if "critical" in found else "warning" if "warning" in found else "ok"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))
