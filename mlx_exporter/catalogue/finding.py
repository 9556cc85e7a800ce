"""A finding is one problem that a check found. The worst finding is the host's verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Literal

from mlx_exporter.catalogue.checks import CHECKS, COMMON_LABELS
from mlx_exporter.catalogue.terms import Owner, Severity

# Where a running exporter serves its findings, and its hardware with each adapter's history.
HEALTH_PATH, HISTORY_PATH = "/api/v1/health", "/api/v1/history"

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
    port: int | None = None
    # In words: the switch port and cable of the device, and the jobs on it.
    cabling: str | None = None
    jobs: str | None = None
    # When the trouble began. None without a history.
    since: float | None = None
    # Labels that tell it from others of its check and port, such as the counter's name.
    details: dict[str, str] = field(default_factory=dict, hash=False)
    # Its facts in a few words, for a drain's reason.
    brief: str | None = None
    # What ends it, if that takes more than its cause going away.
    until: str | None = None
    # Whether a drained node must stay out while it lasts.
    keeps_node_out: bool = True
    # It is of hardware in a maintenance window, and so raises no alert.
    in_maintenance: bool = False

    @property
    def description(self) -> str:
        """The message, with the switch port, cable and jobs that it concerns."""
        context = ", ".join(filter(None, (self.cabling, self.jobs)))
        return f"{self.message} ({context})" if context else self.message

    @property
    def owner(self) -> Owner:
        """A newer exporter can have checks that this release does not know."""
        return CHECKS[self.check].owner if self.check in CHECKS else "unknown"

    @property
    def place(self) -> str | None:
        return self.device or self.pci_address

    def labels(self) -> dict[str, str]:
        """Only those that the catalogue declares, since the rules must know which to drop."""
        maintenance = "true" if self.in_maintenance else None
        common = self.check, self.severity, self.device, self.pci_address, self.port, maintenance
        values = dict(zip(COMMON_LABELS, common, strict=True)) | self.details
        names = *COMMON_LABELS, *CHECKS[self.check].details
        return {name: str(values[name]) for name in names if values.get(name) is not None}

    def as_json(self) -> dict[str, object]:
        fields = {name: value for name, value in asdict(self).items() if name != "details"}
        return {**fields, "owner": self.owner}


@dataclass(frozen=True, slots=True)
class NotChecked:
    """A check whose source is absent, unreadable or cut short. It has neither passed nor failed."""

    check: str
    # A clause, with no capital and no full stop.
    because: str

    @property
    def message(self) -> str:
        return f"{self.check}: not checked, because {self.because}."

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "message": self.message}


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    found = {finding.severity for finding in findings}
    return "critical" if "critical" in found else "warning" if "warning" in found else "ok"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))
