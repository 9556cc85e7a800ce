"""Turns an exporter's report into evidence.

A report can tell of one fault several times. A link that goes down is counted as a drop, is seen
as a dead port, starts an episode, and is logged by the kernel. Accounts whose times overlap are
therefore joined into one, with the narrowest bounds that they give.

The report is untrusted: a name must match a narrow pattern, and other text is cut and escaped.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from msgspec.structs import replace as replace_field

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.health.excess import WATCH_SECONDS
from mlx_exporter.health.report import (
    AdapterReport,
    DropReport,
    EpisodeReport,
    HostReport,
    JobReport,
    KernelEventReport,
    LinkReport,
)
from mlx_exporter.jobs.usage import MAX_JOBS
from mlx_exporter.postmortem.evidence import Evidence, Kind
from mlx_exporter.postmortem.names import HostsEntry
from mlx_exporter.runtime.hostlists import as_address, is_name
from mlx_exporter.runtime.wording import printable

# A clock that is off by no more than this is taken as it is.
_SAME_CLOCK_SECONDS = 3
# Two accounts of one fault can be this far apart.
_SAME_FAULT_SECONDS = 2
# These bound the work that one report can cause.
_MAX_ADAPTERS = 256
_MAX_PORTS = 64
_MAX_USES = 256
_MAX_HOSTS_ENTRIES = 512
_MAX_WORDS = 64
_LOSSES = "adapter_vanished", "unresponsive_device"

_is_device = re.compile(r"\w[\w.:-]{0,63}", re.ASCII).fullmatch
_is_lid = re.compile(r"lid:\d{1,10}", re.ASCII).fullmatch


@dataclass(frozen=True, slots=True)
class _Account:
    """What the report says of one fault, by the exporter's clock."""

    kind: Kind
    code: str
    earliest: float
    latest: float
    # None if it is of the whole adapter, or the kernel did not say.
    link: str | None = None
    count: int = 1
    jobs: tuple[JobReport, ...] = ()
    cabling: str | None = None
    # The bounds of the link's return.
    back: tuple[float, float] | None = None


def evidence_of(report: HostReport, job_ids: Sequence[str]) -> list[Evidence]:
    """By the exporter's clock, in order of time, and with no host, file or line.

    `job_ids` are those of the job to be judged, and empty if that is not known.
    """
    adapters = report.adapters[:_MAX_ADAPTERS]
    events = [own for own in report.kernel_events if own.event in EVENTS]
    found = []
    if report.booted_at is not None:
        found.append(Evidence("boot", "kernel", earliest=report.booted_at, latest=report.booted_at))
    for adapter in adapters:
        logged = [own for own in events if adapter.device and own.device == adapter.device]
        for account in _accounts(adapter, logged, report.time):
            found += _of_account(account, adapter, job_ids)
    devices = {adapter.device for adapter in adapters if adapter.device}
    # It may be of a card that jobs do not use, so it is only mentioned.
    found += (
        Evidence("warning", own.event, earliest=own.time, latest=own.time)
        for own in events
        if own.device not in devices and EVENTS[own.event].weight
    )
    identities = [
        _on(own, str(own.ports[0].number) if own.ports else None, Evidence("identity", "adapter"))
        for own in adapters
        if own.device
    ]
    return identities + sorted(found, key=lambda item: (item.earliest, item.latest))


def on_our_clock(
    evidence: Iterable[Evidence], answered_at: float, asked_at: float, ended_at: float
) -> Iterator[Evidence]:
    """Also gives each item its `time`.

    The exporter's clock showed `answered_at` at some time between the other two, which are ours.
    """
    least, most = asked_at - answered_at, ended_at - answered_at
    if least - _SAME_CLOCK_SECONDS <= 0 <= most + _SAME_CLOCK_SECONDS:
        least = most = 0
    for item in evidence:
        time = None
        if item.kind not in ("identity", "port_active"):
            # As in a finding, a drop is dated early, so that it precedes the errors that it caused.
            seconds = max(item.earliest, item.latest - WATCH_SECONDS) + (least + most) / 2
            time = datetime.fromtimestamp(min(max(seconds, 0), 2**34)).astimezone()
        yield replace_field(
            item, time=time, earliest=item.earliest + least, latest=item.latest + most
        )


