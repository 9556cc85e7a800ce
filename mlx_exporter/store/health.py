"""What is saved of each device's history. `health.history` keeps these records up to date."""

import msgspec


class Growth(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One increase of a counter."""

    # A port's number, a netdev, or "" for the device's PCIe link.
    place: str
    counter: str
    # The readings between which it grew.
    start: float
    end: float
    amount: int

    def since(self, time: float) -> float:
        """Growth over a long gap, such as while the exporter was stopped, is spread evenly."""
        if self.start >= time or self.end <= time:
            return self.amount if self.end > time else 0
        return self.amount * (self.end - time) / (self.end - self.start)


class DeviceHistory(msgspec.Struct, frozen=True, omit_defaults=True):
    pci_address: str | None = None
    # Of the watched counters, as last read.
    values: dict[str, dict[str, int]] = {}
    growth: tuple[Growth, ...] = ()
    # The place and name of each counter that reached its ceiling while watched, and is still there.
    filled: tuple[tuple[str, str], ...] = ()
    # For each port that has been active: since when it no longer is, or None.
    down_since: dict[int, float | None] = {}
    unresponsive_since: float | None = None
    missing_since: float | None = None
    # The time of the survey whose counts are among `values`.
    surveyed_at: float | None = None


class Watch(msgspec.Struct, frozen=True):
    """What is remembered of the host as a whole."""

    boot_id: str = ""
    read_at: float = 0.0
    # The first reading after the last reboot that was seen. Ports come up, and bounce, for a while.
    booted_at: float | None = None
    # When the checks last ran, and when each finding that they had then began.
    judged_at: float = 0.0
    findings_since: dict[str, float] = {}
