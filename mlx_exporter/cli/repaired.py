"""`mlx-exporter repaired`"""

from argparse import Namespace
from collections.abc import Iterator

from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, RECENT_SECONDS
from mlx_exporter.cli.interruption import run_interruptibly
from mlx_exporter.cli.local import Chosen, LocalHost, choose, concerns, label_of, say, say_findings
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.values import ConfigError
from mlx_exporter.health.checks.ports import how_to_reset
from mlx_exporter.health.counters import port_at, thresholds_of
from mlx_exporter.health.episodes import is_at_ceiling
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation
from mlx_exporter.health.story import change_in_words, place_in_words, what_happened
from mlx_exporter.host.snapshot import PORT_ACTIVE, Device
from mlx_exporter.probes import report
from mlx_exporter.probes.protocol import read_credentials
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.probes.targets import local_ends
from mlx_exporter.runtime.wording import printable, span

_MAX_NOTE = 200
_OF_LOSS = ("port_down", "no_subnet_manager", "adapter_vanished", "unresponsive_device")
# Drops are no errors here, since the repair itself unplugs the cable.
_OF_ERRORS = ("link_damaged", "link_errors", "pcie_errors", "pause_storm")


def run(args: Namespace) -> int:
    note = printable(" ".join((args.note or "").split())) or None
    if note and len(note) > _MAX_NOTE:
        raise ConfigError(f"--note is longer than {_MAX_NOTE} characters; nothing was changed")
    host = LocalHost(args)
    health = host.judge()
    chosen = choose(health.seen, args.devices, args.switch)
    if not chosen:
        raise ConfigError("this host has no RDMA device, and none is on record")
    if args.retire:
        return _retire(host, health, chosen, is_named=bool(args.devices))
    checked = ["No port in use is down, and no link or PCIe errors came in the last five minutes."]
    faults = list(_faults(health, chosen, is_named=bool(args.devices)))
    if not faults and not args.no_probe:
        if interrupted := run_interruptibly(_probe(host, health.seen, chosen, checked, faults)):
            return interrupted
        # The probe's traffic can bring errors out.
        health = host.judge()
        faults += _faults(health, chosen, is_named=bool(args.devices))
    if faults:
        if health.seen.now - host.last_read_at > RECENT_SECONDS:
            host.record("reading", chosen, health.seen)  # Or growth would look new at each try.
        return _refuse(faults)
    after = host.record(
        "outage" if args.outage else "repair",
        chosen,
        health.seen,
        note=note,
        is_whole_host=not args.devices and args.switch is None,
    )
    _report(health, after, chosen, checked)
    return 0


def _report(before: Health, after: Health, chosen: Chosen, checked: list[str]) -> None:
    for line in _changes(before.seen, after.seen, chosen):
        say(line)
    for line in checked:
        say(f"Checked: {line}")
    for finding in after.findings:
        if finding.check in _OF_LOSS and concerns(finding, chosen, after.seen):
            say(f"Not checked: {finding.place}: {finding.message}")
    _say_if_fit(after)
    places = {where.place for where, _ in after.seen.windows()}
    is_whole_host = None in places
    # The windows of other devices may be someone else's.
    devices = [] if is_whole_host else sorted(key for key in chosen if key in places)
    if is_whole_host or devices:
        end = after.seen.invocation.command("maintenance", "--end", *devices)
        say(f"A maintenance window is open, in which no new fault counts. To end it: `{end}`.")


def _retire(host: LocalHost, health: Health, chosen: Chosen, *, is_named: bool) -> int:
    seen, lines, in_use = health.seen, [], []
    retired: Chosen = {}
    for key, links in chosen.items():
        past = seen.remembered[key]
        dead = tuple(
            str(port.number)
            for device, port in seen.snapshot.ports()
            if device.name == key and port.state and port.state < PORT_ACTIVE
            if not links or str(port.number) in links
            if is_named or port.number in past.down_since
        )
        if past.missing_since:
            retired[key], what = (), f"The adapter at {past.pci_address or past.name} is forgotten."
        elif dead:
            retired[key], what = (
                dead,
                f"Port {', '.join(dead)} may stay down, until it is next active.",
            )
        else:
            in_use.append(f"{key} is not gone, and has no dead port.")
            continue
        lines.append(f"{label_of(key, past)}: {what}")
    if not retired or (is_named and in_use):
        return _refuse(in_use if is_named else ["No adapter is gone, and no port is dead."])
    after = host.record("retire", retired, seen)
    for line in lines:
        say(line)
    _say_if_fit(after)
    return 0


def _refuse(reasons: list[str]) -> int:
    say("Refused, and nothing was cleared:")
    for reason in reasons:
        say(f"  {reason}")
    return 1