def hosts_entries(report: HostReport, host: str, job_ids: Sequence[str]) -> list[HostsEntry]:
    """With `job_ids`, no other job's pod is among them."""
    names = list(dict.fromkeys(filter(is_name, (host, report.host))))
    addresses = (own if _is_lid(own) else as_address(own) for own in report.addresses)
    pods = (
        job.pod
        for adapter in report.adapters
        for job in _all_jobs(adapter)
        if job.pod and is_name(job.pod) and _is_judged(job, job_ids)
    )
    keys = list(dict.fromkeys(filter(None, (*addresses, *pods))))[:_MAX_HOSTS_ENTRIES]
    return [(key, names) for key in keys if names]


def _all_jobs(adapter: AdapterReport) -> Iterator[JobReport]:
    yield from (use.job for use in adapter.jobs)
    yield from (job for episode in adapter.episodes for job in episode.jobs)
    yield from (job for link in adapter.links for drop in link.recent_drops for job in drop.jobs)


def _is_judged(job: JobReport, job_ids: Sequence[str]) -> bool:
    return not job_ids or (job.manager == "slurm" and job.hpc_job in job_ids)


def _accounts(
    adapter: AdapterReport, events: Sequence[KernelEventReport], now: float
) -> list[_Account]:
    cabling = {link.link: _cabling(link) for link in adapter.links}
    accounts = _joined([*_of_links(adapter, cabling, now), *_of_losses(adapter)])
    for event in sorted({e.event: e for e in events}.values(), key=lambda event: event.time):
        if not (kind := EVENTS[event.event].weight):
            continue
        logged = _Account(kind, event.event, event.time, event.time)
        same = [i for i, own in enumerate(accounts) if _is_same(own, logged)]
        if not same:
            accounts += _of_kernel(logged, adapter, cabling, now)
        elif len(same) == 1 and (own := accounts[same[0]]).count == 1 and own.earliest < own.latest:
            code = logged.code if kind == "adapter_fault" else own.code
            accounts[same[0]] = replace(own, code=code, earliest=event.time, latest=event.time)
    return [*accounts, *_warnings(adapter, cabling, now)]


def _of_links(
    adapter: AdapterReport, cabling: dict[str, str | None], now: float
) -> Iterator[_Account]:
    is_active = {port.state for port in adapter.ports} == {"active"}

    def dropped(drop: DropReport, link: str | None, cable: str | None) -> _Account:
        back = None if drop.up_by is None else (drop.after, drop.up_by)
        if is_active and not back:  # A bond's member has no state of its own.
            back = drop.after, now
        bounds = sorted((drop.after, drop.before))
        count = min(max(drop.count, 1), 2**31)
        return _Account(
            "port_down", "link_dropped", bounds[0], bounds[1], link, count, drop.jobs, cable, back
        )

    for link in adapter.links:
        yield from (dropped(own, link.link, cabling[link.link]) for own in link.recent_drops)
    for episode in adapter.episodes:
        cable, jobs = _cabling(episode), episode.jobs[:MAX_JOBS]
        yield from (replace(dropped(d, episode.link, cable), jobs=jobs) for d in episode.drops)
        if episode.check == "port_down":
            dead = _seen("port_down", "port_down", episode.started_at, episode.link)
            end = episode.ended_at if episode.ending != "retired" else None
            back = None if end is None else (end - WATCH_SECONDS, end)
            yield replace(dead, jobs=jobs, cabling=cable, back=back)
    for port in adapter.ports:
        if port.down_since is not None:
            dead = _seen("port_down", "port_down", port.down_since, str(port.number))
            yield replace(dead, cabling=cabling.get(str(port.number)))


def _of_losses(adapter: AdapterReport) -> Iterator[_Account]:
    for code, since in zip(_LOSSES, (adapter.lost_at, adapter.unresponsive_since), strict=True):
        if since is not None:
            yield _seen("adapter_fault", code, since)
    for own in adapter.episodes:
        if own.check in _LOSSES:
            yield replace(_seen("adapter_fault", own.check, own.started_at), jobs=own.jobs)


def _seen(kind: Kind, code: str, first_seen_at: float, link: str | None = None) -> _Account:
    """It began after the reading before."""
    return _Account(kind, code, first_seen_at - WATCH_SECONDS, first_seen_at, link)


