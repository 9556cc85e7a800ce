"""The life of a fault. It ends when it is repaired, and not when it is old.

A dead port or a lost adapter can be seen, so its episode lasts exactly while it is so. A bad cable
cannot: it flaps under load, and looks sound on a drained node. So flaps and bit errors are held.

For example, a link drops three times on Monday, and its node is drained. By Tuesday the drops have
left their 12 hours, and the finding is a warning that keeps the node out. Someone reseats the cable
and runs `repaired`. On Friday it flaps again: that is the second time on the same cable, and stays
critical. The cable is swapped, and after a clean hour the node returns.

An open episode of flaps or bit errors is in one of these states:

    present   Its counter is over the threshold. Critical.
    quiet     It no longer is. A warning, until a repair or 30 days with no drop.
    held      It is quiet, and was a repeat on the same hardware. Critical, until a repair.
    on trial  Its cable or adapter is new. A warning, until a repair or an hour with no drop.

What must always hold:

- A restart, a reboot, a new name or a new PCI address changes no episode.
- An episode keeps the cable of its own time, and goes with it to another port of the host.
- A new cable starts with no drops and no errors.
- Nothing that happens during a boot or a maintenance window starts one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from mlx_exporter.catalogue.checks import (
    DROPS,
    HELD_CHECKS,
    HOLD_SECONDS,
    RECENT_SECONDS,
    TRIAL_SECONDS,
)
from mlx_exporter.health.excess import Excess, allowed_growth, excesses_of
from mlx_exporter.health.tracking import Step
from mlx_exporter.host.snapshot import Device
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.jobs.usage import MAX_JOBS, Job
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Drop, Ending, Ends, Episode, Growth

State = Literal["present", "quiet", "held", "on trial", "ended"]

# For each check and link.
_MAX_EPISODES = 12
_MAX_DROPS = 20


def state_of(episode: Episode) -> State:
    if episode.end is not None:
        return "ended"
    if episode.clean_since is not None:
        return "on trial"
    if episode.quiet_since is None:
        return "present"
    return "held" if episode.number > 1 else "quiet"


def after_reading(
    past: DeviceHistory,
    device: Device,
    new: Sequence[Growth],
    step: Step,
    others: Iterable[Episode],
) -> DeviceHistory:
    """`new` is the growth of this step. `others` are of the host's other adapters."""
    faults = {(e.check, e.link): e for e in (*_losses(past, step), *_bad_links(past, device, step))}
    if not faults and all(own.end is not None for own in past.episodes):
        return past
    episodes, growth = [], past.growth
    for old in past.episodes:
        episode = old
        if old.end is None:
            episode = _continued(old, faults.get((old.check, old.link)), past, new, step)
        if episode.end is None:
            faults.pop((old.check, old.link), None)
        if (state_of(old), state_of(episode)) in (("present", "quiet"), ("present", "held")):
            growth = _without_its_growth(growth, episode, past, step.now)
        episodes.append(episode)
    begun = [fault for fault in faults.values() if _has_begun(fault, past, step)]
    if begun:
        others = list(others)
        episodes = _bounded([*episodes, *(_numbered(own, episodes, others) for own in begun)])
    return replace(past, episodes=tuple(episodes), growth=growth)


def _losses(past: DeviceHistory, step: Step) -> Iterator[Episode]:
    lost = [
        ("adapter_vanished", ADAPTER, past.missing_since),
        ("unresponsive_device", ADAPTER, past.unresponsive_since),
        *(("port_down", str(port), since) for port, since in past.down_since.items()),
    ]
    for check, link, since in lost:
        if since:
            jobs = step.usage.jobs_on(past.name, since, since)
            yield Episode(check, link, since, since, past.guid, past.ends.get(link, Ends()), jobs)


def _has_begun(fault: Episode, past: DeviceHistory, step: Step) -> bool:
    """A loss is an episode once it is critical."""
    if fault.check in HELD_CHECKS:
        return True
    limits = step.config.thresholds
    patience = limits.port_down_for if fault.check == "port_down" else limits.device_lost_for
    return step.now - fault.start >= patience and not step.is_planned(past, fault.link)


def _bad_links(past: DeviceHistory, device: Device, step: Step) -> Iterator[Episode]:
    """The largest comes last: a port and its netdev both count the same drops."""
    excesses = excesses_of(device, past, step.config, step.now)
    for excess in sorted(excesses, key=lambda excess: excess.amount):
        check, link = excess.check, past.link_at(excess.place)
        if check in HELD_CHECKS and not _came_with_outage(excess, past, step):
            start = excess.since or step.now
            episode = Episode(check, link, start, start, past.guid, past.ends.get(link, Ends()))
            episode = replace(episode, place=excess.place, counter=excess.counter)
            yield _including(episode, past.growth)


def _came_with_outage(excess: Excess, past: DeviceHistory, step: Step) -> bool:
    """A sound link counts errors as its switch fails. If the port then stays down, they are no
    reason to hold it.
    """
    if excess.counter == DROPS or excess.is_filled:
        return False
    falls = [
        since for port, since in past.down_since.items() if since and str(port) == excess.place
    ]
    falls += (e.start for e in past.episodes if (e.check, e.link) == ("port_down", excess.place))
    errors = (g for g in past.growth if (g.place, g.counter) == (excess.place, excess.counter))
    by_itself = sum(g.amount for g in errors if not any(g.start <= at <= g.end for at in falls))
    return by_itself <= allowed_growth(excess.threshold, excess.device, step.config.thresholds)


