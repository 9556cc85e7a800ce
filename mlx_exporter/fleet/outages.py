"""Links that fell together, which is the fault of their switch or rail and not of their cables.

A link is explained by an outage if its trouble began with one, and it has hardly dropped apart from
them. A cable that was flapping before its switch failed is still a bad cable.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_exporter.catalogue.blame import (
    OUTAGE_HOSTS,
    OUTAGE_HOSTS_WITH_SEVERAL_LINKS,
    OUTAGE_LINKS_ACROSS_SWITCHES,
    TOGETHER_SECONDS_IN_RULES,
)
from mlx_exporter.fleet.hosts import Host, Place, switch_of
from mlx_exporter.health.report import AdapterReport, EpisodeReport, LinkReport, SwitchPortReport

# The findings that a link's drops cause.
OF_DROPS = "port_down", "link_flapping", "link_dropped"


class Shared(NamedTuple):
    """What the links of an outage share: a switch, or else a device's name."""

    switch_id: str = ""
    switch: str = ""
    device: str = ""


class _Fall(NamedTuple):
    age: float
    place: Place
    far_end: SwitchPortReport | None


class Outages:
    def __init__(self, hosts: Sequence[Host]) -> None:
        falls = dict.fromkeys(fall for host in hosts for fall in _falls(host))
        # The ages at which each link fell with others, in order, and what it shared with them.
        self._explained: dict[Place, list[tuple[float, Shared]]] = defaultdict(list)
        by_switch: dict[str, list[_Fall]] = defaultdict(list)
        for fall in falls:
            if fall.far_end:
                by_switch[switch_of(fall.far_end)].append(fall)
        for key, own in by_switch.items():
            name = min(fall.far_end.switch for fall in own if fall.far_end)
            for fall in _together(own, OUTAGE_HOSTS, OUTAGE_HOSTS_WITH_SEVERAL_LINKS):
                self._explained[fall.place].append((fall.age, Shared(key, name)))
                del falls[fall]
        by_device: dict[tuple[str, bool], list[_Fall]] = defaultdict(list)
        for fall in falls:
            by_device[fall.place.device, bool(fall.far_end)].append(fall)
        for (device, has_switch), own in by_device.items():
            hosts_needed = OUTAGE_LINKS_ACROSS_SWITCHES if has_switch else OUTAGE_HOSTS
            for fall in _together(own, hosts_needed, hosts_needed):
                self._explained[fall.place].append((fall.age, Shared(device=device)))
        for ages in self._explained.values():
            ages.sort()

    def at(self, place: Place, time: float) -> Shared | None:
        """The outage in which a link fell at about that time."""
        age, falls = place.host.age(time), self._explained.get(place, [])
        index = bisect_left(falls, (age - TOGETHER_SECONDS_IN_RULES,))
        is_near = index < len(falls) and falls[index][0] <= age + TOGETHER_SECONDS_IN_RULES
        return falls[index][1] if is_near else None

    def of_episode(self, place: Place, episode: EpisodeReport) -> Shared | None:
        if episode.check not in OF_DROPS:
            return None
        first, *later = [drop.before for drop in episode.drops] or [episode.started_at]
        apart = sum(not self.at(place, time) for time in later)
        return self.at(place, first) if apart <= len(later) // 3 else None

    def of_link(
        self, host: Host, adapter: AdapterReport, link: str | None, check: str
    ) -> Shared | None:
        """The outage behind a finding."""
        place = Place(host, adapter.label, link)
        for episode in adapter.episodes:
            if (episode.check, episode.link, episode.ended_at) == (check, link, None):
                return self.of_episode(place, episode)
        own = next((own for own in adapter.links if own.link == link), None)
        latest = max(_times(adapter, own), default=None) if own and check in OF_DROPS else None
        return None if latest is None else self.at(place, latest)


def _falls(host: Host) -> Iterator[_Fall]:
    for adapter in host.report.adapters:
        for link in adapter.links:
            place = Place(host, adapter.label, link.link)
            yield from (_Fall(host.age(at), place, link.far_end) for at in _times(adapter, link))
        for episode in adapter.episodes:
            place = Place(host, adapter.label, episode.link)
            times = [drop.before for drop in episode.drops]
            times += [episode.started_at] if episode.check == "port_down" else []
            yield from (_Fall(host.age(at), place, episode.far_end) for at in times)


def _times(adapter: AdapterReport, link: LinkReport) -> Iterator[float]:
    """When a link fell, apart from its episodes."""
    yield from (drop.before for drop in link.recent_drops)
    ports = (port for port in adapter.ports if str(port.number) == link.link)
    yield from (port.down_since for port in ports if port.down_since)


def _together(falls: list[_Fall], hosts: int, hosts_with_several: int) -> Iterator[_Fall]:
    """Those that lie in a short time in which enough hosts lost a link."""
    falls = sorted(falls, key=lambda fall: fall.age)
    links: dict[Host, Counter[Place]] = defaultdict(Counter)
    first = given = 0
    for last, fall in enumerate(falls):
        links[fall.place.host][fall.place] += 1
        while fall.age - falls[first].age > TOGETHER_SECONDS_IN_RULES:
            place, first = falls[first].place, first + 1
            links[place.host] -= Counter([place])
            if not links[place.host]:
                del links[place.host]
        if len(links) >= hosts or sum(len(own) > 1 for own in links.values()) >= hosts_with_several:
            yield from falls[max(first, given) : last + 1]
            given = last + 1
