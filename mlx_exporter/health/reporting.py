"""Builds a host's report from its health: the last reading, the survey and the saved history."""

import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mlx_exporter.cables.cabling import Light, Link, Signal
from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.counting.counters import UNKNOWN
from mlx_exporter.health import report, story
from mlx_exporter.health.compared import values_of
from mlx_exporter.health.episodes import state_of
from mlx_exporter.health.excess import WATCH_SECONDS
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation, link_of
from mlx_exporter.health.tracking import ends_after
from mlx_exporter.host.addresses import canonical, host_addresses, interface_addresses
from mlx_exporter.host.pci import PciHealth
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.host.values import BYTES_PER_GIGABIT
from mlx_exporter.jobs.usage import Job
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Drop, Ends, Episode, Growth, Window
from mlx_exporter.version import __version__

# enum ib_port_state and enum ib_port_phys_state
_STATES = dict(enumerate(("down", "init", "armed", "active", "active_defer"), 1))
_PHYSICAL_STATES = dict(
    enumerate(("sleep", "polling", "disabled", "training", "link_up", "error_recovery", "test"), 1)
)
_EXPORTER_ID = secrets.token_hex(8)


def report_of(host: str, health: Health) -> report.HostReport:
    seen, records = health.seen, _records(health.seen)
    stack, cabling = seen.snapshot.stack, seen.cabling
    findings: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in health.findings:
        # A report is about hardware, and leaves the site. What jobs printed is no part of it.
        if finding.check != "logged_errors":
            findings[_key_of(finding, records)].append(finding)
    addresses = host_addresses(host, seen.snapshot, interface_addresses())
    return report.HostReport(
        host=host,
        time=seen.now,
        boot_id=(seen.history.watch.boot_id or None) if seen.history else None,
        verdict=health.verdict,
        has_history=seen.history is not None and seen.has_state,
        versions=report.VersionsReport(__version__, os.uname().release, str(stack), stack.version),
        surveyed_at=cabling.survey.time if cabling.survey else None,
        survey_problem=cabling.flaw.message if cabling.flaw else None,
        findings=tuple(_finding(own, DeviceHistory()) for own in findings[None]),
        windows=_windows(seen.history.watch.windows if seen.history else ()),
        adapters=tuple(_adapter(key, past, findings[key], seen) for key, past in records.items()),
        addresses=tuple(own for own in addresses if own != canonical(host)),
        booted_at=seen.booted_at,
        machine=seen.settings.platform.machine if seen.settings else None,
        accusations=tuple(
            report.AccusationReport(
                own.peer,
                own.time,
                own.host or None,
                (seen.config.jobs.enabled and own.hpc_job) or None,
            )
            for own in seen.accusations
        ),
        kernel_events=tuple(
            report.KernelEventReport(event, None if device == UNKNOWN else device, time)
            for (device, event), time in sorted(seen.kernel_events.items(), key=lambda e: e[1])
        ),
        exporter_id=_EXPORTER_ID,
    )


def _records(seen: Observation) -> dict[str, DeviceHistory]:
    """The history's, and an empty one for each adapter that the history lacks."""
    snapshot = seen.snapshot
    records = {
        name: DeviceHistory(snapshot.addresses.get(name), name=name) for name in snapshot.names()
    } | dict(seen.remembered)
    addresses = {past.pci_address for past in records.values()}
    for own in snapshot.adapters:
        if not (own.devices or own.pci_address in addresses or snapshot.harmless_reason(own)):
            records[own.pci_address] = DeviceHistory(own.pci_address, model=own.model)
    return records


def _key_of(finding: Finding, records: dict[str, DeviceHistory]) -> str | None:
    """A finding with only an address is of the lost adapter, if another has that address too."""
    if finding.device or not finding.pci_address:
        return finding.device if finding.device in records else None
    there = (key for key, past in records.items() if past.pci_address == finding.pci_address)
    return min(there, key=lambda key: not records[key].missing_since, default=None)


