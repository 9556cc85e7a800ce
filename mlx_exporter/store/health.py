"""What is saved of each adapter's history. The modules of `health` keep these records up to date.

A *place* is where a counter is kept: a port's number, a netdev, or `ADAPTER`. A *link* is where one
cable plugs in: a port's number, or the netdev of a bond's member. A *drop* is one time
that a link went down, and never a lost packet.

Saved state holds the names of fields, or their order if the record is `array_like`. Keep both.
"""

from typing import Literal

import msgspec

from mlx_exporter.jobs.usage import Job, JobInterval

# The place and the link of what belongs to no port, such as PCIe errors or the loss of the card.
ADAPTER = ""

# Why an episode ended.
Ending = Literal[
    "recovered",  # The port or adapter works again.
    "repaired",  # Someone ran `repaired`.
    "replaced",  # It has a new cable or adapter.
    "outage",  # Someone ran `repaired --outage`: the switch was at fault, and not this link.
    "came_back",  # The fault went quiet and then returned, which began the next episode.
    "aged",  # It stayed quiet for 30 days, with no repair.
    "retired",  # The port was taken out of use on purpose.
]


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
    # The jobs that were using the device. Kept only for the counter of times the link went down.
    jobs: tuple[Job, ...] = ()
    stall: Stall | None = None

    def amount_since(self, time: float) -> float:
        """The part of `amount` that came after `time`.

        The counter is taken to have grown evenly between the readings. That matters for a long gap,
        such as while the exporter was stopped.
        """
        if self.start >= time or self.end <= time:
            return self.amount if self.end > time else 0
        return self.amount * (self.end - time) / (self.end - self.start)


class Drop(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The link went down this many times between two readings."""

    start: float
    end: float
    amount: int


class Ends(_Record, frozen=True):
    """What a link is connected to: its cable and switch port, as a survey last saw them."""

    # These two are the cable's.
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
    # Which occurrence of a fault on this hardware it is: 1 for the first, 2 for the first repeat.
    number: int = 1
    # For a repeat, what it shares with the earlier one: the cable or, if that is unknown, the port.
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
    # The place and name of each saturated counter: one that was seen to reach its maximum value and
    # is still there, so that it can show no more errors.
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
    # As last read, so that `mlx-exporter ticket` can describe an adapter that is gone or hung.
    slot: str | None = None
    model: str | None = None
    board: str | None = None
    firmware: str | None = None

    def link_at(self, place: str) -> str:
        return self.netdev_links.get(place, place)

    def links(self) -> set[str]:
        """All that are known, and `ADAPTER`."""
        places = *self.values, *self.ends, *map(str, self.down_since)
        return {ADAPTER, *map(self.link_at, places), *(episode.link for episode in self.episodes)}

    def open_episode(self, check: str, link: str) -> Episode | None:
        for episode in self.episodes:
            if episode.end is None and (episode.check, episode.link) == (check, link):
                return episode
        return None


# The value of `Failure.counter` when the port's counters could not be read, or were reset. Any of
# them may then have grown unseen.
UNREAD = "unread"


class Failure(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A port counted failed completions between two readings."""

    device: str
    port: str
    # The name of the counter that grew. It counts either one completion status, or all statuses.
    # Such a total is recorded only if it grew by more than the counters of single statuses did.
    counter: str
    start: float
    end: float
    # For a total: the statuses that have counters of their own on this port.
    other_than: tuple[str, ...] = ()


class FailureRecord(_Record, frozen=True):
    """See `health.failures`."""

    # In the order of their ends.
    failures: tuple[Failure, ...] = ()
    # Only the latest failures are kept. This is the `end` of the newest one that was discarded.
    dropped_until: float = 0.0
    # The probable device of each logged fault that named none, worked out before the failures that
    # showed it were discarded. The key is the fault's code and time.
    probable_devices: dict[str, str] = {}


class Watch(msgspec.Struct, frozen=True):
    """The history of the host as a whole, beside the `DeviceHistory` of each adapter."""

    boot_id: str = ""
    read_at: float = 0.0
    # By the uptime, or else the first reading after a reboot. Ports come up and bounce for a while.
    booted_at: float | None = None
    # When the checks last ran.
    judged_at: float = 0.0
    # For each finding of that run, when it began.
    findings_since: dict[str, float] = {}
    # Maintenance windows that cover the whole host.
    windows: tuple[Window, ...] = ()
    # When the history was lost, because a damaged state file was set aside. Running `repaired` for
    # the whole host clears it.
    lost_at: float | None = None
    # The ids of the latest `repaired` and `maintenance` commands that have been applied to the
    # history, so that none is applied twice. See `store.actions`.
    applied: tuple[str, ...] = ()
    # The PCI addresses of the devices that the configuration has left out.
    left_out: tuple[str, ...] = ()
    # By device: the jobs that use it, or did so a short while ago.
    jobs: dict[str, tuple[JobInterval, ...]] = {}
    failures: FailureRecord = FailureRecord()
