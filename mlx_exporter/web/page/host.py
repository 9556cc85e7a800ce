"""What the page says about the host: a row for each check with findings, job and probe."""

from collections import defaultdict
from typing import NamedTuple

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.health.folding import Folded
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from mlx_exporter.probes import report
from mlx_exporter.probes.report import verdict_on
from mlx_exporter.probes.result import Measurement, Skip
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.web.page.words import when

_SKIPS = {
    Skip.CPU_BUSY: "the CPUs were busy",
    Skip.PORT_BUSY: "the port was busy",
    Skip.ANOTHER_PROBE: "another probe was running",
    Skip.PEER_BUSY: "the peer was busy",
}
# A failed probe is only a warning, like its finding, since the fault may be at the other end.
_PROBE_TONES = {"ok": "ok", "slow": "warning", "failed": "warning"}


class Message(NamedTuple):
    text: str
    places: str
    # Since when, and whether it is in maintenance.
    remark: str


class FindingRow(NamedTuple):
    first: Finding
    messages: list[Message]
    advice: list[str]
    # What ends it, with the places to which that applies if there are others.
    endings: dict[str, str]


def finding_row(group: Folded, now: float) -> FindingRow:
    messages = [
        Message(text, ", ".join(group.messages[text]), _remark(own, now))
        for text, own in group.findings.items()
    ]
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in (finding for own in group.findings.values() for finding in own):
        if finding.until:
            places[finding.until][finding.place or ""] = None
    endings = {
        until: ", ".join(own) if len(own) < len(group.places) else ""
        for until, own in places.items()
    }
    return FindingRow(group.first, messages, group.advice, endings)


def _remark(findings: list[Finding], now: float) -> str:
    if findings[0].severity == "info":
        return ""
    starts = {when(own.since, now): own.since for own in findings if own.since}
    first = min(starts, key=starts.__getitem__, default=None)
    sentences = [f"{'The first since' if len(starts) > 1 else 'Since'} {first}."] if first else []
    if all(finding.in_maintenance for finding in findings):
        sentences.append("It is in maintenance, and pages nobody.")
    return " ".join(sentences)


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
        text = report.measured(probe, result)
        if isinstance(result.outcome, Measurement):
            limit = report.expected(probe, result)
            text += f"; {limit}" if limit == report.NO_LIMIT else f"; expected {limit}"
        lines.append(f"{text}.")
        lines.append(f"Ran at {when(status.ran_at, now)}.")
        ends = ("From", result.near), ("To", result.far)
        lines += (f"{word} {end}." for word, end in ends if end and checks)
    if status.skipped:
        skip, at = status.skipped
        lines.append(f"Skipped at {when(at, now)}, as {_SKIPS[skip]} ({skip}).")
    path = ", ".join(
        filter(None, (probe.test, report.path(status.tested), report.classes(probe, result)))
    )
    return ProbeRow(probe.name, state, _PROBE_TONES.get(state, "info"), path, lines, checks)
