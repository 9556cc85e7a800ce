"""Brings one adapter's record up to date with a reading: its counters, ports and cables."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cabling, Link
from mlx_exporter.catalogue.checks import DROPS, RECENT_SECONDS
from mlx_exporter.config.schema import Config
from mlx_exporter.health.counters import SURVEYED, Values, is_only_flushes, thresholds_of, values_of
from mlx_exporter.health.excess import window_of
from mlx_exporter.health.pauses import is_sent_pause, stall_in, without_unpaused_traffic
from mlx_exporter.host.snapshot import PORT_ACTIVE, Device
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Ends, Growth, Window

# A counter that never stops growing is kept as this many steps in its threshold's time, and as
# many again in the last `RECENT_SECONDS`. So many drops each keep their own time.
_STEPS = 48


def window_over(link: str, windows: Sequence[Window]) -> Window | None:
    """The one that ends last."""
    covering = (window for window in windows if window.link in (ADAPTER, link))
    return max(covering, key=lambda window: window.end, default=None)


def excusing(past: DeviceHistory, links: Collection[str], until: float) -> DeviceHistory:
    return replace(past, excused_until=past.excused_until | dict.fromkeys(links, until))


def counting_anew(past: DeviceHistory, links: Collection[str], now: float) -> DeviceHistory:
    """Forgets all that the links' counters have done, up to their next reading."""
    return replace(
        excusing(past, links, now),
        values={at: own for at, own in past.values.items() if past.link_at(at) not in links},
        growth=tuple(step for step in past.growth if past.link_at(step.place) not in links),
        excused_growth=tuple(g for g in past.excused_growth if past.link_at(g.place) not in links),
        filled=tuple(key for key in past.filled if past.link_at(key[0]) not in links),
    )


def ends_after(past: DeviceHistory, links: Sequence[Link]) -> dict[str, Ends]:
    """What the survey does not know stays as it was."""
    found = dict(past.ends)
    for link in links:
        ends = found.get(link.place, Ends())
        if cable := link.cable:
            ends = replace(ends, serial_number=cable.serial_number, part_number=cable.part_number)
        if far := link.neighbor:
            ends = replace(
                ends, switch_id=far.switch_id, switch=far.name, switch_port=far.switch_port
            )
        found[link.place] = ends
    return found


