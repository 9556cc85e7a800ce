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
- An episode keeps the cable of its own time. A new cable starts with no drops and no errors.
- Nothing that happens during a boot or a maintenance window starts one.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from mlx_exporter.catalogue.checks import (
    CHECK_OF_THRESHOLD,
    DROPS,
    HELD_CHECKS,
    HOLD_SECONDS,
    RECENT_SECONDS,
    TRIAL_SECONDS,
)
from mlx_exporter.health.excess import Excess, allowed_growth, excesses_of
from mlx_exporter.health.tracking import Step, counting_anew
from mlx_exporter.host.snapshot import Device
from mlx_exporter.jobs.usage import MAX_JOBS, Job
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Drop, Ending, Ends, Episode, Growth

State = Literal["present", "quiet", "held", "on trial", "ended"]

# For each check and link.
_MAX_EPISODES = 12
_MAX_DROPS = 20
# A survey runs within this time of any fault.
_SURVEY_SECONDS = 900
# A repair is recorded, and a survey sees its cable, within this time of the fault's end.
_SAME_REPAIR_SECONDS = 86400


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
            episode = _continued(old, (old.check, old.link) in faults, past, new, step)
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


def after_new_adapter(past: DeviceHistory, now: float) -> DeviceHistory:
    return _after_change(past, "adapter", past.links(), now)


def after_survey(past: DeviceHistory, ends: dict[str, Ends], now: float) -> DeviceHistory:
    """The survey cannot say when a cable was swapped, so all drops so far go with the old one."""
    if ends == past.ends:
        return past
    swapped = {
        link
        for link, old in past.ends.items()
        if old.serial_number not in (None, ends[link].serial_number)
    }
    past = _after_change(past, "cable", swapped, now)
    episodes = (_with_ends(e, ends.get(e.link), now) if e.end is None else e for e in past.episodes)
    return replace(past, ends=ends, episodes=tuple(episodes))


def after_repair(
    past: DeviceHistory, links: Collection[str], ending: Ending, now: float, note: str | None
) -> DeviceHistory:
    """A dead port has recovered by the time that its repair is recorded, so that counts too."""

    def repaired(episode: Episode) -> Episode:
        is_held = episode.end is None and episode.check in HELD_CHECKS
        has_just_ended = episode.ending in ("recovered", "replaced") and _is_recent(episode, now)
        if episode.link not in links or not (is_held or has_just_ended):
            return episode
        return replace(episode, end=episode.end or now, ending=ending, note=note)

    episodes = list(map(repaired, past.episodes))
    # If the switch's restarts were taken for the return of an older fault, that one still stands.
    cleared = {
        (e.check, e.link) for e in episodes if e.ending == "outage" and e not in past.episodes
    }
    for index, episode in reversed(list(enumerate(episodes))):
        if (episode.check, episode.link) in cleared and episode.ending != "outage":
            cleared.remove((episode.check, episode.link))
            if episode.ending == "came_back" and not episode.changed:
                episodes[index] = replace(episode, end=None, ending=None)
    return replace(counting_anew(past, links, now), episodes=tuple(episodes))


def after_retiring(past: DeviceHistory, ports: Collection[int], now: float) -> DeviceHistory:
    links = set(map(str, ports))
    return replace(
        counting_anew(past, links, now),
        down_since={port: at for port, at in past.down_since.items() if port not in ports},
        retired_ports=tuple(sorted({*past.retired_ports, *ports})),
        episodes=tuple(
            replace(e, end=now, ending="retired") if e.end is None and e.link in links else e
            for e in past.episodes
        ),
    )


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
    excesses = excesses_of(device, past, step.config.thresholds, step.now)
    for excess in sorted(excesses, key=lambda excess: excess.amount):
        check, link = CHECK_OF_THRESHOLD[excess.threshold.key], past.link_at(excess.place)
        if check in HELD_CHECKS and not _came_with_drops(excess, past, step):
            start = excess.since or step.now
            episode = Episode(check, link, start, start, past.guid, past.ends.get(link, Ends()))
            episode = replace(episode, place=excess.place, counter=excess.counter)
            yield _including(episode, past.growth)


def _came_with_drops(excess: Excess, past: DeviceHistory, step: Step) -> bool:
    """A sound link counts errors as its switch fails. Those are no reason to hold it."""
    if excess.counter == DROPS or excess.is_filled:
        return False
    own = [growth for growth in past.growth if growth.place == excess.place]
    drops = [growth.end for growth in own if growth.counter == DROPS]
    errors = (growth for growth in own if growth.counter == excess.counter)
    by_itself = sum(g.amount for g in errors if not any(g.start < at <= g.end for at in drops))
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
    episode: Episode, is_faulty: bool, past: DeviceHistory, new: Sequence[Growth], step: Step
) -> Episode:
    state, now = state_of(episode), step.now
    if episode.check not in HELD_CHECKS:
        return episode if is_faulty else replace(episode, end=now, ending=_end_of(episode, past))
    if (clean_since := episode.clean_since) is not None:
        is_down = any(
            since and str(port) == episode.link for port, since in past.down_since.items()
        )
        has_dropped = any(g.counter == DROPS and past.link_at(g.place) == episode.link for g in new)
        if is_down or has_dropped or past.missing_since or past.unresponsive_since:
            episode = replace(episode, clean_since=now)
        elif now - clean_since >= TRIAL_SECONDS:
            return replace(episode, end=now, ending="replaced")
        return replace(episode, end=now, ending="replaced") if is_faulty else episode
    if is_faulty and state != "present":
        return replace(episode, end=now, ending="came_back")
    before, episode = episode, _including(episode, new)
    if episode.amount > before.amount and not episode.ends.serial_number:
        episode = replace(episode, ends=past.ends.get(episode.link, episode.ends))
    if not is_faulty and state == "present":
        episode = replace(episode, quiet_since=now)
    if state_of(episode) == "quiet" and now - episode.last >= HOLD_SECONDS:
        return replace(episode, end=now, ending="aged")
    return episode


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


def _after_change(
    past: DeviceHistory, part: Literal["cable", "adapter"], links: Collection[str], now: float
) -> DeviceHistory:
    def changed(episode: Episode) -> Episode:
        if episode.link not in links or not _is_recent(episode, now):
            return episode
        is_held = episode.end is None and episode.check in HELD_CHECKS
        return replace(episode, changed=part, clean_since=now if is_held else None)

    return replace(counting_anew(past, links, now), episodes=tuple(map(changed, past.episodes)))


def _is_recent(episode: Episode, now: float) -> bool:
    return episode.end is None or now - episode.end < _SAME_REPAIR_SECONDS


def _with_ends(episode: Episode, ends: Ends | None, now: float) -> Episode:
    """For an open episode, when the survey first sees its link, or sees its cable put back.

    A cable that is first seen long after the fault may have replaced the one that had it.
    """
    serial = episode.ends.serial_number
    if not ends or (episode.changed and not (serial and serial == ends.serial_number)):
        return episode
    if episode.changed == "cable":
        return replace(episode, changed=None, clean_since=None)
    if not serial and now - episode.start > _SURVEY_SECONDS:
        ends = replace(ends, serial_number=None, part_number=None)
    return replace(episode, ends=ends)