def _adapter(
    key: str, past: DeviceHistory, findings: Sequence[Finding], seen: Observation
) -> report.AdapterReport:
    device = next((own for own in seen.snapshot.devices if own.name == key), Device(key, ()))
    facts, repair = device.facts, past.last_repair
    settings: dict[int | None, dict[str, str]] = defaultdict(dict)
    for port, name, text in values_of(seen, device):
        if text:
            settings[port.number if port else None][name] = text
    return report.AdapterReport(
        device=key if key == past.name else None,
        last_name=past.name or None,
        state=_state(key, past, seen),
        lost_at=past.missing_since,
        slot=facts.slot or past.slot,
        pci_address=facts.pci_address or past.pci_address,
        guid=facts.guid or past.guid,
        model=facts.model or past.model,
        board_id=facts.board or past.board,
        firmware=facts.firmware or past.firmware,
        driver=facts.driver,
        pcie=_pcie(device.pci) if device.pci else None,
        temperatures_celsius={own.sensor: own.celsius for own in device.temperatures},
        hw_counters=dict(device.hw_counters),
        netdev_counters={netdev: dict(own) for netdev, own in device.statistics.items()},
        netdev_rates={netdev: dict(own) for netdev, own in device.rates.items()},
        has_parent=facts.has_parent,
        ports=tuple(_port(own, settings[own.number], past) for own in device.ports),
        links=tuple(_links(device, past, seen)),
        findings=tuple(_finding(own, past) for own in findings),
        episodes=tuple(_episode(own, past, seen) for own in past.episodes),
        last_repair=report.RepairReport(repair.time, repair.note) if repair else None,
        windows=_windows(past.windows),
        settings=settings[None],
        unresponsive_since=past.unresponsive_since,
        jobs=tuple(
            report.JobUseReport(job, use.start, use.end)
            for use in seen.usage.intervals.get(key, ())
            for job in _jobs([use.job], seen)
        ),
    )


def _state(key: str, past: DeviceHistory, seen: Observation) -> str:
    if past.missing_since:
        return "lost"
    if past.unresponsive_since or key in seen.snapshot.unresponsive:
        return "unresponsive"
    return "present" if key in seen.snapshot.names() else "no_device"


def _finding(finding: Finding, past: DeviceHistory) -> report.FindingReport:
    return report.FindingReport(
        check=finding.check,
        severity=finding.severity,
        owner=finding.owner,
        link=link_of(finding, past) or None,
        since=finding.since,
        message=finding.message,
        advice=finding.advice,
        until=finding.until,
        keeps_node_out=finding.keeps_node_out,
        in_maintenance=finding.in_maintenance,
        jobs=finding.jobs,
    )


def _pcie(pci: PciHealth) -> report.PcieReport:
    link, best = (str(own) if own else None for own in (pci.link, pci.best_link))
    return report.PcieReport(link, best, dict(pci.errors))


def _port(port: Port, settings: dict[str, str], past: DeviceHistory) -> report.PortReport:
    return report.PortReport(
        number=port.number,
        state=_STATES.get(port.state or 0),
        physical_state=_PHYSICAL_STATES.get(port.physical_state or 0),
        link_layer=port.facts.link_layer,
        netdev=port.facts.netdev,
        rate_gbps=port.rate.bytes_per_second / BYTES_PER_GIGABIT if port.rate else None,
        counters=dict(port.counters),
        hw_counters=dict(port.hw_counters),
        settings=settings,
        down_since=past.down_since.get(port.number),
        mtu=port.facts.mtu,
    )


def _links(device: Device, past: DeviceHistory, seen: Observation) -> Iterator[report.LinkReport]:
    surveyed = seen.cabling.links.get(device.name, ())
    known = ends_after(past, surveyed)
    for name in sorted({*past.links(), *known, *(str(p.number) for p in device.ports)} - {ADAPTER}):
        link = next((own for own in surveyed if own.place == name), Link(device.name, 0))
        ends = known.get(name, Ends())
        yield report.LinkReport(
            link=name,
            cable=_cable(ends, seen),
            cable_seen_at=link.cable.seen_at if link.cable else None,
            far_end=_far_end(ends),
            far_end_seen_at=link.neighbor.seen_at if link.neighbor else None,
            signal=_signal(link.signal) if link.signal else None,
            recent_drops=tuple(
                _drop(own, own.place, own.jobs, past, seen)
                for own in _drops_in_no_episode(name, past)
            ),
        )


def _drop(
    drop: Growth | Drop, place: str, jobs: Iterable[Job], past: DeviceHistory, seen: Observation
) -> report.DropReport:
    # A netdev's counter is polled, so what it shows can be older than the reading before.
    after = drop.start - (0 if place.isdigit() else seen.config.collectors.ethtool_interval)
    up_by = _up_by(after, drop.end, past.link_at(place), past, seen)
    return report.DropReport(after, drop.end, drop.amount, _jobs(jobs, seen), up_by)


