"""Adds the switch port, the cable and the jobs to a finding."""

from collections.abc import Sequence
from dataclasses import replace

from mlx_exporter.cables.cabling import Link
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.health.observation import Observation
from mlx_exporter.jobs.usage import JobInterval, as_exposed
from mlx_exporter.runtime.wording import span

# The host's own faults that break jobs. No cable explains them.
_OF_ADAPTER = (
    "adapter_vanished",
    "unresponsive_device",
    "firmware_event",
    "nic_event",
    "pcie_errors",
)
# The exporter can notice that a job has ended before it notices the fault that ended it.
_NOTICED_WITHIN_SECONDS = 60
_OLD_SECONDS = 86400


def with_context(finding: Finding, seen: Observation) -> Finding:
    is_of_link = finding.owner == "fabric"
    if finding.severity == "info" or not (is_of_link or finding.check in _OF_ADAPTER):
        return finding
    device, now = finding.device or "", seen.now
    links = seen.cabling.links.get(device, ()) if is_of_link else ()
    signals = (link.signal for link in links if link.signal and finding.check == "port_down")
    said = {f" Its firmware said: {s.diagnosis.rstrip('.')}." for s in signals if s.diagnosis}
    earliest = (finding.since or 0) - _NOTICED_WITHIN_SECONDS
    intervals = [
        interval
        for interval in seen.usage.intervals.get(device, ())
        if (interval.end or now) >= earliest
    ]
    return replace(
        finding,
        message=finding.message + "".join(sorted(said)),
        cabling=cabling_of(links, now),
        jobs=jobs_of(intervals, now),
    )


def cabling_of(links: Sequence[Link], now: float) -> str | None:
    """As `leaf12 port 17, cable SN1`. Each of several links is named by its port or netdev."""
    phrases = (
        (f"{link.member or f'port {link.port}'}: {link}" if links[1:] else str(link))
        + _age(link, now)
        for link in links
        if str(link)
    )
    return "; ".join(phrases) or None


def _age(link: Link, now: float) -> str:
    seconds = now - link.neighbor.seen_at if link.neighbor else 0
    return f", last seen there {span(seconds)} ago" if seconds > _OLD_SECONDS else ""


def jobs_of(intervals: Sequence[JobInterval], now: float) -> str | None:
    """On a shared adapter nothing says which job was hit."""
    names = [f"{s.job} (gone for {span(now - s.end)})" if s.end else str(s.job) for s in intervals]
    return names[0] if len(names) == 1 else as_exposed(names) or None
