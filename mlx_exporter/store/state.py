"""What state format 2 holds. Each field of `State` names a section of the database."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from mlx_exporter.jobs.usage import Involved
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.sources.claims import KernelMark
from mlx_exporter.logs.sources.positions import Position
from mlx_exporter.store.health import DeviceHistory, Watch

K = TypeVar("K")


class _Labels(
    msgspec.Struct,
    frozen=True,
    cache_hash=True,
    forbid_unknown_fields=True,
    tag_field="of",
    gc=False,
):
    """Says what a series counts. `origin_host` is empty for this host."""


class ErrorLabels(_Labels, frozen=True, tag="errors"):
    source: str
    origin_host: str
    device: str
    syndrome: str
    vendor_syndrome: str
    status: str
    owner: str
    producer: str


class EventLabels(_Labels, frozen=True, tag="events"):
    origin_host: str
    device: str
    event: str


class SetupLabels(_Labels, frozen=True, tag="setup"):
    source: str
    origin_host: str
    device: str
    failure: str
    errno: str
    owner: str
    producer: str


class DropLabels(_Labels, frozen=True, tag="drops"):
    source: str
    reason: str


class ExpiredLabels(_Labels, frozen=True, tag="expired"):
    """The errors of series that have expired."""

    status: str


class OverflowLabels(_Labels, frozen=True, tag="overflow"):
    """The faults that were counted under "other"."""


FaultLabels = ErrorLabels | EventLabels | SetupLabels
Labels = FaultLabels | DropLabels | ExpiredLabels | OverflowLabels


class Series(msgspec.Struct, gc=False):
    count: int = 0
    # When the last fault happened, and when it was counted. They differ when a backlog is read.
    last: float = 0.0
    counted: float = 0.0


class Logged(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A fault in the history."""

    fault: Fault
    source: str
    stream: str
    # Its sequence number in its bucket of the history.
    number: int
    jobs: Involved | None = None
    # As the label: empty if it was counted for this host.
    origin_host: str = ""


class Accusation(msgspec.Struct, frozen=True, order=True, gc=False):
    """One of the first peers on which a job's requests timed out."""

    time: float
    peer: str
    # The host that logged it: empty for this one.
    host: str
    # Empty if it is not known, or a pod.
    hpc_job: str


@dataclass(slots=True)
class State:
    """All of the state, or the part of it that has changed."""

    counts: dict[Labels, Series] = field(default_factory=dict)
    # By source and stream: the read position, and the packed `ScannerState` that belongs with it.
    positions: dict[tuple[str, str], Position] = field(default_factory=dict)
    memories: dict[tuple[str, str], bytes] = field(default_factory=dict)
    # When each source was last in the configuration.
    sources: dict[str, float] = field(default_factory=dict)
    # By boot.
    kernel: dict[str, KernelMark] = field(default_factory=dict)
    # By bucket, and by slot in that bucket's ring.
    history: dict[tuple[str, int], Logged] = field(default_factory=dict)
    # By origin host and peer: when that peer last failed to answer.
    peers: dict[tuple[str, str], float] = field(default_factory=dict)
    # By a running number.
    accusations: dict[int, Accusation] = field(default_factory=dict)
    # By device and event: when the kernel itself last logged it.
    kernel_events: dict[tuple[str, str], float] = field(default_factory=dict)
    # `links` is by device. `watch` has one entry, for the host as a whole.
    links: dict[str, DeviceHistory] = field(default_factory=dict)
    watch: dict[str, Watch] = field(default_factory=dict)
    # By probe: its last result. It is packed, so one that cannot be decoded spoils nothing else.
    probes: dict[str, bytes] = field(default_factory=dict)
    # By name, the checksum of an older format's file whose content is already accounted for.
    migrated: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Changes:
    written: State = field(default_factory=State)
    # The section and key of each entry to remove.
    removed: list[tuple[str, object]] = field(default_factory=list)
    # `written` is the whole state, so every other entry is removed.
    is_whole: bool = False

    def add(self, section: str, keys: Iterable[K], values: Mapping[K, object]) -> None:
        """Write the keys that have a value, and remove the rest."""
        written = getattr(self.written, section)
        for key in keys:
            if key in values:
                written[key] = values[key]
            else:
                self.removed.append((section, key))

    def add_difference(
        self, section: str, old: Mapping[K, object], new: Mapping[K, object]
    ) -> None:
        keys = (key for key in {*old, *new} if self.is_whole or old.get(key) != new.get(key))
        self.add(section, keys, new)
