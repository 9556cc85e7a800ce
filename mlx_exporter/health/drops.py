"""When links dropped, so that the alert rules can find a switch's restarts that they missed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.health.episodes import state_of
from mlx_exporter.health.excess import happened_at
from mlx_exporter.health.observation import Observation
from mlx_exporter.store.health import DeviceHistory, Ends, Growth


class LinkDrops(NamedTuple):
    device: str
    link: str
    switch_id: str | None
    amount: int
    first: float
    last: float


def repeated_drops(seen: Observation) -> Iterator[LinkDrops]:
    """Single drops are left out, so that one outage of a whole fabric adds no series."""
    for device in seen.snapshot.devices:
        past = seen.past_of(device.name)
        # An episode outlasts the growth that began it, and so takes its place.
        by_link = {own.link: own for own in (*_of_growth(past), *_of_episodes(past))}
        yield from (own for own in by_link.values() if own.amount > 1)


def _of_growth(past: DeviceHistory) -> list[LinkDrops]:
    """The largest comes last: a port and its netdev both count the same drops."""
    by_place: dict[str, list[Growth]] = defaultdict(list)
    for step in past.growth:
        if step.counter == DROPS:
            by_place[step.place].append(step)
    found = []
    for place, steps in by_place.items():
        link, amount = past.link_at(place), sum(step.amount for step in steps)
        switch_id, first = past.ends.get(link, Ends()).switch_id, happened_at(steps[0])
        found.append(LinkDrops(past.name, link, switch_id, amount, first, steps[-1].end))
    return sorted(found, key=lambda own: own.amount)


def _of_episodes(past: DeviceHistory) -> Iterator[LinkDrops]:
    for own in past.episodes:
        if own.check == "link_flapping" and state_of(own) not in ("ended", "on trial"):
            switch_id = own.ends.switch_id
            yield LinkDrops(past.name, own.link, switch_id, own.amount, own.start, own.last)
