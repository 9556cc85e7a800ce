"""What the page says about the host: a row for each port, lost device, job and probe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.finding import SEVERITIES, Finding
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.counters import amount_in_words, thresholds_of
from mlx_exporter.health.judge import Health
from mlx_exporter.host.snapshot import PORT_ACTIVE, PORT_ARMED, PORT_DOWN, PORT_INIT, Device, Port
from mlx_exporter.host.values import gigabits
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from mlx_exporter.probes import report
from mlx_exporter.probes.report import verdict_on
from mlx_exporter.probes.result import Skip
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.runtime.wording import plural, span
from mlx_exporter.store.health import DeviceHistory, Growth
from mlx_exporter.web.page.words import when

_PORT_STATES = {
    PORT_DOWN: "down",
    PORT_INIT: "no subnet manager",
    PORT_ARMED: "armed",
    PORT_ACTIVE: "active",
}
_STATE_CHECKS = ("port_down", "no_subnet_manager")
_LOST = {"unresponsive_device": "unresponsive", "adapter_vanished": "gone"}
_SKIPS = {
    Skip.CPU_BUSY: "the CPUs were busy",
    Skip.PORT_BUSY: "the port was busy",
    Skip.ANOTHER_PROBE: "another probe was running",
    Skip.PEER_BUSY: "the peer was busy",
}
# A failed probe is only a warning, like its finding, since the fault may be at the other end.
_PROBE_TONES = {"ok": "ok", "slow": "warning", "failed": "warning"}


class LinkRow(NamedTuple):
    name: str
    state: str
    # The CSS class that colours the state.
    tone: str
    # The port's other findings above `info`, by check.
    flags: dict[str, Severity]
    facts: str
    # Its switch port and cable; a bond has several.
    cabling: list[str]
    history: list[str]
    # When it was down: the start and end of each mark, in percent of a timeline that ends now.
    marks: Sequence[tuple[float, float]] = ()


def link_rows(health: Health, thresholds: Thresholds) -> list[LinkRow]:
    """The rows with the worst findings come first."""
    by_device: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in health.findings:
        by_device[finding.device].append(finding)
    links = [
        _lost_device_row(finding, health) for finding in health.findings if finding.check in _LOST
    ]
    for device, port in health.seen.snapshot.ports():
        known, now = health.seen.past_of(device.name), health.seen.now
        findings = [f for f in by_device[device.name] if f.port in (None, port.number)]
        growth = _growth_of(device, port, known)
        down_since = known.down_since.get(port.number)
        history = [f"Not active since {when(down_since, now)}."] if down_since else []
        links.append(
            LinkRow(
                f"{device.name}/{port.number}",
                _PORT_STATES.get(port.state or 0, "unknown"),
                _tone(port, findings),
                _flags(findings),
                _facts(device, port),
                _cabling(health, device.name, port.number),
                [*history, *_growth_in_words(growth, thresholds, now), *_totals(port)],
                _marks(growth, down_since, thresholds.limit(DROPS).within, now),
            )
        )
    return sorted(links, key=_severity_rank, reverse=True)


def _severity_rank(link: LinkRow) -> int:
    tones = link.tone, *link.flags.values()
    return max((rank for rank, severity in enumerate(SEVERITIES) if severity in tones), default=0)


def _lost_device_row(finding: Finding, health: Health) -> LinkRow:
    known = health.seen.past_of(finding.device or "")
    since = known.unresponsive_since or known.missing_since
    history = [f"Since {when(since, health.seen.now)}."] if since else []
    state, address = _LOST[finding.check], known.pci_address or ""
    cabling = _cabling(health, finding.device or "")
    return LinkRow(finding.place or "", state, finding.severity, {}, address, cabling, history)


def _cabling(health: Health, device: str, number: int | None = None) -> list[str]:
    cabling, lines = health.seen.cabling, []
    for link in cabling.links.get(device, ()):
        neighbor, diagnosis = link.neighbor, link.signal and link.signal.diagnosis
        is_old = neighbor and cabling.survey and neighbor.seen_at < cabling.survey.time
        parts = (
            str(link) and ": ".join(filter(None, (link.member, str(link)))),
            neighbor and is_old and f"last seen there at {when(neighbor.seen_at, health.seen.now)}",
            diagnosis and f"at the last survey the firmware said: {diagnosis}",
        )
        if number in (None, link.port) and any(parts):
            lines.append("; ".join(str(part) for part in parts if part))
    return lines


def _tone(port: Port, findings: list[Finding]) -> str:
    """Follows the findings: a port that is down may have no cable, and an active one may flap."""
    problems = [finding for finding in findings if finding.severity != "info"]
    if port.state == PORT_ACTIVE:
        return "info" if problems else "ok"
    return next((f.severity for f in problems if f.check in _STATE_CHECKS), "idle")


def _flags(findings: list[Finding]) -> dict[str, Severity]:
    flags: dict[str, Severity] = {}
    for finding in findings:
        if finding.severity != "info" and finding.check not in _STATE_CHECKS:
            flags.setdefault(finding.check, finding.severity)
    return flags


def _facts(device: Device, port: Port) -> str:
    facts = (
        gigabits(port.rate.bytes_per_second) if port.rate else None,
        port.facts.link_layer,
        port.facts.netdev,
        device.facts.model,
        device.facts.firmware and f"firmware {device.facts.firmware}",
        device.facts.pci_address,
    )
    return " · ".join(filter(None, facts))


def _growth_of(device: Device, port: Port, known: DeviceHistory) -> list[Growth]:
    """The growth on a port and its netdev. The first port also gets the growth that belongs to
    no port, such as that of a bond's members or the PCIe link.
    """
    others = {
        place
        for other in device.ports
        if other is not port
        for place in (str(other.number), other.facts.netdev)
    }
    own = str(port.number), port.facts.netdev
    takes_rest = port is device.ports[0]
    return [g for g in known.growth if g.place in own or (takes_rest and g.place not in others)]


def _growth_in_words(growth: list[Growth], thresholds: Thresholds, now: float) -> Iterator[str]:
    """Uses each threshold's own window, so that the numbers match those in the findings."""
    steps = defaultdict(list)
    for step in growth:
        steps[step.place, step.counter].append(step)
    for (place, counter), own in steps.items():
        threshold = thresholds_of(counter)[0]
        within = thresholds.limit(threshold.key).within
        if amount := int(sum(step.since(now - within) for step in own)):
            what = f"{counter} grew by {amount_in_words(amount, threshold)}"
            if counter == DROPS:
                what = f"Went down {plural(amount, 'time')}"
            where = f" on {place}" if place and not place.isdigit() else ""
            yield f"{what}{where} in {span(within)}, last seen at {when(own[-1].end, now)}."


