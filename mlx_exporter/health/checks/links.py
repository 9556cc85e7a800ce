"""Links that flap, corrupt data, lose packets or are paused, by how their counters have grown."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.checks.about import about
from mlx_exporter.health.checks.ports import how_to_reset
from mlx_exporter.health.history import History
from mlx_exporter.health.watched import CHECK_OF, CRITICAL, DROPS, limit_of, threshold_of, values_of
from mlx_exporter.host.snapshot import Device, Snapshot
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import DeviceHistory

DROPPED_SECONDS = 300
# Their totals since boot grow on any busy host.
_ONLY_AS_RATES = ("packet_loss", "pause_storm")


class Excess(NamedTuple):
    """A counter that is over its threshold."""

    check: str
    device: Device
    place: str
    counter: str
    amount: int
    # It reached its ceiling while watched, so it would show no growth however bad the link is.
    is_filled: bool = False


def check(snapshot: Snapshot, thresholds: Thresholds, history: History | None) -> Iterator[Finding]:
    for device in snapshot.devices:
        known = history.devices[device.name] if history else None
        recent = list(_recent(device, known, thresholds, history.now)) if history and known else []
        for name, own in _by_check(recent).items():
            message = " ".join(_told(excess, thresholds) for excess in own)
            yield _finding(own, "critical" if name in CRITICAL else "warning", message)
        judged = {excess.check for excess in recent}
        if history and known and "link_flapping" not in judged:
            yield from _dropped(device, known, history.now)
        old = _since_boot(device, known.values if known else values_of(device), thresholds)
        for own in _by_check([excess for excess in old if excess.check not in judged]).values():
            counts = ", ".join(f"{e.counter} is {e.amount:,} on {_where(e.place)}" for e in own)
            if history:
                yield _finding(own, "info", f"Since boot, {counts}. Too little of that is recent.")
            else:
                yield _finding(own, "warning", f"Since boot, {counts}. That may be old.")


def excesses(snapshot: Snapshot, thresholds: Thresholds, history: History) -> list[Excess]:
    return [
        excess
        for device in snapshot.devices
        for excess in _recent(device, history.devices[device.name], thresholds, history.now)
    ]


def _recent(
    device: Device, known: DeviceHistory, thresholds: Thresholds, now: float
) -> Iterator[Excess]:
    amounts: dict[tuple[str, str], float] = dict.fromkeys(known.filled, 0)
    for growth in known.growth:
        key, window = (growth.place, growth.counter), limit_of(growth.counter, thresholds).within
        amounts[key] = amounts.get(key, 0) + growth.since(now - window)
    for (place, counter), amount in amounts.items():
        name = CHECK_OF[threshold_of(counter)]
        is_filled = (place, counter) in known.filled
        if int(amount) > limit_of(counter, thresholds).above or is_filled:
            yield Excess(name, device, place, counter, int(amount), is_filled)


def _since_boot(
    device: Device, values: dict[str, dict[str, int]], thresholds: Thresholds
) -> Iterator[Excess]:
    """Without the counters at their ceiling, which have a finding of their own."""
    for place, counters in values.items():
        for counter, value in counters.items():
            if value and value != CEILINGS.get(counter):
                name = CHECK_OF[threshold_of(counter)]
                if name not in _ONLY_AS_RATES and value > limit_of(counter, thresholds).above:
                    yield Excess(name, device, place, counter, value)


def _dropped(device: Device, known: DeviceHistory, now: float) -> Iterator[Finding]:
    drops = [g for g in known.growth if g.counter == DROPS and g.end > now - DROPPED_SECONDS]
    if drops:
        message = (
            f"The link of {_where(drops[-1].place)} went down {span(now - drops[-1].end)} ago."
        )
        advice = "See why: `sudo dmesg -T | grep -E 'mlx[45]'`."
        yield about(device, "link_dropped", "warning", message, advice)


def _by_check(found: list[Excess]) -> dict[str, list[Excess]]:
    """A port and its netdev both count a drop, so only the larger count is told."""
    by_check: dict[str, list[Excess]] = defaultdict(list)
    for excess in sorted(found, key=lambda excess: -excess.amount):
        if excess.counter != DROPS or excess.check not in by_check:
            by_check[excess.check].append(excess)
    return by_check


def _told(excess: Excess, thresholds: Thresholds) -> str:
    where, within = _where(excess.place), span(limit_of(excess.counter, thresholds).within)
    if excess.is_filled:
        return f"{excess.counter} of {where} grew until it reached its ceiling."
    if excess.counter == DROPS:
        return f"The link of {where} went down {excess.amount:,} times in {within}."
    unit = "" if excess.counter in CHECK_OF else " seconds"
    return f"{excess.counter} of {where} grew by {excess.amount:,}{unit} in {within}."


def _finding(own: list[Excess], severity: Severity, message: str) -> Finding:
    name, device, place, *_ = own[0]
    advice = f"Check the cable and transceivers: `sudo mlxlink -d {device.name} -m -c`."
    if name == "pause_storm":
        advice = f"See who pauses whom: `ethtool -S {place} | grep pause`."
    elif name == "packet_loss":
        advice = f"Watch the counters: `rdma statistic show link {device.name}/{place}`."
    filled = {excess.place for excess in own if excess.is_filled}
    if port := next((port for port in device.ports if str(port.number) in filled), None):
        advice = f"{advice} Once the counters' cause is mended, {how_to_reset(device, port)}"
    return about(device, name, severity, message, advice)


def _where(place: str) -> str:
    return f"port {place}" if place.isdigit() else place