@dataclass(frozen=True, slots=True)
class Step:
    """From one reading to the next."""

    start: float
    now: float
    config: Config
    usage: Usage
    is_booting: bool
    # The exporter was not running, so nothing says when in the step a counter grew.
    was_stopped: bool
    # Of the whole host.
    windows: Sequence[Window]

    def is_planned(self, past: DeviceHistory, link: str) -> bool:
        """Whether the host is booting, or the link is in a maintenance window."""
        window = window_over(link, (*self.windows, *past.windows))
        return self.is_booting or bool(window and self.now < window.end)

    def of_device(
        self, past: DeviceHistory, device: Device, cabling: Cabling
    ) -> tuple[DeviceHistory, list[Growth]]:
        """Also returns the growth that is new."""
        values = values_of(device, cabling.links.get(device.name, ()))
        past = replace(past, netdev_links=dict(_netdev_links(device, past)))
        for netdev in device.statistics:
            values[netdev] = without_unpaused_traffic(values[netdev], past.values.get(netdev, {}))
        past, growth = self.of_counters(past, values, device)
        surveyed_at = past.surveyed_at
        if cabling.survey and any(SURVEYED in own for own in values.values()):
            surveyed_at = min(cabling.survey.time, self.now)
        down_since = dict(self._down_since(past, device))
        is_unreadable = self.config.collectors.ports and device.is_unreadable(down_since)
        facts = device.facts
        past = replace(
            past,
            has_parent=facts.has_parent,
            # The last reading of an adapter that is leaving the bus can lack any of these.
            slot=facts.slot if facts.pci_address else past.slot,
            model=facts.model or past.model,
            board=facts.board or past.board,
            firmware=facts.firmware or past.firmware,
            down_since=down_since,
            retired_ports=tuple(port for port in past.retired_ports if port not in down_since),
            unresponsive_since=(past.unresponsive_since or self.now) if is_unreadable else None,
            missing_since=None,
            surveyed_at=surveyed_at,
        )
        return past, growth

    def of_counters(
        self, past: DeviceHistory, values: Values, device: Device | None = None
    ) -> tuple[DeviceHistory, list[Growth]]:
        new, filled = [], set(past.filled)
        excused = {(step.place, step.counter): step for step in past.excused_growth}
        for place, grown in _changes(past.values, values):
            for counter, amount in grown.items():
                if amount:
                    filled.discard((place, counter))
                if amount <= 0 or not thresholds_of(counter) or is_only_flushes(counter, grown):
                    continue
                if not (growth := self._growth(past, place, counter, amount)):
                    excused[place, counter] = Growth(place, counter, self.start, self.now, amount)
                    continue
                if is_sent_pause(counter):
                    growth = replace(growth, stall=stall_in(grown, amount, device, place))
                new.append(growth)
                is_full = place.isdigit() and values[place][counter] == CEILINGS.get(counter)
                if is_full and self._ceiling_keeps_finding([*past.growth, *new], growth):
                    filled.add((place, counter))
        # A value that could not be read is compared when it next can be.
        values = past.values | {at: past.values.get(at, {}) | own for at, own in values.items()}
        recent = (step for step in excused.values() if 0 <= self.now - step.end < RECENT_SECONDS)
        past = replace(past, excused_growth=tuple(recent))
        kept = self._compacted([*past.growth, *new])
        return replace(past, values=values, growth=kept, filled=tuple(sorted(filled))), new

    def _growth(self, past: DeviceHistory, place: str, counter: str, amount: int) -> Growth | None:
        """None if a boot, a window or a repair can explain it."""
        link, start = past.link_at(place), self.start
        window = window_over(link, (*self.windows, *past.windows))
        if self.is_planned(past, link) or (window and self.was_stopped):
            return None
        # The survey and ethtool are polled, so what they show can be older than the last reading.
        excused_until, earliest = past.excused_until.get(link, 0), math.inf
        if counter == SURVEYED:
            earliest = start = past.surveyed_at or start
        elif place != ADAPTER and not place.isdigit():
            earliest = start - self.config.collectors.ethtool_interval
        if excused_until and earliest < excused_until:
            return None
        start = min(max(start, excused_until), self.now)
        jobs = self.usage.jobs_on(past.name, start, self.now) if counter == DROPS else ()
        return Growth(place, counter, start, self.now, amount, jobs)

    def _down_since(
        self, past: DeviceHistory, device: Device
    ) -> Iterator[tuple[int, float | None]]:
        states = {port.number: port.state for port in device.ports} or dict.fromkeys(
            past.down_since
        )
        remember_for = self.config.thresholds.remember_port_for
        for number, state in states.items():
            if state is not None and state >= PORT_ACTIVE:
                yield number, None
            elif number in past.down_since:
                since = past.down_since[number] or (self.now if state else None)
                if not (since and remember_for and self.now - since >= remember_for):
                    yield number, since

    def _compacted(self, growth: list[Growth]) -> tuple[Growth, ...]:
        """Drops what has left its threshold's time, and joins steps that are close together."""
        kept: dict[tuple[str, str], list[Growth]] = {}
        has_few_drops = sum(step.counter == DROPS for step in growth) <= _STEPS
        for step in growth:
            window = self._window(step.counter)
            if step.end <= self.now - window:
                continue
            if step.end > self.now - RECENT_SECONDS:
                window = min(window, RECENT_SECONDS)
            own = kept.setdefault((step.place, step.counter), [])
            is_close = own and step.end - own[-1].start < window / _STEPS
            if (
                is_close
                and step.stall == own[-1].stall
                and not (step.counter == DROPS and has_few_drops)
            ):
                own[-1] = replace(own[-1], end=step.end, amount=own[-1].amount + step.amount)
            else:
                own.append(step)
        return tuple(step for own in kept.values() for step in own)

    def _ceiling_keeps_finding(self, growth: list[Growth], last: Growth) -> bool:
        """A counter that is stuck at its ceiling shows no growth, however bad the link is.

        So it keeps a critical finding if it was over its limit when it got there, or went through
        its whole range. A warning drains no node, so for that a tenth of the limit is enough.
        """
        (threshold,) = thresholds_of(last.counter)
        limit = self.config.thresholds.limit(last.counter)
        own = (g for g in growth if (g.place, g.counter) == (last.place, last.counter))
        amount = sum(g.amount_since(self.now - limit.within) for g in own)
        allowed = limit.above if threshold.severity == "critical" else limit.above / 10
        return amount > allowed or amount >= CEILINGS[last.counter]

    def _window(self, counter: str) -> float:
        """The longest time over which a check looks at this counter."""
        windows = (window_of(row, self.config) for row in thresholds_of(counter))
        return max([RECENT_SECONDS, *windows])


def _netdev_links(device: Device, past: DeviceHistory) -> Iterator[tuple[str, str]]:
    """A netdev counts for its port, unless the survey lists it as a member of a bond."""
    for netdev in {*device.statistics, *past.netdev_links} - past.ends.keys():
        # A port's GIDs can be those of a VLAN, such as eth0.100.
        own = [p for p in device.ports if (p.facts.netdev or "").partition(".")[0] == netdev]
        if len(ports := own or device.ports) == 1:
            yield netdev, str(ports[0].number)


def _changes(old: Values, new: Values) -> Iterator[tuple[str, dict[str, int]]]:
    """By place, of the counters that are in both. A negative amount is one that was reset."""
    for place, values in new.items():
        if values != (before := old.get(place, {})):
            yield place, {name: n - before[name] for name, n in values.items() if name in before}