def _totals(port: Port) -> Iterator[str]:
    failed = sum(port.hw_counters.get(name, 0) for name in ("req_cqe_error", "resp_cqe_error"))
    drops = port.counters.get(DROPS) or port.hw_counters.get(DROPS, 0)
    totals = [plural(n, noun) for n, noun in ((drops, "drop"), (failed, "failed completion")) if n]
    if totals:
        yield f"The adapter's counters hold {' and '.join(totals)}."


def _marks(
    growth: list[Growth], down_since: float | None, within: float, now: float
) -> list[tuple[float, float]]:
    def percent(at: float) -> float:
        return round(100 * max(1 - (now - at) / within, 0), 1)

    marks = [(percent(g.end), percent(g.end)) for g in growth if g.counter == DROPS]
    return [*marks, (percent(down_since), 100)] if down_since else marks


class JobRow(NamedTuple):
    job: Job
    devices: list[str]
    # When it closed the last of its devices. None while it holds any.
    end: float | None


def job_rows(usage: Usage) -> list[JobRow]:
    """The jobs that use a device, and then those that did so a short while ago."""
    intervals: dict[Job, dict[str, JobInterval]] = defaultdict(dict)
    for device, own in usage.intervals.items():
        for interval in own:
            intervals[interval.job][device] = interval
    rows = []
    for job, held in intervals.items():
        ends = [interval.end for interval in held.values() if interval.end]
        rows.append(JobRow(job, list(held), max(ends) if len(ends) == len(held) else None))
    return sorted(rows, key=lambda row: (row.end is not None, -(row.end or 0), row.job))


class ProbeRow(NamedTuple):
    name: str
    state: str
    tone: str
    path: str
    lines: list[str]
    checks: tuple[str, ...]


def probe_row(status: ProbeStatus, now: float) -> ProbeRow:
    """The probe's last result, and why it has not run since."""
    probe, result = status.probe, status.result
    state, lines = "skipped" if status.skipped else "not run yet", []
    checks = verdict_on(probe, result).checks if result else ()
    if result and status.ran_at:
        state = report.grade(probe, result)
        if state == "failed":
            lines.append(f"{report.measured(probe, result)}.")
        else:
            lines.append(f"{report.measured(probe, result)}; {report.expected(probe, result)}.")
        lines.append(f"Ran at {when(status.ran_at, now)}.")
        ends = ("From", result.near), ("To", result.far)
        lines += (f"{word} {end}." for word, end in ends if end and checks)
    if status.skipped:
        skip, at = status.skipped
        lines.append(f"Skipped at {when(at, now)}, as {_SKIPS[skip]} ({skip}).")
    path = f"{probe.test}, {report.path(probe)}"
    return ProbeRow(probe.name, state, _PROBE_TONES.get(state, "info"), path, lines, checks)
