"""Compares the growth in a device's history with the thresholds."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.check_columns import Threshold
from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.counters import port_at, thresholds_of
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.store.health import DeviceHistory, Drop, Growth

# The exporter reads the counters at least this often.
WATCH_SECONDS = 60


class Excess(NamedTuple):
    """A counter that is over a threshold."""

    device: Device
    place: str
    counter: str
    threshold: Threshold
    amount: int
    since: float | None = None
    # It reached its ceiling while it was watched, and so can show no more growth.
    is_filled: bool = False

    @property
    def port(self) -> Port | None:
        return port_at(self.device, self.place)


def excesses_of(
    device: Device, past: DeviceHistory, thresholds: Thresholds, now: float
) -> Iterator[Excess]:
    steps: dict[tuple[str, str], list[Growth]] = {key: [] for key in past.filled}
    for step in past.growth:
        steps.setdefault((step.place, step.counter), []).append(step)
    for (place, counter), own in steps.items():
        is_filled = (place, counter) in past.filled
        for threshold in thresholds_of(counter):
            start = now - thresholds.limit(threshold.key).within
            allowed, amount, since = allowed_growth(threshold, device, thresholds), 0.0, None
            for step in own:
                amount += step.since(start)
                # Each drop can kill a job, so flapping dates from the first.
                if not since and int(amount) > (0 if counter == DROPS else allowed):
                    since = happened_at(step) if counter == DROPS else step.end
            if int(amount) > allowed or is_filled:
                yield Excess(device, place, counter, threshold, int(amount), since, is_filled)


def happened_at(drop: Growth | Drop) -> float:
    """The earliest time, if the exporter was watching, so that a drop precedes its errors."""
    return max(drop.start, drop.end - WATCH_SECONDS)


def allowed_growth(threshold: Threshold, device: Device, thresholds: Thresholds) -> float:
    limit = thresholds.limit(threshold.key)
    if threshold.unit != "per terabit":
        return limit.above
    rates = [port.rate.bytes_per_second for port in device.ports if port.rate]
    # A link that is down has no rate, and has a finding of its own.
    return limit.above * max(rates) * 8 * limit.within / 1e12 if rates else float("inf")
