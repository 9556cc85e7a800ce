"""Each cause with its hosts, what keeps returning, and what waits for someone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from mlx_exporter.catalogue.blame import (
    ACCUSERS,
    JOBS_THAT_NAME_A_HOST,
    RETURNING_EPISODES,
    TOGETHER_SECONDS_IN_RULES,
)
from mlx_exporter.catalogue.checks import HELD_CHECKS, HOLD_SECONDS
from mlx_exporter.fleet.hosts import Host, Place, label_of
from mlx_exporter.fleet.outages import Outages, Shared
from mlx_exporter.health.report import AdapterReport, EpisodeReport, FindingReport
from mlx_exporter.jobs.slurm_records import NodeState
from mlx_exporter.logs.parse.origin import short_name

Wait = Literal["unrepaired", "on_trial", "maintenance", "ready"]
_WAITS: dict[str, Wait] = {"repair_on_trial": "on_trial", "maintenance": "maintenance"}
# Without Slurm's word, a host is taken to be still drained for this long after its repair.
_DRAINED_SECONDS = 86400
_LATEST_EPISODES = 200
_HOUR = 3600
# The checks that tell of a setting, where a host can judge it alone.
_JUDGED_BY = {
    "adapters": ("adapter_vanished", "adapter_without_device"),
    "acs": ("acs_redirect",),
    "rate": ("slow_link",),
    "mtu": ("expected_mtu",),
    "pcie": ("pcie_bottleneck",),
    "firmware": ("mixed_firmware", "expected_firmware"),
}


class Fault(NamedTuple):
    host: Host
    # None for a finding of the whole host.
    adapter: AdapterReport | None
    finding: FindingReport

    @property
    def where(self) -> str | None:
        return label_of(self.adapter, self.finding.link) if self.adapter else None


class Sorted(NamedTuple):
    """Each finding above `info` is in exactly one of these."""

    outages: dict[Shared, list[Fault]]
    # By check.
    causes: dict[str, list[Fault]]
    waiting: dict[Wait, list[Fault]]


class Returning(NamedTuple):
    host: Host
    where: str
    episodes: list[EpisodeReport]


class Named(NamedTuple):
    """A host on which the requests of several failed jobs timed out."""

    host: Host
    jobs: int
    accusers: int


def faults_of(host: Host) -> Iterator[Fault]:
    yield from (Fault(host, None, finding) for finding in host.report.findings)
    for adapter in host.report.adapters:
        yield from (Fault(host, adapter, finding) for finding in adapter.findings)


def sort_faults(hosts: Sequence[Host], outages: Outages) -> Sorted:
    result = Sorted(defaultdict(list), defaultdict(list), defaultdict(list))
    for host in hosts:
        faults = [(own, _outage_of(own, outages)) for own in faults_of(host) if _is_shown(own)]
        dead = [(own.finding, outage) for own, outage in faults if own.finding.check == "port_down"]
        for fault, outage in faults:
            if fault.finding.check == "expected_ports":
                outage = _outage_of_shortage(fault.finding, dead)
            wait = _wait_of(fault)
            if outage and wait != "maintenance":
                result.outages[outage].append(fault)
            elif wait:
                result.waiting[wait].append(fault)
            else:
                result.causes[fault.finding.check].append(fault)
    return result


def _is_shown(fault: Fault) -> bool:
    return fault.finding.severity != "info" or bool(_wait_of(fault))


def _outage_of(fault: Fault, outages: Outages) -> Shared | None:
    host, adapter, finding = fault
    return outages.of_link(host, adapter, finding.link, finding.check) if adapter else None


def _outage_of_shortage(
    shortage: FindingReport, dead: list[tuple[FindingReport, Shared | None]]
) -> Shared | None:
    """The outage that left a host short of ports, unless it was short for another reason."""
    if not dead or not all(outage for _, outage in dead):
        return None
    fell = min(finding.since or 0 for finding, _ in dead)
    return dead[0][1] if (shortage.since or fell) >= fell - TOGETHER_SECONDS_IN_RULES else None


def _wait_of(fault: Fault) -> Wait | None:
    finding = fault.finding
    if finding.in_maintenance and finding.severity != "info":
        return "maintenance"
    episodes = fault.adapter.episodes if fault.adapter and finding.check in HELD_CHECKS else ()
    if any((e.check, e.link, e.state) == (finding.check, finding.link, "quiet") for e in episodes):
        return "unrepaired" if finding.severity == "warning" else None
    return _WAITS.get(finding.check)


def finds_fault_with(host: Host, setting: str) -> bool:
    checks = {own.finding.check for own in faults_of(host) if own.finding.severity != "info"}
    return not checks.isdisjoint(_JUDGED_BY.get(setting, ()))


def is_only_in_maintenance(host: Host) -> bool:
    """It has a window, and no fault outside it."""
    waits = {_wait_of(own) for own in faults_of(host) if _is_shown(own)}
    return waits == {"maintenance"}


def is_ready_to_resume(host: Host, node: NodeState | None) -> bool:
    """`node` is None if Slurm was not asked."""
    if any(f.finding.keeps_node_out and f.finding.severity != "info" for f in faults_of(host)):
        return False
    if node:
        return node.is_drained_by_us
    episodes = (own for adapter in host.report.adapters for own in adapter.episodes)
    ends = (own.ended_at for own in episodes if own.check in HELD_CHECKS)
    return any(end and host.age(end) < _DRAINED_SECONDS for end in ends)


def returning(host: Host, outages: Outages) -> Iterator[Returning]:
    for adapter in host.report.adapters:
        by_link = defaultdict(list)
        for own in adapter.episodes[-_LATEST_EPISODES:]:
            is_outage = own.ending == "outage" or outages.of_episode(
                Place(host, adapter.label, own.link), own
            )
            if host.age(own.last_at) < HOLD_SECONDS and not is_outage:
                by_link[own.link].append(own)
        for link, every in by_link.items():
            episodes = _distinct(every)
            has_come_back = any(own.occurrence > 1 for own in episodes)
            if len(episodes) >= (2 if has_come_back else RETURNING_EPISODES):
                yield Returning(host, label_of(adapter, link), episodes)


def _distinct(episodes: list[EpisodeReport]) -> list[EpisodeReport]:
    """A link that flaps may also have errors and lie dead, and be unplugged: that is one fault."""
    kept: list[EpisodeReport] = []
    for own in sorted(episodes, key=lambda own: (own.started_at, own.check not in HELD_CHECKS)):
        last = kept[-1] if kept else None
        is_during = last and (last.ended_at is None or own.started_at < last.ended_at)
        if not (last and is_during and own.check != last.check):
            kept.append(own)
    return kept


def often_named(hosts: Sequence[Host]) -> list[Named]:
    """A bad host names its sound neighbours too, but is then their only accuser."""
    owners = _owners_of_addresses(hosts)
    failures: dict[Host, set[str | int]] = defaultdict(set)
    accusers: dict[Host, set[str]] = defaultdict(set)
    for host in hosts:
        for own in host.report.accusations:
            accused, accuser = owners.get(own.peer), own.host or host.report.host
            is_recent = host.age(own.time) < HOLD_SECONDS
            if accused and is_recent and short_name(accuser) != short_name(accused.report.host):
                failures[accused].add(own.hpc_job or int(host.age(own.time) // _HOUR))
                accusers[accused].add(short_name(accuser))
    # A process that crashes gets its host named, so in a busy cluster every host is now and then.
    usual = sum(map(len, failures.values())) / max(len(hosts), 1)
    return [
        Named(host, len(jobs), len(accusers[host]))
        for host, jobs in failures.items()
        if len(jobs) >= JOBS_THAT_NAME_A_HOST + 2 * int(usual) and len(accusers[host]) >= ACCUSERS
    ]


def _owners_of_addresses(hosts: Sequence[Host]) -> Mapping[str, Host]:
    """An address that several hosts claim names none."""
    claims = defaultdict(set)
    for host in hosts:
        for address in (*host.report.addresses, short_name(host.report.host)):
            claims[address].add(host)
    return {address: own.pop() for address, own in claims.items() if len(own) == 1}
