"""What people do to a faulty link, and how that changes its episodes: a new cable or adapter, a
recorded repair or outage, and retirement. `episodes` has the states.
"""

import math
from collections.abc import Collection, Mapping
from typing import Literal

from msgspec.structs import replace

from mlx_exporter.catalogue.checks import (
    DROPS,
    HELD_CHECKS,
    RECENT_SECONDS,
)
from mlx_exporter.health.episodes import state_of
from mlx_exporter.health.tracking import counting_anew
from mlx_exporter.store.health import DeviceHistory, Ending, Ends, Episode

# A survey runs within this time of any fault.
_SURVEY_SECONDS = 900
# A repair is recorded, and a survey sees its cable, within this time of the fault's end.
_SAME_REPAIR_SECONDS = 86400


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


def after_moved_cables(
    before: Mapping[str, DeviceHistory], after: Mapping[str, DeviceHistory], now: float
) -> dict[str, DeviceHistory]:
    """A faulty cable that is moved to another port of the host takes its open episodes along.

    The two arguments are the same records, before and after a survey.
    """
    arrived: dict[str | None, tuple[str, str]] = {
        ends.serial_number: (key, link)
        for key, past in after.items()
        for link, ends in past.ends.items()
        if ends.serial_number not in (None, before[key].ends.get(link, Ends()).serial_number)
    }
    moving = [
        (key, episode)
        for key, past in (after.items() if arrived else ())
        for episode in past.episodes
        if state_of(episode) == "on trial" and episode.ends.serial_number in arrived
    ]
    moved = dict(after)
    for key, episode in moving:
        others = tuple(own for own in moved[key].episodes if own is not episode)
        moved[key] = replace(moved[key], episodes=others)
    for _, episode in moving:
        key, link = arrived[episode.ends.serial_number]
        past = moved[key]
        there = past.open_episode(episode.check, link)
        kept = (replace(e, end=now, ending="replaced") if e is there else e for e in past.episodes)
        episode = replace(episode, link=link, place=link, changed=None, clean_since=None)
        moved[key] = replace(past, episodes=(*kept, episode))
    return moved


def after_repair(
    past: DeviceHistory, links: Collection[str], now: float, note: str | None
) -> DeviceHistory:
    episodes = (
        _closed(own, "repaired", now, note) if own.link in links else own for own in past.episodes
    )
    return replace(counting_anew(past, links, now), episodes=tuple(episodes))


def after_outage(
    past: DeviceHistory, links: Collection[str], now: float, note: str | None
) -> DeviceHistory:
    """Closes what the switch caused. What a link had before that still stands."""
    episodes = list(past.episodes)
    for link in links:
        own = [index for index, episode in enumerate(episodes) if episode.link == link]
        flaps = [index for index in own if episodes[index].check == "link_flapping"]
        losses = [episodes[index].start for index in own if episodes[index].check == "port_down"]
        drops = (
            g.start for g in past.growth if (past.link_at(g.place), g.counter) == (link, DROPS)
        )
        flapping = past.open_episode("link_flapping", link)
        began = flapping.start if flapping else min((*losses[-1:], *drops), default=math.inf)
        for index in own:
            if episodes[index].start >= began - RECENT_SECONDS:
                episodes[index] = _closed(episodes[index], "outage", now, note)
        if flapping and flaps[:-1] and episodes[flaps[-2]].ending == "came_back":
            episodes[flaps[-2]] = replace(episodes[flaps[-2]], end=None, ending=None)
    return replace(counting_anew(past, links, now), episodes=tuple(episodes))


def _closed(episode: Episode, ending: Ending, now: float, note: str | None) -> Episode:
    """A dead port has recovered by the time that its repair is recorded, so that counts too."""
    is_held = episode.end is None and episode.check in HELD_CHECKS
    has_just_ended = episode.ending in ("recovered", "replaced") and _is_recent(episode, now)
    if not (is_held or has_just_ended):
        return episode
    return replace(episode, end=episode.end or now, ending=ending, note=note)


def after_retiring(past: DeviceHistory, ports: Collection[int], now: float) -> DeviceHistory:
    """A retired port's flaps and bit errors stay on record, and count again if it comes back."""
    return replace(
        counting_anew(past, set(map(str, ports)), now),
        down_since={port: at for port, at in past.down_since.items() if port not in ports},
        retired_ports=tuple(sorted({*past.retired_ports, *ports})),
    )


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
