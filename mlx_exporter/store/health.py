"""What is saved of each adapter's history. The modules of `health` keep these records up to date.

A *place* is where a counter is kept: a port's number, a netdev, or `ADAPTER`. A *link* is where one
cable plugs in: a port's number, or the netdev of a bond's member.
"""

from typing import Literal

import msgspec

from mlx_exporter.jobs.usage import Job, JobInterval

# The place and the link of what belongs to no port, such as PCIe errors or the loss of the card.
ADAPTER = ""

Ending = Literal["recovered", "repaired", "replaced", "outage", "came_back", "aged", "retired"]


class _Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


# What showed that an adapter was stalled while it sent pauses. See `health.pauses`.
Stall = Literal["storm_events", "pcie", "receives_little"]


class Growth(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One increase of a counter."""

    place: str
    counter: str
    # The readings between which it grew.
    start: float
    end: float
    amount: int
    # Those that held the device. They are kept only for drops.
    jobs: tuple[Job, ...] = ()
    stall: Stall | None = None

    def since(self, time: float) -> float:
        """Growth over a long gap, such as while the exporter was stopped, is spread evenly."""
        if self.start >= time or self.end <= time:
            return self.amount if self.end > time else 0
        return self.amount * (self.end - time) / (self.end - self.start)


class Drop(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The link went down this many times between two readings."""

    start: float
    end: float
    amount: int


class Ends(_Record, frozen=True):
    """A link's cable and switch port, as a survey last saw them."""

    serial_number: str | None = None
    part_number: str | None = None
    switch_id: str | None = None
    switch: str | None = None
    switch_port: str | None = None

    def __str__(self) -> str:
        switch = self.switch and f"{self.switch} port {self.switch_port}"
        cable = self.serial_number and f"cable {self.serial_number}"
        return ", ".join(filter(None, (switch, cable)))


class Episode(_Record, frozen=True):
    """One fault of a link or an adapter, from its start to its end. See `health.episodes`."""

    check: str
    link: str
    start: float
    # Its last drop or errors.
    last: float
    # The hardware and the jobs of that time.
    guid: str | None = None
    ends: Ends = Ends()
    jobs: tuple[Job, ...] = ()
    # The counter that went over its threshold, and its growth during the episode.
    place: str | None = None
    counter: str | None = None
    amount: int = 0
    # The latest ones.
    drops: tuple[Drop, ...] = ()
    # Above 1, it came back on the same cable or, if the cable is not known, on the same port.
    number: int = 1
    same: Literal["cable", "port"] | None = None
    # When its counter was no longer over the threshold.
    quiet_since: float | None = None
    # What has been replaced since, and from when the link has then been clean.
    changed: Literal["cable", "adapter"] | None = None
    clean_since: float | None = None
    end: float | None = None
    ending: Ending | None = None
    note: str | None = None


class Window(_Record, frozen=True):
    """Announced maintenance."""

    start: float
    end: float
    # `ADAPTER` covers the adapter with all its links.
    link: str = ADAPTER
    switch: str | None = None


class Repair(_Record, frozen=True):
    time: float
    note: str | None = None


class DeviceHistory(_Record, frozen=True):
    """The history of one adapter, and of those that it replaced."""

    pci_address: str | None = None
    guid: str | None = None
    # The name that it last had. Release 0.2.0 kept it only in the record's key.
    name: str = ""
    # Whether it is a virtual function or subfunction of an adapter of this host.
    has_parent: bool = False
    # Of the watched counters, as last read.
    values: dict[str, dict[str, int]] = {}
    growth: tuple[Growth, ...] = ()
    # Each counter's latest growth of the last five minutes that a boot or a window excused.
    excused_growth: tuple[Growth, ...] = ()
    # The place and name of each counter that reached its ceiling while watched, and is still there.
    filled: tuple[tuple[str, str], ...] = ()
    # For each port that has been active: since when it no longer is, or None.
    down_since: dict[int, float | None] = {}
    # Ports that are out of use on purpose, until they are active again.
    retired_ports: tuple[int, ...] = ()
    unresponsive_since: float | None = None
    missing_since: float | None = None
    # The time of the survey whose counts are among `values`.
    surveyed_at: float | None = None
    # The link of each netdev that is not a link itself.
    netdev_links: dict[str, str] = {}
    # By link.
    ends: dict[str, Ends] = {}
    # By link: what happened before this time belongs to a repair, a window or other hardware.
    excused_until: dict[str, float] = {}
    windows: tuple[Window, ...] = ()
    # Oldest first.
    episodes: tuple[Episode, ...] = ()
    last_repair: Repair | None = None
    # For the ticket of an adapter that can no longer be read.
    slot: str | None = None
    model: str | None = None
    board: str | None = None
    firmware: str | None = None

    def link_at(self, place: str) -> str:
        return self.netdev_links.get(place, place)

    def links(self) -> set[str]:
        """All that are known, and `ADAPTER`."""
        places = *self.values, *self.ends, *map(str, self.down_since)
        return {ADAPTER, *map(self.link_at, places), *(own.link for own in self.episodes)}

    def open_episode(self, check: str, link: str) -> Episode | None:
        own = (e for e in self.episodes if e.end is None and (e.check, e.link) == (check, link))
        return next(own, None)


# In place of a `Failure`'s counter: they could not be read or were reset, so any may have grown.
UNREAD = "unread"


class Failure(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A port counted failed completions between two readings."""

    device: str
    port: str
    # That of one status, or a total if it grew by more than those.
    counter: str
    start: float
    end: float
    # For a total: the statuses that have counters of their own on this port.
    other_than: tuple[str, ...] = ()


class FailureRecord(_Record, frozen=True):
    """See `health.failures`."""

    # In the order of their ends.
    failures: tuple[Failure, ...] = ()
    # The end of the last one that was dropped, and the answers for faults from before that.
    dropped_until: float = 0.0
    probable_devices: dict[str, str] = {}


class Watch(msgspec.Struct, frozen=True):
    """What is remembered of the host as a whole."""

    boot_id: str = ""
    read_at: float = 0.0
    # By the uptime, or else the first reading after a reboot. Ports come up and bounce for a while.
    booted_at: float | None = None
    # When the checks last ran, and when each finding that they had then began.
    judged_at: float = 0.0
    findings_since: dict[str, float] = {}
    # Of the whole host.
    windows: tuple[Window, ...] = ()
    # When a damaged state was set aside, until the whole host is repaired.
    lost_at: float | None = None
    # The ids of the latest actions that the history already includes.
    applied: tuple[str, ...] = ()
    # The PCI addresses of the devices that the configuration has left out.
    left_out: tuple[str, ...] = ()
    # By device: the jobs that use it, or did so a short while ago.
    jobs: dict[str, tuple[JobInterval, ...]] = {}
    failures: FailureRecord = FailureRecord()
