"""What is remembered of each device from one reading to the next, and across restarts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.watched import CHECK_OF, CRITICAL, limit_of, values_of
from mlx_exporter.host.snapshot import PORT_ACTIVE, Device, Snapshot
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.store.health import DeviceHistory, Growth, Watch

# A counter that never stops growing is kept as this many steps in its threshold's time.
_STEPS = 48


@dataclass(frozen=True, slots=True)
class History:
    watch: Watch = field(default_factory=Watch)
    devices: Mapping[str, DeviceHistory] = field(default_factory=dict)

    @property
    def now(self) -> float:
        return self.watch.read_at

    def is_settling(self, thresholds: Thresholds) -> bool:
        booted_at = self.watch.booted_at
        return booted_at is not None and 0 <= self.now - booted_at < thresholds.boot_grace

    def after(
        self, snapshot: Snapshot, now: float, boot_id: str, thresholds: Thresholds
    ) -> "History":
        has_booted = self.watch.boot_id not in ("", boot_id)
        watch = Watch(boot_id, now, now if has_booted else self.watch.booted_at)
        step = _Step(min(self.now, now), now, History(watch).is_settling(thresholds), thresholds)
        devices = dict(step.of_absent(self.devices, snapshot))
        for device in snapshot.devices:
            old = self.devices.get(device.name)
            # Names can be dealt out anew at each boot.
            if not old or old.pci_address != device.facts.pci_address:
                old = DeviceHistory(device.facts.pci_address)
            devices[device.name] = step.of_present(old, device)
        return History(watch, devices)


@dataclass(frozen=True, slots=True)
class _Step:
    """From one reading to the next."""

    start: float
    now: float
    is_settling: bool
    thresholds: Thresholds

    def of_present(self, old: DeviceHistory, device: Device) -> DeviceHistory:
        values, growth, filled = values_of(device), list(old.growth), set(old.filled)
        if values != old.values:
            # A value that could not be read is compared when it next can be.
            values = old.values | {at: old.values.get(at, {}) | new for at, new in values.items()}
            for place, counter, amount in _changes(old.values, values):
                filled.discard((place, counter))
                if amount > 0 and not self.is_settling:
                    self._add(growth, Growth(place, counter, self.start, self.now, amount))
                is_full = place.isdigit() and values[place][counter] == CEILINGS.get(counter)
                if is_full and self._filled_for_cause(growth, place, counter):
                    filled.add((place, counter))
        kept = tuple(g for g in growth if g.end > self.now - self._window(g.counter))
        down_since = dict(self._down_since(old, device))
        return DeviceHistory(old.pci_address, values, kept, tuple(sorted(filled)), down_since)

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

    def _add(self, growth: list[Growth], new: Growth) -> None:
        own = (g for g in reversed(growth) if (g.place, g.counter) == (new.place, new.counter))
        last = next(own, None)
        if last and new.end - last.start < self._window(new.counter) / _STEPS:
            growth.remove(last)
            new = replace(new, start=last.start, amount=last.amount + new.amount)
        growth.append(new)

    def _filled_for_cause(self, growth: list[Growth], place: str, counter: str) -> bool:
        """The milder counters creep up to their ceiling on any port that is up for long."""
        limit = limit_of(counter, self.thresholds)
        own = (g for g in growth if (g.place, g.counter) == (place, counter))
        is_quick = sum(g.since(self.now - limit.within) for g in own) > limit.above / 10
        return is_quick or CHECK_OF[counter] in CRITICAL

    def _window(self, counter: str) -> float:
        return limit_of(counter, self.thresholds).within


def _changes(
    old: Mapping[str, Mapping[str, int]], new: Mapping[str, Mapping[str, int]]
) -> Iterator[tuple[str, str, int]]:
    """A counter that steps back was reset. What it then shows is of the boot, and no growth."""
    for place, values in old.items():
        for counter, value in values.items():
            if amount := new[place][counter] - value:
                yield place, counter, amount
