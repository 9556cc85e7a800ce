"""The page's row for each port, and for each adapter that has gone or does not answer."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.finding import SEVERITIES, Finding
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.health.counters import amount_in_words, thresholds_of
from mlx_exporter.health.excess import happened_at
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation, Where, link_of, where_of
from mlx_exporter.host.snapshot import PORT_ACTIVE, PORT_ARMED, PORT_DOWN, PORT_INIT, Device, Port
from mlx_exporter.host.values import gigabits
from mlx_exporter.runtime.wording import plural, span
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Growth
from mlx_exporter.web.page.episodes import Episodes, episodes_of, lists_drops
from mlx_exporter.web.page.words import drop_times, when

_PORT_STATES = {
    PORT_DOWN: "down",
    PORT_INIT: "no subnet manager",
    PORT_ARMED: "armed",
    PORT_ACTIVE: "active",
}
_STATE_CHECKS = ("port_down", "no_subnet_manager")
_LOST = {"unresponsive_device": "unresponsive", "adapter_vanished": "gone"}


class LinkRow(NamedTuple):
    name: str
    state: str
    # The CSS class that colours the state.
    tone: str
    # Its other findings above `info` by check, and its maintenance window.
    flags: dict[str, Severity]
    facts: str
    # Its switch port and cable; a bond has several.
    cabling: list[str]
    history: list[str]
    episodes: Episodes
    # When it was down: the start and end of each mark, in percent of a timeline that ends now.
    marks: Sequence[tuple[float, float]] = ()

    @property
    def anchor(self) -> str:
        return "link-" + "".join(c if c.isalnum() else "-" for c in self.name)


def link_rows(health: Health) -> list[LinkRow]:
    """The rows with the worst findings come first, and then those with a recent fault."""
    seen, rows, lost = health.seen, [], set()
    by_place: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in health.findings:
        by_place[finding.place].append(finding)
    for key, past in seen.remembered.items():
        where = where_of(key, past)
        findings = by_place[where.place]
        loss = next((finding for finding in findings if finding.check in _LOST), None)
        if loss and (past.missing_since or past.unresponsive_since):
            rows.append(_lost_row(where, past, loss, findings, seen))
            lost.add(key)
    for device, port in seen.snapshot.ports():
        if device.name not in lost:
            rows.append(_port_row(device, port, by_place[device.name], seen))
    return sorted(rows, key=_rank, reverse=True)


def _rank(link: LinkRow) -> tuple[int, bool]:
    tones = link.tone, *link.flags.values()
    worst = max((rank for rank, severity in enumerate(SEVERITIES) if severity in tones), default=0)
    return worst, bool(link.episodes.shown)


def _lost_row(
    where: Where, past: DeviceHistory, loss: Finding, findings: list[Finding], seen: Observation
) -> LinkRow:
    """The survey goes by names, and leaves out what has gone. The history has the last cables."""
    since = past.missing_since or past.unresponsive_since or seen.now
    remembered = [str(ends) for ends in past.ends.values() if str(ends)]
    facts = past.pci_address if where.device else f"It was {past.name}, which is another card now."
    return LinkRow(
        loss.place or past.name,
        _LOST[loss.check],
        loss.severity,
        _flags(findings, in_window=bool(seen.window_over(past))),
        facts or "",
        (_cabling(seen, where.device) if where.device else []) or remembered,
        [f"Since {when(since, seen.now)}."],
        episodes_of(past, past.links(), seen.now, is_sound=False),
    )


def _port_row(device: Device, port: Port, of_device: list[Finding], seen: Observation) -> LinkRow:
    past, now = seen.past_of(device.name), seen.now
    links = _links_of(device, port, seen)
    findings = [finding for finding in of_device if link_of(finding, past) in (ADAPTER, *links)]
    growth = _growth_of(past, links)
    down_since = past.down_since.get(port.number)
    history = [f"Not active since {when(down_since, now)}."] if down_since else []
    is_sound = port.state == PORT_ACTIVE and not any(own.keeps_node_out for own in findings)
    return LinkRow(
        f"{device.name}/{port.number}",
        _PORT_STATES.get(port.state or 0, "unknown"),
        _tone(port, findings),
        _flags(findings, in_window=any(seen.window_over(past, link) for link in links)),
        _facts(device, port),
        _cabling(seen, device.name, port.number),
        [*history, *_growth_in_words(growth, past, seen), *_totals(port)],
        episodes_of(past, links, now, is_sound=is_sound),
        _marks(growth, down_since, seen.config.thresholds.limit(DROPS).within, now),
    )


def _links_of(device: Device, port: Port, seen: Observation) -> set[str]:
    """The first port also gets what belongs to no port: a bond's members, and the adapter's own."""
    if port is not device.ports[0]:
        return {str(port.number)}
    others = {str(other.number) for other in device.ports[1:]}
    return {str(port.number), *seen.past_of(device.name).links()} - others


def _cabling(seen: Observation, device: str, number: int | None = None) -> list[str]:
    cabling, lines = seen.cabling, []
    for link in cabling.links.get(device, ()):
        neighbor, diagnosis = link.neighbor, link.signal and link.signal.diagnosis
        is_old = neighbor and cabling.survey and neighbor.seen_at < cabling.survey.time
        parts = (
            str(link) and ": ".join(filter(None, (link.member, str(link)))),
            neighbor and is_old and f"last seen there at {when(neighbor.seen_at, seen.now)}",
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


def _flags(findings: list[Finding], *, in_window: bool) -> dict[str, Severity]:
    flags: dict[str, Severity] = {}
    for finding in findings:
        if finding.severity != "info" and finding.check not in (*_STATE_CHECKS, *_LOST):
            flags.setdefault(finding.check, finding.severity)
    return {**flags, "maintenance": "info"} if in_window else flags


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


def _growth_of(past: DeviceHistory, links: Collection[str]) -> dict[tuple[str, str], list[Growth]]:
    """By link and counter, drops first. Of a port and its netdev, the larger count is taken."""
    steps = defaultdict(list)
    for step in past.growth:
        if past.link_at(step.place) in links:
            steps[step.place, step.counter].append(step)
    ranked = sorted(steps, key=lambda key: (sum(g.amount for g in steps[key]), key[0].isdigit()))
    largest = {(past.link_at(place), counter): steps[place, counter] for place, counter in ranked}
    return dict(sorted(largest.items(), key=lambda own: (own[0][1] != DROPS, own[0])))


def _growth_in_words(
    growth: dict[tuple[str, str], list[Growth]], past: DeviceHistory, seen: Observation
) -> Iterator[str]:
    """Uses each threshold's own window, so that the numbers match those in the findings."""
    for (link, counter), own in growth.items():
        threshold = thresholds_of(counter)[0]
        within = seen.config.thresholds.limit(threshold.key).within
        if not (amount := int(sum(step.amount_since(seen.now - within) for step in own))):
            continue
        place = own[0].place
        where = f"{f' on {place}' if place and not place.isdigit() else ''} in {span(within)}"
        if counter != DROPS:
            last = when(own[-1].end, seen.now)
            grown = amount_in_words(amount, threshold)
            yield f"{counter} grew by {grown}{where}, last seen at {last}."
        elif not lists_drops(past, link):
            times = drop_times(own, seen.now)
            yield f"Went down {plural(amount, 'time')}{where}, {times}."


def _totals(port: Port) -> Iterator[str]:
    failed = sum(port.hw_counters.get(name, 0) for name in ("req_cqe_error", "resp_cqe_error"))
    drops = port.counters.get(DROPS) or port.hw_counters.get(DROPS, 0)
    totals = [plural(n, noun) for n, noun in ((drops, "drop"), (failed, "failed completion")) if n]
    if totals:
        yield f"The adapter's counters hold {' and '.join(totals)}."


def _marks(
    growth: dict[tuple[str, str], list[Growth]], down_since: float | None, within: float, now: float
) -> list[tuple[float, float]]:
    def percent(at: float) -> float:
        return round(100 * max(1 - (now - at) / within, 0), 1)

    drops = (step for own in growth.values() for step in own if step.counter == DROPS)
    marks = [(at, at) for at in dict.fromkeys(percent(happened_at(drop)) for drop in drops)]
    return [*marks, (percent(down_since), 100)] if down_since else marks
