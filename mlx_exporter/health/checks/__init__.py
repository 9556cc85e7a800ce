"""Judges a host. Only what makes jobs fail is critical: sites drain nodes on that."""

from collections.abc import Sequence
from dataclasses import replace

from mlx_exporter.catalogue.finding import Finding, worst_first
from mlx_exporter.config.host import Expectation
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.checks import (
    adapters,
    cables,
    devices,
    links,
    lost,
    ports,
    queue_pairs,
    settings,
)
from mlx_exporter.health.history import History
from mlx_exporter.host.snapshot import Snapshot

_DEFAULTS = Thresholds()
_COMING_UP = ("port_down", "no_subnet_manager", "expected_ports", "adapter_vanished")


def check_host(
    snapshot: Snapshot,
    expect: Sequence[Expectation],
    thresholds: Thresholds = _DEFAULTS,
    history: History | None = None,
) -> list[Finding]:
    """`history` includes `snapshot`. Without one, counts since boot are all there is to go by."""
    known = history or History()
    findings = [
        *adapters.check(snapshot),
        *lost.check(snapshot, thresholds, known),
        *links.check(snapshot, thresholds, history),
        *ports.check(snapshot, expect, thresholds, known),
        *settings.check(snapshot, expect),
        *devices.check(snapshot),
        *cables.check(snapshot),
        *queue_pairs.check(snapshot),
    ]
    if history and history.is_settling(thresholds):
        findings = [_excused(finding) for finding in findings]
    return worst_first(findings)


def _excused(finding: Finding) -> Finding:
    if finding.check not in _COMING_UP or finding.severity != "critical":
        return finding
    message = f"{finding.message} The host has just booted, so this may pass."
    return replace(finding, severity="warning", message=message)