def _including(episode: Episode, growth: Iterable[Growth]) -> Episode:
    """Adds the drops of its link and, while it is present, the growth of its counter."""
    counters = DROPS, episode.counter if episode.quiet_since is None else None
    own = [g for g in growth if g.place == episode.place and g.counter in counters]
    if not own:
        return episode
    drops = [Drop(g.start, g.end, g.amount) for g in own if g.counter == DROPS]
    jobs: list[Job] = [*episode.jobs, *(job for g in own for job in g.jobs)]
    return replace(
        episode,
        last=max(episode.last, *(g.end for g in own)),
        amount=episode.amount + sum(g.amount for g in own if g.counter == episode.counter),
        drops=(*episode.drops, *drops)[-_MAX_DROPS:],
        jobs=tuple(dict.fromkeys(jobs))[:MAX_JOBS],
    )


def _continued(
    episode: Episode, fault: Episode | None, past: DeviceHistory, new: Sequence[Growth], step: Step
) -> Episode:
    """`fault` is the episode that would begin, if the link has this fault at present."""
    state, now = state_of(episode), step.now
    if episode.check not in HELD_CHECKS:
        return episode if fault else replace(episode, end=now, ending=_end_of(episode, past))
    if episode.clean_since is not None:
        clean_since = episode.clean_since if _is_clean(episode, past, new) else now
        if fault or now - clean_since >= TRIAL_SECONDS:
            return replace(episode, end=now, ending="replaced")
        return replace(episode, clean_since=clean_since)
    if fault and state != "present":
        return replace(_until(episode, fault.start), end=now, ending="came_back")
    before, episode = episode, _including(episode, new)
    if episode.amount > before.amount and not episode.ends.serial_number:
        episode = replace(episode, ends=past.ends.get(episode.link, episode.ends))
    if not fault and state == "present":
        episode = replace(episode, quiet_since=now)
    if state_of(episode) == "quiet" and now - episode.last >= HOLD_SECONDS:
        return replace(episode, end=now, ending="aged")
    return episode


def _is_clean(episode: Episode, past: DeviceHistory, new: Sequence[Growth]) -> bool:
    is_down = any(since and str(port) == episode.link for port, since in past.down_since.items())
    has_dropped = any(g.counter == DROPS and past.link_at(g.place) == episode.link for g in new)
    is_away = past.missing_since or past.unresponsive_since
    return not (is_down or has_dropped or is_away or is_at_ceiling(episode, past))


def is_at_ceiling(episode: Episode, past: DeviceHistory) -> bool:
    """Its counter can then show nothing, so the link cannot be known to be clean."""
    place, counter = episode.place or "", episode.counter or ""
    value = past.values.get(place, {}).get(counter)
    return place.isdigit() and value is not None and value == CEILINGS.get(counter)


def _until(episode: Episode, time: float) -> Episode:
    """The later drops belong to the next episode."""
    kept = tuple(drop for drop in episode.drops if drop.end < time)
    if episode.counter != DROPS or not kept:
        return episode
    later = sum(drop.amount for drop in episode.drops[len(kept) :])
    return replace(episode, drops=kept, amount=episode.amount - later, last=kept[-1].end)


def _end_of(loss: Episode, past: DeviceHistory) -> Ending:
    if loss.check == "port_down" and int(loss.link) not in past.down_since:
        return "retired"
    return "replaced" if loss.changed else "recovered"


def _without_its_growth(
    growth: tuple[Growth, ...], episode: Episode, past: DeviceHistory, now: float
) -> tuple[Growth, ...]:
    """A fault has come back only if it crosses the threshold anew, so that the one drop of
    unplugging its cable is not enough.
    """
    return tuple(
        step
        for step in growth
        if (past.link_at(step.place), step.counter) != (episode.link, episode.counter)
        or step.end > now - RECENT_SECONDS
    )


def _numbered(new: Episode, own: Sequence[Episode], others: Sequence[Episode]) -> Episode:
    """A cable that is moved to another port takes its record along."""
    serial = new.ends.serial_number

    def counts(old: Episode) -> bool:
        has_paused = state_of(old) != "present" and old.ending != "outage"
        return old.check in HELD_CHECKS and has_paused and new.start - old.last < HOLD_SECONDS

    of_cable = [e for e in (*own, *others) if serial and e.ends.serial_number == serial]
    of_port = [
        e
        for e in own
        if e.link == new.link and not (e.changed or (serial and e.ends.serial_number))
    ]
    numbers = [old.number for old in (*of_cable, *of_port) if counts(old)]
    if new.check not in HELD_CHECKS or not numbers:
        return new
    same: Literal["cable", "port"] = "cable" if any(map(counts, of_cable)) else "port"
    return replace(new, number=max(numbers) + 1, same=same)


def _bounded(episodes: list[Episode]) -> list[Episode]:
    counts: Counter[tuple[str, str]] = Counter()
    kept = []
    for episode in reversed(episodes):
        counts[episode.check, episode.link] += 1
        if counts[episode.check, episode.link] <= _MAX_EPISODES or episode.end is None:
            kept.append(episode)
    return kept[::-1]
