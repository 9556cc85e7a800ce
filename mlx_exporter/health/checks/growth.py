"""Counters that grew by more than their thresholds allow, and links that have just dropped."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, CHECKS, DROPS, Threshold
from mlx_exporter.health.checks.ports import how_to_reset
from mlx_exporter.health.counters import PAUSE, PCIE, amount_in_words, thresholds_of, values_of
from mlx_exporter.health.observation import Observation, Problem, at
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import Growth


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
        return next((port for port in self.device.ports if str(port.number) == self.place), None)


def over_thresholds(check: str, seen: Observation) -> Iterator[Problem]:
    """The function of every check that has thresholds."""
    for device in seen.snapshot.devices:
        recent = _largest_drop_only(excesses(check, device, seen))
        yield from (_recent_problem(excess, seen) for excess in recent)
        for excess in () if recent else _largest_drop_only(list(_since_boot(check, device, seen))):
            count = (
                f"Since boot, {excess.counter} is {excess.amount:,} on {_in_words(excess.place)}."
            )
            where, details = at(device, excess.port), _details(excess)
            if seen.history:
                yield Problem("info", f"{count} Too little of that is recent.", where, details)
            else:
                yield Problem("warning", f"{count} That may be old.", where, details)


def link_dropped(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        drops = sorted(seen.recent_drops(device.name), key=lambda drop: drop.end)
        if drops and not excesses("link_flapping", device, seen):
            last = drops[-1]
            message = (
                f"The link of {_in_words(last.place)} went down {span(seen.now - last.end)} ago."
            )
            port = next((port for port in device.ports if str(port.number) == last.place), None)
            yield Problem("warning", message, at(device, port), since=drops[0].end)


def excesses(check: str, device: Device, seen: Observation) -> list[Excess]:
    past, found = seen.past_of(device.name), []
    steps: dict[tuple[str, str], list[Growth]] = {key: [] for key in past.filled}
    for step in past.growth:
        steps.setdefault((step.place, step.counter), []).append(step)
    for (place, counter), own in steps.items():
        for threshold in thresholds_of(counter):
            if CHECK_OF_THRESHOLD[threshold.key] != check:
                continue
            start = seen.now - seen.config.thresholds.limit(threshold.key).within
            allowed, amount, since = _allowed(threshold, device, seen), 0.0, None
            for step in own:
                amount += step.since(start)
                # Each drop can kill a job, so flapping dates from the first.
                if not since and int(amount) > (0 if counter == DROPS else allowed):
                    since = step.end
            is_filled = (place, counter) in past.filled
            if int(amount) > allowed or is_filled:
                found.append(
                    Excess(device, place, counter, threshold, int(amount), since, is_filled)
                )
    return found


def _allowed(threshold: Threshold, device: Device, seen: Observation) -> float:
    limit = seen.config.thresholds.limit(threshold.key)
    if threshold.unit != "per terabit":
        return limit.above
    rates = [port.rate.bytes_per_second for port in device.ports if port.rate]
    # A link that is down has no rate, and has a finding of its own.
    return limit.above * max(rates) * 8 * limit.within / 1e12 if rates else float("inf")


def _since_boot(check: str, device: Device, seen: Observation) -> Iterator[Excess]:
    """Leaves out the counters at their ceiling, which have a finding of their own."""
    judged = [threshold for threshold in CHECKS[check].thresholds if threshold.judges_total]
    if not judged:
        return
    values = seen.past_of(device.name).values if seen.history else values_of(device, ())
    for place, counters in values.items():
        for threshold in judged:
            value = counters.get(threshold.key, 0)
            is_over = value and value > seen.config.thresholds.limit(threshold.key).above
            if is_over and value != CEILINGS.get(threshold.key):
                yield Excess(device, place, threshold.key, threshold, value)


def _largest_drop_only(found: list[Excess]) -> list[Excess]:
    """A port and its netdev both count the same drops."""
    if found and found[0].counter == DROPS:
        return [max(found, key=lambda excess: excess.amount)]
    return found


def _recent_problem(excess: Excess, seen: Observation) -> Problem:
    device, port, threshold, advice = excess.device, excess.port, excess.threshold, None
    place = _in_words(excess.place)
    within = span(seen.config.thresholds.limit(threshold.key).within)
    if excess.is_filled and port:
        message = f"{excess.counter} of {place} grew until it reached its ceiling."
        usual = CHECKS[CHECK_OF_THRESHOLD[threshold.key]].advice
        usual = usual.format(device=device.name, place=excess.place)
        advice = f"{usual} Once the counters' cause is mended, {how_to_reset(device, port)}"
    elif excess.counter == DROPS:
        message = f"The link of {place} went down {excess.amount:,} times in {within}."
    else:
        amount = amount_in_words(excess.amount, threshold)
        message = f"{excess.counter} of {place} grew by {amount} in {within}."
        if threshold.unit == "per terabit":
            allowed = _allowed(threshold, device, seen)
            message += (
                f" FEC did not repair these errors, and the link's rate allows {allowed:,.0f}."
            )
    details = _details(excess)
    return Problem(threshold.severity, message, at(device, port), details, excess.since, advice)


def _details(excess: Excess) -> dict[str, str]:
    details = {"counter": excess.counter}
    if excess.place == PCIE:
        details["kind"] = excess.counter.removeprefix("aer_dev_")
    elif not excess.place.isdigit():
        details["netdev"] = excess.place
    if pause := PAUSE.fullmatch(excess.counter):
        details |= {"direction": pause["direction"], "priority": pause[2] or pause[3] or "global"}
    return details


def _in_words(place: str) -> str:
    return "its PCIe link" if place == PCIE else f"port {place}" if place.isdigit() else place
