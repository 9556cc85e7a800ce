"""Counters that grew by more than their thresholds allow, and links that have just dropped."""

from collections.abc import Iterator

from mlx_exporter.catalogue.checks import CHECKS, DROPS
from mlx_exporter.health.checks.ports import how_to_reset
from mlx_exporter.health.counters import PAUSE, PCIE, amount_in_words, port_at, values_of
from mlx_exporter.health.excess import Excess, allowed_growth
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, at
from mlx_exporter.host.snapshot import Device
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span


def over_thresholds(check: str, seen: Observation) -> Iterator[Problem]:
    """The function of every check that has thresholds."""
    for device in seen.snapshot.devices:
        recent = _largest_drop_only(seen.excesses(check, device))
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
        if drops and not seen.excesses("link_flapping", device):
            last = drops[-1]
            message = (
                f"The link of {_in_words(last.place)} went down {span(seen.now - last.end)} ago."
            )
            port = port_at(device, last.place)
            yield Problem("warning", message, at(device, port), since=drops[0].end)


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
        advice = f"{USUAL_ADVICE} Once the counters' cause is mended, {how_to_reset(device, port)}"
    elif excess.counter == DROPS:
        message = f"The link of {place} went down {excess.amount:,} times in {within}."
    else:
        amount = amount_in_words(excess.amount, threshold)
        message = f"{excess.counter} of {place} grew by {amount} in {within}."
        if threshold.unit == "per terabit":
            allowed = allowed_growth(threshold, device, seen.config.thresholds)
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
