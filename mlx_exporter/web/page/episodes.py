"""The faults that a link has and has had: their drops, their cables, and how each ended."""

from collections.abc import Collection
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS, HELD_CHECKS, HOLD_SECONDS
from mlx_exporter.health import story
from mlx_exporter.store.health import DeviceHistory, Episode
from mlx_exporter.web.page.words import drop_times, time_of_day

# Of a link that is in trouble. A sound one shows its last fault, while that is recent.
_MOST_EARLIER = 3


class EpisodeRow(NamedTuple):
    start: str
    story: str
    # Its drops, and the switch port, cable and jobs of that time.
    facts: str


class Episodes(NamedTuple):
    """Each list has the newest first."""

    present: list[EpisodeRow]
    shown: list[EpisodeRow]
    older: list[EpisodeRow]


def episodes_of(
    past: DeviceHistory, links: Collection[str], now: float, *, is_sound: bool
) -> Episodes:
    """A present loss is left out, since the link's state tells it."""

    def rows(episodes: list[Episode]) -> list[EpisodeRow]:
        return [_row(episode, past, now, is_sound) for episode in episodes]

    own = [episode for episode in reversed(past.episodes) if episode.link in links]
    present = [e for e in own if e.end is None and e.check in HELD_CHECKS]
    ended = [episode for episode in own if episode.end is not None]
    ended.sort(key=lambda episode: episode.end or 0, reverse=True)
    is_recent = bool(ended) and now - (ended[0].end or 0) < HOLD_SECONDS
    most = int(is_recent) if is_sound else _MOST_EARLIER
    return Episodes(rows(present), rows(ended[:most]), rows(ended[most:]))


def lists_drops(past: DeviceHistory, link: str) -> bool:
    """Whether an open episode has all of the link's drops. One on trial has the old cable's."""
    episode = past.open_episode("link_flapping", link)
    return bool(episode and episode.clean_since is None)


def _row(episode: Episode, past: DeviceHistory, now: float, is_sound: bool) -> EpisodeRow:
    again = story.repeat_in_words(episode)
    sentences = (
        story.what_happened(episode),
        again and f"{again.capitalize()}.",
        story.how_it_stands(episode, now),
        story.how_the_repair_held(episode, past, is_sound=is_sound),
    )
    drops = episode.drops if episode.counter == DROPS else ()
    is_cut = sum(drop.amount for drop in drops) < episode.amount
    times = drop_times(drops, now, is_cut=is_cut)
    facts = drops and f"Down {times}", str(episode.ends), ", ".join(map(str, episode.jobs))
    return EpisodeRow(
        time_of_day(episode.start, now),
        " ".join(filter(None, sentences)),
        " · ".join(fact for fact in facts if fact),
    )
