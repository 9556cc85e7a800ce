"""Adds the switch port, the cable and the jobs to a finding."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import replace as replace_field

from mlx_exporter.cables.cabling import Link
from mlx_exporter.catalogue.checks import HELD_CHECKS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.health.observation import Observation, Problem, link_of
from mlx_exporter.jobs.usage import Job, JobInterval, as_exposed
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import ADAPTER

# The host's own faults that break jobs. No cable explains them.
_OF_ADAPTER = (
    "adapter_vanished",
    "unresponsive_device",
    "firmware_event",
    "nic_event",
    "pcie_errors",
)
_OLD_SECONDS = 86400


def with_context(finding: Finding, problem: Problem, seen: Observation) -> Finding:
    is_of_link = finding.owner == "fabric"
    if finding.severity == "info" or not (is_of_link or finding.check in _OF_ADAPTER):
        return finding
    device, now = finding.device or "", seen.now
    own = link_of(problem, seen.past_at(problem.where))
    every = seen.cabling.links.get(device, ()) if is_of_link else ()
    # What is of a bond's port is of all its members.
    links = [link for link in every if own in (ADAPTER, link.place, str(link.port))]
    signals = (link.signal for link in links if link.signal and finding.check == "port_down")
    said = {f" Its firmware said: {s.diagnosis.rstrip('.')}." for s in signals if s.diagnosis}
    episode = problem.episode
    if episode and episode.check in HELD_CHECKS and not episode.ends.serial_number:
        links = [replace_field(link, cable=None) for link in links]
    recorded = episode.jobs if episode and seen.config.jobs.enabled else ()
    intervals = seen.usage.during(device, finding.since or now, problem.last or now)
    return replace(
        finding,
        message=finding.message + "".join(sorted(said)),
        cabling=cabling_of(links, now),
        jobs=_jobs_of(intervals, recorded, now),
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


def _jobs_of(intervals: Sequence[JobInterval], recorded: Sequence[Job], now: float) -> str | None:
    """On a shared adapter nothing says which job was hit."""
    names = [f"{s.job} (gone for {span(now - s.end)})" if s.end else str(s.job) for s in intervals]
    names += (f"{job} (gone)" for job in recorded if all(own.job != job for own in intervals))
    return names[0] if len(names) == 1 else as_exposed(names) or None