def _up_by(
    after: float, before: float, link: str, past: DeviceHistory, seen: Observation
) -> float | None:
    """A port that stays down starts an episode, unless in a window. So without one it was back."""
    if not link.isdigit() or int(link) not in past.down_since:
        return None
    for own in past.episodes:
        if (own.check, own.link) == ("port_down", link) and after <= own.start <= before:
            return own.end
    down_since = past.down_since[int(link)]
    if down_since and down_since <= before:
        return None
    patience = seen.config.thresholds.port_down_for + WATCH_SECONDS
    return min(max(before, past.excused_until.get(link, 0)) + patience, down_since or seen.now)


def _drops_in_no_episode(link: str, past: DeviceHistory) -> list[Growth]:
    """A port and its netdev both count the same drops, so this takes those of only one."""
    by_place: dict[str, list[Growth]] = defaultdict(list)
    for step in past.growth:
        if step.counter == DROPS and past.link_at(step.place) == link:
            by_place[step.place].append(step)
    last = next((own for own in reversed(past.episodes) if own.link == link and own.drops), None)

    def rank(place: str) -> tuple[bool, int, bool]:
        total = sum(step.amount for step in by_place[place])
        return bool(last and last.place == place), total, place.isdigit()

    steps = by_place[max(by_place, key=rank, default=link)]
    return [step for step in steps if not last or step.end > last.drops[-1].end]


def _cable(ends: Ends, seen: Observation) -> report.CableReport | None:
    """The history keeps no vendor, so that is known only while the survey has the cable."""
    if not (serial := ends.serial_number):
        return None
    cables = (link.cable for link in seen.cabling.survey.links) if seen.cabling.survey else ()
    vendor = next((own.vendor for own in cables if own and own.serial_number == serial), None)
    return report.CableReport(serial, ends.part_number, vendor)


def _far_end(ends: Ends) -> report.SwitchPortReport | None:
    if not ends.switch:
        return None
    return report.SwitchPortReport(ends.switch, ends.switch_id, ends.switch_port)


def _signal(signal: Signal) -> report.SignalReport:
    def light(own: Light | None) -> report.LightReport | None:
        return report.LightReport(own.lanes, own.low, own.high) if own else None

    return report.SignalReport(
        is_up=signal.is_up,
        width=signal.width,
        received=light(signal.rx),
        sent=light(signal.tx),
        effective_errors=signal.effective_errors,
        symbol_errors=signal.symbol_errors,
        raw_errors=signal.raw_errors,
        effective_ber=signal.effective_ber,
        raw_ber=signal.raw_ber,
        firmware_opinion=signal.diagnosis,
    )


def _episode(episode: Episode, past: DeviceHistory, seen: Observation) -> report.EpisodeReport:
    again = story.repeat_in_words(episode)
    return report.EpisodeReport(
        check=episode.check,
        link=episode.link or None,
        state=state_of(episode),
        summary=story.what_happened(episode) + (f" It had come back: {again}." if again else ""),
        outcome=story.how_it_stands(episode, seen.now),
        started_at=episode.start,
        last_at=episode.last,
        ended_at=episode.end,
        ending=episode.ending,
        replaced=episode.changed,
        note=episode.note,
        occurrence=episode.number,
        counter=episode.counter,
        growth=episode.amount,
        drops=tuple(
            _drop(own, episode.place or episode.link, (), past, seen) for own in episode.drops
        ),
        guid=episode.guid,
        cable=_cable(episode.ends, seen),
        far_end=_far_end(episode.ends),
        jobs=_jobs(episode.jobs, seen),
    )


def _jobs(jobs: Iterable[Job], seen: Observation) -> tuple[report.JobReport, ...]:
    """The history can hold jobs from before `jobs.enabled` was switched off."""
    return tuple(
        report.JobReport(job.manager, job.hpc_job or None, job.namespace or None, job.pod or None)
        for job in jobs
        if seen.config.jobs.enabled
    )


def _windows(windows: Iterable[Window]) -> tuple[report.WindowReport, ...]:
    return tuple(report.WindowReport(w.start, w.end, w.link or None, w.switch) for w in windows)
