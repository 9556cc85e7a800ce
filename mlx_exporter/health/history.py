"""What is remembered of a host from one reading to the next, and across restarts and reboots.

One reading cannot tell a dead port from one with no cable, or new errors from last year's.
So for each device the history keeps which ports have been active, since when they are not,
and by how much each judged counter grew between readings. It also keeps when each finding began.

A `History` is a value: `after` returns the next one, and reads no clock or file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_field

from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.catalogue.checks import RECENT_SECONDS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.counters import SURVEYED, Values, thresholds_of, values_of
from mlx_exporter.host.snapshot import PORT_ACTIVE, Device, Snapshot
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.store.health import DeviceHistory, Growth, Watch

# A counter that never stops growing is kept as this many steps in its threshold's time, and as
# many again in the last `RECENT_SECONDS`.
_STEPS = 48
# If the checks did not run for longer, nothing says that a finding lasted through that time.
_LONGEST_GAP_SECONDS = 3600


def is_in_boot_grace(booted_at: float | None, now: float, thresholds: Thresholds) -> bool:
    return booted_at is not None and 0 <= now - booted_at < thresholds.boot_grace


@dataclass(frozen=True, slots=True)
class History:
    watch: Watch = field(default_factory=Watch)
    devices: Mapping[str, DeviceHistory] = field(default_factory=dict)

    @property
    def now(self) -> float:
        return self.watch.read_at

    def after(
        self, snapshot: Snapshot, cabling: Cabling, now: float, boot_id: str, thresholds: Thresholds
    ) -> "History":
        has_rebooted = self.watch.boot_id not in ("", boot_id)
        booted_at = now if has_rebooted else self.watch.booted_at
        watch = replace(self.watch, boot_id=boot_id, read_at=now, booted_at=booted_at)
        is_booting = is_in_boot_grace(booted_at, now, thresholds)
        step = _Step(min(self.now, now), now, is_booting, thresholds)
        devices = dict(step.of_absent(self.devices, snapshot))
        for device in snapshot.devices:
            old = self.devices.get(device.name)
            # After a reboot, a name can belong to another card.
            if not old or old.pci_address != device.facts.pci_address:
                old = DeviceHistory(device.facts.pci_address)
            devices[device.name] = step.of_present(old, device, cabling)
        return History(watch, devices)

    def dating(self, findings: Sequence[Finding], now: float) -> tuple["History", list[Finding]]:
        """Gives each finding its `since`: the earlier of its own, and the one remembered."""
        is_unbroken = now - self.watch.judged_at <= _LONGEST_GAP_SECONDS
        known = self.watch.findings_since if is_unbroken else {}
        dated, since = [], {}
        for finding in findings:
            key = " ".join(value for name, value in finding.labels().items() if name != "level")
            since[key] = min(known.get(key, now), finding.since or now, now)
            dated.append(replace_field(finding, since=since[key]))
        watch = replace(self.watch, judged_at=now, findings_since=since)
        return History(watch, self.devices), dated


@dataclass(frozen=True, slots=True)
class _Step:
    """From one reading to the next."""

    start: float
    now: float
    is_booting: bool
    thresholds: Thresholds

    def of_present(self, old: DeviceHistory, device: Device, cabling: Cabling) -> DeviceHistory:
        values = values_of(device, cabling.links.get(device.name, ()))
        surveyed_at = old.surveyed_at
        if cabling.survey and any(SURVEYED in own for own in values.values()):
            surveyed_at = min(cabling.survey.time, self.now)
        growth, filled = list(old.growth), set(old.filled)
        if values != old.values:
            # A value that could not be read is compared when it next can be.
            values = old.values | {at: old.values.get(at, {}) | new for at, new in values.items()}
            for place, counter, amount in _changes(old.values, values):
                filled.discard((place, counter))
                # A surveyed count grew between two surveys, which can be far apart.
                start = old.surveyed_at if counter == SURVEYED else self.start
                if amount > 0 and not self.is_booting:
                    growth.append(Growth(place, counter, start or self.start, self.now, amount))
                is_full = place.isdigit() and values[place][counter] == CEILINGS.get(counter)
                if is_full and self._ceiling_keeps_finding(growth, place, counter):
                    filled.add((place, counter))
        return DeviceHistory(
            old.pci_address,
            values,
            self._compacted(growth),
            tuple(sorted(filled)),
            dict(self._down_since(old, device)),
            surveyed_at=surveyed_at,
        )

    def of_absent(
        self, known: Mapping[str, DeviceHistory], snapshot: Snapshot
    ) -> Iterator[tuple[str, DeviceHistory]]:
        for name in snapshot.unresponsive:
            old = known.get(name, DeviceHistory())
            since = old.unresponsive_since or self.now
            yield name, replace(old, unresponsive_since=since, missing_since=None)
        # udev and bonding rename devices.
        renamed = {d.facts.pci_address for d in snapshot.devices if d.name not in known}
        for name in known.keys() - {*snapshot.names(), *snapshot.unselected}:
            since = known[name].missing_since or self.now
            is_recent = since > self.now - self.thresholds.remember_device_for
            if is_recent and known[name].pci_address not in renamed:
                yield name, replace(known[name], unresponsive_since=None, missing_since=since)

    def _down_since(self, old: DeviceHistory, device: Device) -> Iterator[tuple[int, float | None]]:
        for port in device.ports:
            if port.state is not None and port.state >= PORT_ACTIVE:
                yield port.number, None
            elif port.number in old.down_since:
                since = old.down_since[port.number] or (self.now if port.state else None)
                if not since or since > self.now - self.thresholds.remember_port_for:
                    yield port.number, since

    def _compacted(self, growth: list[Growth]) -> tuple[Growth, ...]:
        """Drops what has left its threshold's time, and joins steps that are close together."""
        kept: dict[tuple[str, str], list[Growth]] = {}
        for step in growth:
            window = self._window(step.counter)
            if step.end <= self.now - window:
                continue
            if step.end > self.now - RECENT_SECONDS:
                window = min(window, RECENT_SECONDS)
            own = kept.setdefault((step.place, step.counter), [])
            if own and step.end - own[-1].start < window / _STEPS:
                own[-1] = replace(own[-1], end=step.end, amount=own[-1].amount + step.amount)
            else:
                own.append(step)
        return tuple(step for own in kept.values() for step in own)

    def _ceiling_keeps_finding(self, growth: list[Growth], place: str, counter: str) -> bool:
        """A counter that is stuck at its ceiling shows no growth, however bad the link is.

        So a critical one keeps its finding. The milder ones reach their ceiling on any port that
        is up for long, so they keep it only if they were rising fast when they got there.
        """
        (threshold,), limit = thresholds_of(counter), self.thresholds.limit(counter)
        own = (g for g in growth if (g.place, g.counter) == (place, counter))
        was_fast = sum(g.since(self.now - limit.within) for g in own) > limit.above / 10
        return was_fast or threshold.severity == "critical"

    def _window(self, counter: str) -> float:
        """The longest time over which a check looks at this counter."""
        limits = (self.thresholds.limit(row.key) for row in thresholds_of(counter))
        return max([RECENT_SECONDS, *(limit.within for limit in limits)])


def _changes(old: Values, new: Values) -> Iterator[tuple[str, str, int]]:
    """A negative amount is a counter that was reset."""
    for place, values in old.items():
        for counter, value in values.items():
            if amount := new[place][counter] - value:
                yield place, counter, amount