def _joined(accounts: list[_Account]) -> list[_Account]:
    """Joins those that one reading found. A drop knows the reading before, so its bounds stay."""

    def reading(own: _Account) -> tuple[str, str, float]:
        return own.kind, own.link or "", own.latest

    joined = []
    for _, group in groupby(sorted(accounts, key=reading), reading):
        same = sorted(group, key=lambda own: own.code != "link_dropped")
        jobs = tuple(job for own in same for job in own.jobs)
        cabling = next((own.cabling for own in same if own.cabling), None)
        last = same[-1]
        joined.append(replace(same[0], code=last.code, back=last.back, jobs=jobs, cabling=cabling))
    # ethtool is polled, so its count of a drop can come some readings after the port was seen down.
    dead = {own.link: own for own in joined if own.code == "port_down"}
    return [
        own
        for own in joined
        if not (own.code == "link_dropped" and own.count == 1 and own.link in dead)
        or not own.earliest <= dead[own.link].latest < own.latest
    ]


def _is_same(account: _Account, logged: _Account) -> bool:
    if account.kind != logged.kind or logged.kind not in ("port_down", "adapter_fault"):
        return False
    slack = _SAME_FAULT_SECONDS
    return account.earliest - slack <= logged.latest <= account.latest + slack


def _of_kernel(
    logged: _Account, adapter: AdapterReport, cabling: dict[str, str | None], now: float
) -> list[_Account]:
    """For an event that no counter shows. The kernel's events name no port."""
    if logged.kind != "port_down":
        return [logged]
    down = [port for port in adapter.ports if port.state != "active"]
    if any(port.down_since is None for port in down):
        return []  # A port that has never been up logs these too, as for an empty cage.
    link = next(iter(cabling)) if len(cabling) == 1 else None
    back = (logged.latest, now) if adapter.ports and not down else None
    return [replace(logged, link=link, cabling=cabling.get(link or ""), back=back)]


def _warnings(
    adapter: AdapterReport, cabling: dict[str, str | None], now: float
) -> Iterator[_Account]:
    for own in adapter.episodes:
        if own.check == "link_damaged" and own.ended_at is None:
            errors = _Account("warning", own.check, own.started_at, own.last_at, own.link)
            yield replace(errors, jobs=own.jobs, cabling=_cabling(own))
    storms = {own.link: own for own in adapter.findings if own.check == "pause_storm"}
    for link, storm in storms.items():
        pauses = _Account("warning", storm.check, storm.since or now, now, link)
        yield replace(pauses, cabling=cabling.get(link or ""))


def _of_account(
    account: _Account, adapter: AdapterReport, job_ids: Sequence[str]
) -> Iterator[Evidence]:
    present = (
        use.job
        for use in adapter.jobs[:_MAX_USES]
        if use.started_at <= account.latest and account.earliest <= (use.ended_at or math.inf)
    )
    is_used = any(_is_judged(job, job_ids) for job in (*account.jobs, *present))
    item = Evidence(account.kind, account.code, cabling=account.cabling, is_used=is_used)
    item = _on(adapter, account.link, item)
    yield replace_field(item, count=account.count, earliest=account.earliest, latest=account.latest)
    if account.back:
        earliest = max(account.back[0], account.earliest)
        latest = max(account.back[1], account.latest)
        yield replace_field(item, kind="port_active", code="", earliest=earliest, latest=latest)


def _on(adapter: AdapterReport, link: str | None, item: Evidence) -> Evidence:
    """Adds the adapter's three names. The link of a bond's member is its netdev."""
    ports = adapter.ports[:_MAX_PORTS]
    netdev = next((port.netdev for port in ports if str(port.number) == link), None)
    names = adapter.device, link if link and not link.isdigit() else netdev, adapter.pci_address
    device, netdev, address = (name if name and _is_device(name) else None for name in names)
    return replace_field(item, device=device, netdev=netdev, pci_address=address)


def _cabling(part: LinkReport | EpisodeReport) -> str | None:
    """As `leaf12 port 17, cable SN1`."""
    far, cable = part.far_end, part.cable
    switch = " port ".join(map(_text, filter(None, (far.switch, far.port)))) if far else ""
    serial = f"cable {_text(cable.serial_number)}" if cable else ""
    return ", ".join(filter(None, (switch, serial))) or None


def _text(words: str) -> str:
    """The post-mortem's report shows what is between backticks as a command."""
    return printable(words[:_MAX_WORDS]).replace("`", "'")
