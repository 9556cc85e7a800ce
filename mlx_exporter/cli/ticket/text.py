"""The ticket's text. It is for pasting, so it has no colour, and no line is wrapped."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from mlx_exporter.cables.cabling import Light
from mlx_exporter.catalogue.checks import DROPS, HELD_CHECKS
from mlx_exporter.health.report import (
    AdapterReport,
    CableReport,
    DropReport,
    EpisodeReport,
    FindingReport,
    HostReport,
    LightReport,
    LinkReport,
    PortReport,
    SignalReport,
    SwitchPortReport,
    WindowReport,
)
from mlx_exporter.health.story import place_in_words
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import plural, printable

_UNKNOWN = "not known"
_UNSURVEYED = f"{_UNKNOWN}; `sudo mlx-exporter survey` finds out"
_RESEAT = "Clean and reseat both ends of the cable. If that does not help, replace it."
_RESEAT_ADAPTER = "Power the host off, and reseat the adapter. If that does not help, replace it."
# A finding's own advice is for whoever is logged in. These are for whoever is at the rack.
_STEPS = {
    "link_flapping": f"First make sure that no switch restart caused the drops. {_RESEAT}",
    "link_damaged": _RESEAT,
    "port_down": f"See that the switch is on, and its port enabled. {_RESEAT}",
    "adapter_vanished": _RESEAT_ADAPTER,
    "unresponsive_device": _RESEAT_ADAPTER,
}
_STATES = {
    "unresponsive": "It does not answer.",
    "no_device": "It has no RDMA device on this host.",
}


def ticket_text(report: HostReport, why_no_history: str) -> str:
    return "".join(f"{printable(line)}\n" for line in _ticket(report, why_no_history))


def _ticket(report: HostReport, why_no_history: str) -> Iterator[str]:
    yield f"RDMA ticket for {report.host}, {_utc(report.time)}"
    if not report.has_history:
        yield ""
        yield "The history is missing, so this is one reading, with no drops and no lost adapters."
        yield f"The reason: {why_no_history}"
    yield from _section("What to do", _steps(report))
    yield from _section(f"Host {report.host}", _host(report))
    for adapter in report.adapters:
        yield from _section(f"Adapter {adapter.label}", _adapter(adapter, report))


def _steps(report: HostReport) -> Iterator[str]:
    """Findings that call for the same step at the same place share it."""
    found = [(own, adapter) for adapter in report.adapters for own in adapter.findings]
    faults: list[tuple[FindingReport, AdapterReport | None]] = [
        (own, adapter)
        for own, adapter in (*found, *((own, None) for own in report.findings))
        if own.severity != "info"
    ]
    steps: dict[tuple[str, tuple[str, ...]], list[FindingReport]] = {}
    for finding, adapter in sorted(faults, key=lambda fault: fault[0].severity != "critical"):
        where = tuple(_where(report.host, adapter, finding))
        steps.setdefault((_step(finding, adapter), where), []).append(finding)
    if not steps:
        yield "Nothing: no fault was found in what this ticket covers."
        if report.verdict != "ok":
            yield "Another part of this host has one. Run `ticket` with no device for it."
    for number, ((step, where), findings) in enumerate(steps.items(), 1):
        yield f"{number}. {step}"
        yield from _indented(where, 3)
        yield from _indented((_fact("Why", own.message) for own in findings), 3)
        untils = dict.fromkeys(own.until for own in findings if own.until)
        yield from _indented((_fact("Afterwards", until) for until in untils), 3)


def _step(finding: FindingReport, adapter: AdapterReport | None) -> str:
    if finding.in_maintenance and finding.severity != "critical":
        return "Wait for the maintenance window to end, and see whether this remains."
    if adapter and finding.check in HELD_CHECKS:
        own = [e for e in adapter.episodes if e.link == finding.link and e.check in HELD_CHECKS]
        ended = [episode for episode in own if episode.ended_at is not None]
        if any(episode.ended_at is None and episode.occurrence > 1 for episode in own):
            return "Replace the cable."
        if ended and ended[-1].replaced == "cable":
            return "Move the cable to another switch port. If the fault stays, replace the adapter."
    return _STEPS.get(finding.check, finding.advice)


def _where(host: str, adapter: AdapterReport | None, finding: FindingReport) -> Iterator[str]:
    if not adapter:
        yield _fact("Where", host)
        return
    slot, address = f"slot {adapter.slot or _UNKNOWN}", adapter.pci_address
    place = finding.link and place_in_words(finding.link)
    yield _fact("Where", _joined(host, slot, address and f"PCI {address}", adapter.device, place))
    for link in adapter.links:
        if adapter.state == "lost" or (link.link == finding.link and finding.owner == "fabric"):
            yield _fact("Other end", _far_end(link.far_end) or _UNSURVEYED)
            yield _fact("Cable", _cable(link.cable) or _UNSURVEYED)


def _host(report: HostReport) -> Iterator[str]:
    versions = report.versions
    yield _fact("Verdict", report.verdict)
    yield _fact("Kernel", versions.kernel)
    yield _fact("Driver stack", versions.driver_stack)
    yield _fact("Exporter", f"mlx-exporter {versions.exporter}")
    surveyed = "never" if report.surveyed_at is None else _utc(report.surveyed_at)
    yield _fact("Last survey", ". ".join(filter(None, (surveyed, report.survey_problem))))
    yield from map(_window, report.windows)
    yield from map(_finding, report.findings)


def _adapter(adapter: AdapterReport, report: HostReport) -> Iterator[str]:
    if adapter.lost_at is not None:
        yield _fact("State", f"Gone since {_utc(adapter.lost_at)}. The rest is from its record.")
    elif adapter.state in _STATES:
        yield _fact("State", _STATES[adapter.state])
    if adapter.last_name and not adapter.device:
        yield _fact("Name", f"It was {adapter.last_name}, which is another card's name now.")
    yield _fact("Slot", adapter.slot or f"{_UNKNOWN}; `sudo dmidecode -t slot` may list it")
    yield _fact("PCI address", adapter.pci_address)
    yield _fact("Model", adapter.model)
    yield _fact("Board id", adapter.board_id)
    yield _fact("GUID", adapter.guid)
    yield _fact("Firmware", adapter.firmware)
    if adapter.driver:
        yield _fact("Driver", adapter.driver)
    if adapter.pcie and adapter.pcie.link:
        best = adapter.pcie.best_link and f"capable of {adapter.pcie.best_link}"
        yield _fact("PCIe link", _joined(adapter.pcie.link, best))
    if repair := adapter.last_repair:
        yield _fact("Last repair", _joined(_utc(repair.time), repair.note and f'"{repair.note}"'))
    yield from map(_window, adapter.windows)
    yield from map(_finding, adapter.findings)
    ports = {str(port.number): port for port in adapter.ports}
    for link in adapter.links:
        title = f"Port {link.link}" if link.link.isdigit() else f"Netdev {link.link}"
        yield from _section(title, _link(link, ports.get(link.link), adapter, report))
    for episode in reversed(adapter.episodes):
        title = f"Fault of {_utc(episode.started_at)}: {episode.check}"
        yield from _section(title, _episode(episode, adapter))


def _link(
    link: LinkReport, port: PortReport | None, adapter: AdapterReport, report: HostReport
) -> Iterator[str]:
    if port:
        rate = f"{port.rate_gbps:g} Gb/s" if port.rate_gbps else None
        state = port.state or _UNKNOWN, port.physical_state, rate, port.link_layer, port.netdev
        yield _fact("State", _joined(*state))
        if counters := {name: port.counters[name] for name in CEILINGS if name in port.counters}:
            above_zero = (f"{name} {value}" for name, value in counters.items() if value)
            yield _fact("Error counters", _joined(*above_zero) or "all 0")
    # No survey can read an adapter that is gone.
    unknown = _UNKNOWN if adapter.state == "lost" else _UNSURVEYED
    yield _fact("Other end", _as_of(_far_end(link.far_end), link.far_end_seen_at) or unknown)
    yield _fact("Cable", _as_of(_cable(link.cable), link.cable_seen_at) or unknown)
    if link.signal and report.surveyed_at is not None:
        yield from _signal(link.signal, report.surveyed_at)
    else:
        yield _fact("Light", unknown)
        yield _fact("Firmware says", unknown)
    yield from (_fact("Recent drop", _drop(drop)) for drop in link.recent_drops)


def _signal(signal: SignalReport, surveyed_at: float) -> Iterator[str]:
    state = "up" if signal.is_up else "down"
    yield _fact("Measured", f"{_utc(surveyed_at)}, with the link {state}")
    for label, light in ("Light received", signal.received), ("Light sent", signal.sent):
        yield _fact(label, _light(light) if light else "the module reports none")
    ratios = ("before", signal.raw_ber), ("after", signal.effective_ber)
    if known := [f"{ratio:g} {when} FEC" for when, ratio in ratios if ratio is not None]:
        yield _fact("Bit error ratio", _joined(*known))
    yield _fact("Firmware says", signal.firmware_opinion or "it gave no recommendation")


def _light(light: LightReport) -> str:
    low, high = light.low_dbm, light.high_dbm
    outside = Light(light.lanes_dbm, low, high).outside_limits()
    lanes = (
        f"lane {lane} {_UNKNOWN if dbm is None else f'{dbm:g} dBm'}"
        + (" (OUTSIDE THE LIMITS)" if lane in outside else "")
        for lane, dbm in enumerate(light.lanes_dbm)
    )
    limits = _UNKNOWN if low is None or high is None else f"{low:g} to {high:g} dBm"
    return f"{_joined(*lanes)}; limits {limits}"


def _episode(episode: EpisodeReport, adapter: AdapterReport) -> Iterator[str]:
    yield f"{episode.summary} {episode.outcome}"
    if episode.ended_at is not None:
        yield _fact("Ended", _utc(episode.ended_at))
    if episode.guid and episode.guid != adapter.guid:
        yield _fact("Adapter then", f"another one, GUID {episode.guid}")
    if episode.link:
        yield _fact("Other end then", _far_end(episode.far_end))
        yield _fact("Cable then", _cable(episode.cable))
    unlisted = episode.growth - sum(drop.count for drop in episode.drops)
    if episode.counter == DROPS and unlisted > 0:
        yield _fact("Drop", f"{plural(unlisted, 'earlier one')}, with no time on record")
    yield from (_fact("Drop", _drop(drop)) for drop in episode.drops)


def _drop(drop: DropReport) -> str:
    times = "" if drop.count == 1 else f"{drop.count:,} times "
    return f"{times}between {_utc(drop.after)} and {_utc(math.ceil(drop.before))}"


def _finding(finding: FindingReport) -> str:
    return _fact("Finding", f"{finding.severity}, {finding.check}: {finding.message}")


def _window(window: WindowReport) -> str:
    span = f"from {_utc(window.starts_at)} until {_utc(window.ends_at)}"
    return _fact("Maintenance", _joined(window.link and place_in_words(window.link), span))


def _cable(cable: CableReport | None) -> str | None:
    if not cable:
        return None
    return _joined(
        f"serial number {cable.serial_number}",
        f"part number {cable.part_number or _UNKNOWN}",
        cable.vendor and f"vendor {cable.vendor}",
    )


def _far_end(end: SwitchPortReport | None) -> str | None:
    if not end:
        return None
    switch_id = end.switch_id and end.switch_id != end.switch and f"switch id {end.switch_id}"
    return _joined(f"{end.switch} port {end.port or _UNKNOWN}", switch_id or None)


def _as_of(text: str | None, seen_at: float | None) -> str | None:
    when = "from an earlier survey" if seen_at is None else f"seen {_utc(seen_at)}"
    return text and f"{text} ({when})"


def _utc(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _fact(label: str, value: str | None) -> str:
    return f"{label + ':':<17}{value or _UNKNOWN}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return ["", title, *_indented(lines, 2)]


def _indented(lines: Iterable[str], columns: int) -> Iterator[str]:
    return (line and " " * columns + line for line in lines)
