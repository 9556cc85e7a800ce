"""Compares the growth in a device's history with the thresholds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_exporter.catalogue.check_columns import Threshold
from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.counters import check_of, port_at, thresholds_of
from mlx_exporter.health.pauses import is_sent_pause
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.store.health import DeviceHistory, Drop, Growth, Stall

# The exporter reads the counters at least this often.
WATCH_SECONDS = 60
# Paused time arrives a poll at a time, so over fewer polls than this a finding would come and go.
_FEWEST_POLLS = 3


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
    # For sent pauses, the latest evidence that the adapter was stalled.
    stall: Stall | None = None

    @property
    def port(self) -> Port | None:
        return port_at(self.device, self.place)

    @property
    def check(self) -> str:
        if is_sent_pause(self.counter):
            return "pause_storm" if self.stall else "congestion"
        return check_of(self.counter, self.threshold.key)


def excesses_of(
    device: Device, past: DeviceHistory, config: Config, now: float
) -> Iterator[Excess]:
    """At most one for each counter."""
    steps: dict[tuple[str, str], list[Growth]] = {key: [] for key in past.filled}
    for step in past.growth:
        steps.setdefault((step.place, step.counter), []).append(step)
    for (place, counter), own in steps.items():
        is_filled = (place, counter) in past.filled
        for threshold, counted, stall in _comparisons(counter, own):
            window = window_of(threshold, config)
            allowed, amount, since = allowed_growth(threshold, device, config.thresholds), 0.0, None
            allowed *= window / config.thresholds.limit(threshold.key).within
            for step in counted:
                amount += step.amount_since(now - window)
                # Each drop can kill a job, so flapping dates from the first.
                if not since and int(amount) > (0 if counter == DROPS else allowed):
                    since = happened_at(step) if counter == DROPS else step.end
            if int(amount) > allowed or is_filled:
                yield Excess(
                    device, place, counter, threshold, int(amount), since, is_filled, stall
                )
                break


def _comparisons(
    counter: str, steps: Sequence[Growth]
) -> Iterator[tuple[Threshold, Sequence[Growth], Stall | None]]:
    """Each threshold with the steps that count towards it, the most severe outcome first."""
    thresholds = thresholds_of(counter)
    if stalled := [step for step in steps if step.stall]:
        yield thresholds[0], stalled, stalled[-1].stall
    yield from ((threshold, steps, None) for threshold in thresholds)


def window_of(threshold: Threshold, config: Config) -> float:
    """Its `within`, or longer if ethtool is polled too seldom for that."""
    within = config.thresholds.limit(threshold.key).within
    if threshold.unit != "paused seconds":
        return within
    return max(within, _FEWEST_POLLS * config.collectors.ethtool_interval)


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
