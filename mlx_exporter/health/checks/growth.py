"""Counters that grew by more than their thresholds allow, and links that have just dropped."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from mlx_exporter.catalogue.advice import first_step
from mlx_exporter.catalogue.checks import CHECKS, DROPS, HOLD_SECONDS, THRESHOLDS
from mlx_exporter.catalogue.status import STATUS_OF_COUNTER
from mlx_exporter.health.checks.ports import how_to_reset
from mlx_exporter.health.counters import CAUSE_FILES, amount_in_words, port_at, values_of
from mlx_exporter.health.episodes import state_of
from mlx_exporter.health.excess import Excess, allowed_growth, happened_at, window_of
from mlx_exporter.health.failures import recent_failures
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, at
from mlx_exporter.health.pauses import LITTLE, pause_of
from mlx_exporter.health.story import (
    amount_of,
    earlier_in_words,
    place_in_words,
    repeat_in_words,
    what_happened,
)
from mlx_exporter.host.snapshot import Device
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Episode, Stall

_STALLS: dict[Stall, str] = {
    "storm_events": "it counted pause storm events",
    "pcie": "its PCIe link was stalled",
    "receives_little": f"it received under {LITTLE:.0%} of its rate",
}


def over_thresholds(check: str, seen: Observation) -> Iterator[Problem]:
    """The function of every check that has thresholds."""
    for device in seen.snapshot.devices:
        past = seen.past_of(device.name)
        recent = _one_for_each_link(seen.excesses(check, device), past)
        yield from (_recent_problem(check, excess, seen) for excess in recent)
        totals = [] if recent else list(_since_boot(check, device, seen))
        for excess in _one_for_each_link(totals, past):
            place = place_in_words(excess.place)
            count = f"Since boot, {excess.counter} is {excess.amount:,} on {place}."
            where, details = at(device, excess.port), _details(excess.place, excess.counter)
            link = past.link_at(excess.place)
            if not seen.history:
                yield Problem("warning", f"{count} That may be old.", where, details)
            elif link not in past.excused_until and not past.open_episode(check, link):
                yield Problem("info", f"{count} Too little of that is recent.", where, details)
    yield from _unrepaired(check, seen)


def paused(seen: Observation) -> Iterator[Problem]:
    """The source of a storm can be paused too, and is no victim."""
    if not any(seen.excesses("pause_storm", device) for device in seen.snapshot.devices):
        yield from over_thresholds("paused", seen)


def link_dropped(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        past, by_link = seen.past_of(device.name), defaultdict(list)
        for drop in sorted(seen.recent_drops(device.name), key=lambda drop: drop.end):
            by_link[past.link_at(drop.place)].append(drop)
        flapping = {past.link_at(own.place) for own in seen.excesses("link_flapping", device)}
        for link in sorted(by_link.keys() - flapping):
            first, last = by_link[link][0], by_link[link][-1]
            ago = span(seen.now - happened_at(last))
            yield Problem(
                "warning",
                f"The link of {place_in_words(link)} went down {ago} ago.",
                at(device, port_at(device, link)),
                {} if link.isdigit() else {"netdev": link},
                since=happened_at(first),
                brief=f"down {ago} ago",
                last=last.end,
            )


def _unrepaired(check: str, seen: Observation) -> Iterator[Problem]:
    """Episodes that no counter shows: it has gone quiet, or its adapter is out of sight."""
    for where, past, episode in seen.open_episodes(check):
        state = state_of(episode)
        is_read = any(device.name == where.device for device in seen.snapshot.devices)
        if state in ("quiet", "held") or (state == "present" and not is_read):
            problem = Problem(
                "warning" if state == "quiet" else "critical",
                what_happened(episode),
                where,
                _details(episode.place or episode.link, episode.counter or DROPS),
                brief=amount_of(episode) + (", unrepaired" if state == "quiet" else ""),
            )
            problem = _with_episode(problem, episode, past, seen)
            quiet = f"It has been quiet for {span(seen.now - episode.last)}, with no repair."
            yield replace(problem, message=f"{problem.message} {quiet}")


def _with_episode(
    problem: Problem, episode: Episode, past: DeviceHistory, seen: Observation
) -> Problem:
    again = repeat_in_words(episode)
    left = span(HOLD_SECONDS - (seen.now - episode.last))
    until = "a repair" if again else f"a repair, or for {left} more with no drop"
    return replace(
        problem.of_episode(episode),
        message=" ".join(filter(None, (problem.message, earlier_in_words(episode, past)))),
        since=episode.start,
        last=episode.last,
        brief=", ".join(filter(None, (problem.brief, again))),
        until=f"It keeps the node out until {until}. After the repair: "
        f"`{seen.repaired_command(problem.where)}`.",
    )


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


def _one_for_each_link(found: list[Excess], past: DeviceHistory) -> list[Excess]:
    """A port and its netdev both count the same drops. The larger count stands for both."""
    by_amount = sorted(found, key=lambda excess: (excess.amount, excess.place.isdigit()))
    largest = {(past.link_at(own.place), own.counter): own for own in by_amount}.values()
    return [own for own in found if own.counter != DROPS or own in largest]


def _recent_problem(check: str, excess: Excess, seen: Observation) -> Problem:
    device, port, threshold, advice = excess.device, excess.port, excess.threshold, None
    past, place = seen.past_of(device.name), place_in_words(excess.place)
    within = span(window_of(threshold, seen.config))
    if excess.is_filled and port:
        message = f"{excess.counter} of {place} grew until it reached its ceiling."
        brief = f"{excess.counter} at its ceiling"
        advice = f"{USUAL_ADVICE} Once the counters' cause is mended, {how_to_reset(device, port)}"
    elif excess.counter == DROPS:
        message = f"The link of {place} went down {excess.amount:,} times in {within}."
        brief = f"down {excess.amount:,} times in {within}"
        port = port_at(device, past.link_at(excess.place))
    elif pause_of(excess.counter):
        message = _pauses_in_words(excess, within)
        brief = f"{excess.counter} +{amount_in_words(excess.amount, threshold)} in {within}"
    else:
        amount = amount_in_words(excess.amount, threshold)
        message = f"{excess.counter} of {place} grew by {amount} in {within}."
        brief = f"{excess.counter} +{amount} in {within}"
        for status in _statuses_of(excess, seen) if check == "failed_completions" else ():
            message += f" It counted {status}. {first_step(status)}"
        if threshold.unit == "per terabit":
            allowed = allowed_growth(threshold, device, seen.config.thresholds)
            message += (
                f" FEC did not repair these errors, and the link's rate allows {allowed:,.0f}."
            )
    problem = Problem(
        "warning" if check in ("paused", "congestion") else threshold.severity,
        message,
        at(device, port),
        _details(excess.place, excess.counter),
        excess.since,
        advice,
        brief=brief,
        until=None if excess.is_filled else f"It ends at most {within} after the growth stops.",
        # Growth during a boot or a window is not counted, so this is from before.
        is_established=True,
    )
    episode = past.open_episode(check, past.link_at(excess.place))
    return _with_episode(problem, episode, past, seen) if episode else problem


def _statuses_of(excess: Excess, seen: Observation) -> list[str]:
    """A total leaves out the causes that have a finding of their own."""
    causes = {own for own in CAUSE_FILES.get(excess.counter, ()) if f"hw_{own}" not in THRESHOLDS}
    since = seen.now - window_of(excess.threshold, seen.config)
    statuses = (
        STATUS_OF_COUNTER[own.counter]
        for own in recent_failures(seen.failures, since)
        if (own.device, own.port) == (excess.device.name, excess.place)
        and (own.counter in causes or f"hw_{own.counter}" == excess.counter)
    )
    return sorted(set(statuses))


def _pauses_in_words(excess: Excess, within: str) -> str:
    how_long = f"for {excess.amount:,} seconds in {within} ({excess.counter})"
    if excess.check == "paused":
        return (
            f"The network paused {excess.place} {how_long}. The cause is elsewhere, so do not "
            "drain this host for it."
        )
    sent = f"{excess.place} paused the network {how_long}"
    if excess.stall:
        return f"{sent}, while {_STALLS[excess.stall]}. The adapter is stalled."
    return f"{sent}. That alone shows no stall: the target of many senders pauses too."


def _details(place: str, counter: str) -> dict[str, str]:
    details = {"counter": counter}
    if place == ADAPTER:
        details["kind"] = counter.removeprefix("aer_dev_")
    elif not place.isdigit():
        details["netdev"] = place
    return details | pause_of(counter)
