"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from mlx_exporter.cqe.terms import Owner
from mlx_exporter.host.checks.catalogue import CHECKS
from mlx_exporter.host.snapshot import Device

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


def about(device: Device, check: str, severity: Severity, message: str, advice: str) -> Finding:
    return Finding(check, severity, message, advice, device.name, device.facts.pci_address)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    found = {finding.severity for finding in findings}
    return "critical" if "critical" in found else "warning" if "warning" in found else "ok"


def span(seconds: float) -> str:
    """As in the configuration, to the nearest whole unit: `45s`, `4m`, `12h`."""
    if seconds < 60:
        return f"{max(seconds, 0):.0f}s"
    if seconds > 2 * 86400:
        return f"{seconds / 86400:.0f}d"
    return (
        f"{seconds / 60:.0f}m" if seconds < 7200 and seconds != 3600 else f"{seconds / 3600:.0f}h"
    )


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))
