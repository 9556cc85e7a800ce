"""What others report: events and errors in logs, the results of probes, and queue pairs in ERR."""

from collections.abc import Iterator

from mlx_exporter.catalogue.checks import RECENT_SECONDS
from mlx_exporter.catalogue.events import EVENTS, Event
from mlx_exporter.catalogue.probe_failures import AT_FAULT
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.health.failures import probable_device
from mlx_exporter.health.observation import Observation, Problem, Where
from mlx_exporter.host.snapshot import PORT_ACTIVE
from mlx_exporter.logs.parse.fault import meaning_of, owner_of
from mlx_exporter.probes import report
from mlx_exporter.probes.result import Failure
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import ADAPTER
from mlx_exporter.store.state import Logged

_MOST_CAUSES = 5

# Events, each as its device, its name and its time.
_Logged = list[tuple[str, str, float]]


def firmware_event(seen: Observation) -> Iterator[Problem]:
    return _of_adapter("firmware_event", seen)


def nic_event(seen: Observation) -> Iterator[Problem]:
    return _of_adapter("nic_event", seen)


def link_event(seen: Observation) -> Iterator[Problem]:
    return _problems("link_event", seen, ("info", "A log has", _just_counted(seen)))


def queue_event(seen: Observation) -> Iterator[Problem]:
    return _problems("queue_event", seen, ("info", "A log has", _just_counted(seen)))


def _of_adapter(check: str, seen: Observation) -> Iterator[Problem]:
    """Any job can print the driver's words, so only the kernel's own count for the verdict."""
    by_kernel = [(*key, time) for key, time in seen.kernel_events.items()]
    by_anyone = [(*key, series.last) for key, series in seen.logged_events.items()]
    return _problems(
        check,
        seen,
        ("warning", "The kernel logged", by_kernel),
        ("info", "A log that jobs can write has", by_anyone),
    )


def _just_counted(seen: Observation) -> _Logged:
    """By when it was counted, so that an event in a log that is read late is still reported."""
    events = seen.logged_events.items()
    return [(*key, own.last) for key, own in events if own.counted > seen.now - RECENT_SECONDS]


def _problems(
    check: str, seen: Observation, *logs: tuple[Severity, str, _Logged]
) -> Iterator[Problem]:
    """One for each event and device. Devices that this host lacks count as one."""
    addresses = dict.fromkeys(seen.snapshot.unresponsive) | {
        device.name: device.facts.pci_address for device in seen.snapshot.devices
    }
    oldest, reported = seen.now - seen.config.thresholds.remember_event_for, set()
    for severity, who, logged in logs:
        for name, event, time in sorted(logged, key=lambda entry: -entry[2]):
            row, device = EVENTS.get(event), name if name in addresses else None
            if not row or row.check != check or time <= oldest or (device, event) in reported:
                continue
            if not _is_routine(event, device, time, seen) and not _is_excused(
                name, time, row, seen
            ):
                reported.add((device, event))
                yield Problem(
                    severity,
                    f"{who} {event}, {span(seen.now - time)} ago. {row.meaning}",
                    Where(device, addresses.get(name)),
                    {"event": event, "device": name},
                    since=time,
                    advice=row.advice,
                    brief=f"{event} {span(seen.now - time)} ago",
                    until=None if severity == "info" else f"It ends in {span(time - oldest)}.",
                )


def _is_excused(name: str, time: float, row: Event, seen: Observation) -> bool:
    """Whether it precedes a repair or a window's end, or is of another card of that name."""
    excused = seen.past_of(name).excused_until
    times = excused.values() if row.check == "link_event" else [excused.get(ADAPTER, 0)]
    return any(time < until <= seen.now for until in times)


def _is_routine(event: str, device: str | None, time: float, seen: Observation) -> bool:
    routine, booted_at = EVENTS[event].routine, seen.booted_at
    is_at_boot = booted_at is not None and time < booted_at + seen.config.thresholds.boot_grace
    return ("at_boot" in routine and is_at_boot) or (
        "empty_cage" in routine and _has_empty_cage(device, seen)
    )


def _has_empty_cage(name: str | None, seen: Observation) -> bool:
    """Whether the device, or any if it is unknown, has a port that is down, and has lost none."""
    devices = [device for device in seen.snapshot.devices if name in (None, device.name)]
    has_lost_one = any(
        seen.recent_drops(device.name) or any(seen.past_of(device.name).down_since.values())
        for device in devices
    )
    states = (port.state for device in devices for port in device.ports)
    return not has_lost_one and any(state and state < PORT_ACTIVE for state in states)


def logged_errors(seen: Observation) -> Iterator[Problem]:
    """One for each of the latest causes. The device is only in the words, as it may be a guess."""
    oldest, latest = seen.now - seen.config.thresholds.remember_event_for, dict[str, Logged]()
    for entry in sorted(
        seen.faults, key=lambda own: (own.fault.timestamp, own.number), reverse=True
    ):
        fault = entry.fault
        if fault.kind != "event" and fault.timestamp > oldest and owner_of(fault) != "none":
            latest.setdefault(" ".join(filter(None, (fault.code, fault.errno))), entry)
    for cause, entry in list(latest.items())[:_MOST_CAUSES]:
        fault, probable = entry.fault, probable_device(seen.failures, entry)
        device = f"{probable} (probably)" if probable else fault.device
        host = entry.origin_host and f"host {entry.origin_host}"
        place = " of ".join(filter(None, (device, host)))
        ago = span(max(seen.now - fault.timestamp, 0))
        yield Problem(
            "info",
            f"A log has {cause}{place and f' on {place}'}, last {ago} ago. {meaning_of(fault)} "
            f"Owner of that error: {owner_of(fault)}. "
            f"For what to check: `mlx-exporter explain {cause}`.",
            details={"code": cause},
            since=fault.timestamp,
            brief=f"{cause} {ago} ago",
        )


def probe_failed(seen: Observation) -> Iterator[Problem]:
    return _of_probes(seen, of_setup=False)


def probe_cannot_run(seen: Observation) -> Iterator[Problem]:
    return _of_probes(seen, of_setup=True)


def _of_probes(seen: Observation, *, of_setup: bool) -> Iterator[Problem]:
    for status in seen.probes:
        probe, result = status.tested, status.result
        if not result or (grade := report.grade(probe, result)) not in ("failed", "slow"):
            continue
        excused_until = seen.past_of(probe.device).excused_until.get(str(probe.port), 0)
        if (status.ran_at or seen.now) < excused_until <= seen.now:
            continue
        outcome = result.outcome
        if of_setup == (isinstance(outcome, Failure) and AT_FAULT[outcome.reason] == "setup"):
            what = "failed" if grade == "failed" else "was slow"
            measured = report.measured(probe, result)
            message = f"Probe {probe.name}, {report.path(probe)}, {what}: {measured}."
            where = Where(probe.device, port=probe.port)
            yield Problem("warning", message, where, {"probe": probe.name})


def stuck_queue_pairs(seen: Observation) -> Iterator[Problem]:
    for device, job, amount in seen.stuck:
        whose = f" of {job}" if job else ""
        message = f"Queue pairs{whose} that stay in the error state: {amount:,}."
        yield Problem("info", f"{message} Their program may hang.", Where(device))