def _faults(health: Health, chosen: Chosen, *, is_named: bool) -> Iterator[str]:
    seen = health.seen
    for finding in health.findings:
        # A port that was never active is only info, unless it is all that was said to be repaired.
        matters = finding.keeps_node_out or (
            is_named and not _has_active_port(finding.device, chosen, seen)
        )
        if finding.check in _OF_LOSS and matters and concerns(finding, chosen, seen):
            yield f"{finding.place}: {finding.message} {finding.until or ''}".strip()
    for device in seen.snapshot.devices:
        if device.name in chosen:
            yield from (
                f"{device.name}: {text}" for text in _errors(device, chosen[device.name], seen)
            )


def _has_active_port(name: str | None, chosen: Chosen, seen: Observation) -> bool:
    links = chosen.get(name or "", ())
    return any(
        device.name == name
        and port.state == PORT_ACTIVE
        and (not links or str(port.number) in links)
        for device, port in seen.snapshot.ports()
    )


def _errors(device: Device, links: tuple[str, ...], seen: Observation) -> Iterator[str]:
    """Pauses, and errors after FEC, grow on sound links too. They count only over their limit."""
    past = seen.past_of(device.name)
    over = {
        (own.place, own.counter) for check in _OF_ERRORS for own in seen.excesses(check, device)
    }
    steps = sorted((*past.growth, *past.excused_growth), key=lambda step: step.end)
    latest = {(step.place, step.counter): step for step in steps}
    for (place, counter), step in latest.items():
        threshold = thresholds_of(counter)[0]
        is_error = CHECK_OF_THRESHOLD[threshold.key] in _OF_ERRORS and threshold.unit == "events"
        wait = step.end + RECENT_SECONDS - seen.now
        is_chosen = not links or past.link_at(place) in links
        if wait > 0 and is_chosen and (is_error or (place, counter) in over):
            yield (
                f"{counter} of {place_in_words(place)} grew by {step.amount:,} in the last five "
                f"minutes. If it has stopped, try again in {span(wait)}."
            )
    for episode in past.episodes:
        port, is_chosen = port_at(device, episode.link), not links or episode.link in links
        if episode.end is None and port and is_chosen and is_at_ceiling(episode, past):
            reset = how_to_reset(device, port)
            yield f"{episode.counter} is at its ceiling, and hides errors. First {reset}"


async def _probe(
    host: LocalHost, seen: Observation, chosen: Chosen, checked: list[str], faults: list[str]
) -> None:
    """A probe that is skipped, because jobs use the port, refuses nothing."""

    def is_chosen(probe: Probe, port: int) -> bool:
        return any(
            name in chosen and str(number) in (chosen[name] or [str(number)])
            for name, number in local_ends(probe, port)
        )

    def is_retired(device: str, port: int) -> bool:
        return port in seen.past_of(device).retired_ports

    config = host.config
    credentials = read_credentials(config.peers) if any(own.peer for own in config.probes) else None
    scheduler = Scheduler(config, host.sysfs, credentials, is_retired=is_retired)
    await scheduler.find_devices()
    results = [
        own
        for probe in [status.probe for status in scheduler.statuses]
        if probe.device in chosen or (not probe.peer and probe.peer_device in chosen)
        for own in await scheduler.run_ports(probe, is_chosen)
    ]
    for _, probe, result in results:
        grade = report.grade(probe, result)
        line = (
            f"Probe {probe.name}, {report.path(probe)}: {grade}, {report.measured(probe, result)}."
        )
        if grade in ("failed", "slow"):
            faults.append(f"{line} If its other end is at fault, add --no-probe.")
        else:
            checked.append(line)


def _changes(before: Observation, after: Observation, chosen: Chosen) -> Iterator[str]:
    has_told = False
    for key in chosen:
        old, new = before.remembered[key], after.remembered.get(key)
        for episode in new.episodes if new else ():
            if episode in old.episodes or episode.ending not in ("repaired", "outage"):
                continue
            has_told, ends = True, old.ends.get(episode.link)
            yield f"{label_of(key, old)}: {what_happened(episode)} That is now closed."
            if episode.ending == "outage":
                yield "  It was put down to its switch, and does not count against this link."
            elif change := change_in_words(episode):
                present = ends.serial_number if ends and episode.changed == "cable" else old.guid
                yield f"  Changed: {change}. It is {present} now."
            elif ends and ends.serial_number and (survey := before.cabling.survey):
                yield (
                    f"  Changed: nothing that the survey saw {span(before.now - survey.time)} ago. "
                    f"It is the same adapter, and the same cable, {ends.serial_number}."
                )
            else:
                yield "  Changed: it is the same adapter. No survey knows its cable."
    if not has_told:
        yield "No fault was on record. Drops and errors count from now."


def _say_if_fit(health: Health) -> None:
    if out := [finding for finding in health.findings if finding.keeps_node_out]:
        say("The node is not yet fit for jobs:")
        say_findings(out)
    else:
        say("The node is fit for jobs. If the Slurm check drained it, its next run resumes it.")
