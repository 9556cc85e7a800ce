"""A host's hardware with its findings and history, as /api/v1/history serves it.

The field names are public (docs/repair.md), and independent of the saved records. A time is in Unix
seconds, and None is unknown. States and severities are plain strings, so that this release can read
the answer of a newer one. No field may hold a log's text or path.
"""

from typing import Annotated

import msgspec

# Any time in this range can be written as a date.
_Time = Annotated[float, msgspec.Meta(ge=-(2**34), le=2**34)]


# Reports hold no cycles, and `fleet` keeps thousands, which the garbage collector would walk often.
class _Part(msgspec.Struct, frozen=True, gc=False):
    pass


class JobReport(_Part, frozen=True):
    manager: str
    hpc_job: str | None
    namespace: str | None
    pod: str | None


class JobUseReport(_Part, frozen=True):
    """From the poll before the job was first seen on a device, to the poll after it left."""

    job: JobReport
    started_at: _Time
    ended_at: _Time | None


class KernelEventReport(_Part, frozen=True):
    """The latest time that the kernel itself logged this event of this device."""

    event: str
    device: str | None
    time: _Time


class AccusationReport(_Part, frozen=True):
    """One of the first peers on which a job's requests timed out."""

    peer: str
    time: _Time
    # The host that logged it, if that is not this one.
    host: str | None
    hpc_job: str | None


class FindingReport(_Part, frozen=True):
    check: str
    severity: str
    owner: str
    link: str | None
    since: _Time | None
    message: str
    advice: str
    until: str | None
    keeps_node_out: bool
    in_maintenance: bool
    jobs: str | None


class PortReport(_Part, frozen=True):
    number: int
    state: str | None
    physical_state: str | None
    link_layer: str | None
    netdev: str | None
    rate_gbps: float | None
    counters: dict[str, int]
    hw_counters: dict[str, int]
    settings: dict[str, str] = {}
    # None if it is active, or has never been.
    down_since: _Time | None = None
    # Its netdev's.
    mtu: int | None = None


class CableReport(_Part, frozen=True):
    serial_number: str
    part_number: str | None
    vendor: str | None


class SwitchPortReport(_Part, frozen=True):
    switch: str
    switch_id: str | None
    port: str | None


class LightReport(_Part, frozen=True):
    lanes_dbm: tuple[float | None, ...]
    low_dbm: float | None
    high_dbm: float | None


class SignalReport(_Part, frozen=True):
    is_up: bool
    width: int | None
    received: LightReport | None
    sent: LightReport | None
    effective_errors: int | None
    symbol_errors: int | None
    raw_errors: tuple[int | None, ...]
    effective_ber: float | None
    raw_ber: float | None
    firmware_opinion: str | None


class DropReport(_Part, frozen=True):
    """The link went down `count` times between two readings."""

    after: _Time
    before: _Time
    count: int
    jobs: tuple[JobReport, ...] = ()
    # The port was active again by this time.
    up_by: _Time | None = None


class LinkReport(_Part, frozen=True):
    # A port's number, or the netdev of a bond's member.
    link: str
    cable: CableReport | None
    cable_seen_at: _Time | None
    far_end: SwitchPortReport | None
    far_end_seen_at: _Time | None
    signal: SignalReport | None
    # Those that are in no episode.
    recent_drops: tuple[DropReport, ...]


class EpisodeReport(_Part, frozen=True):
    check: str
    link: str | None
    state: str
    summary: str
    outcome: str
    started_at: _Time
    last_at: _Time
    ended_at: _Time | None
    ending: str | None
    replaced: str | None
    note: str | None
    occurrence: int
    counter: str | None
    growth: int
    drops: tuple[DropReport, ...]
    # The rest is of the episode's own time.
    guid: str | None
    cable: CableReport | None
    far_end: SwitchPortReport | None
    jobs: tuple[JobReport, ...]


class RepairReport(_Part, frozen=True):
    time: _Time
    note: str | None


class WindowReport(_Part, frozen=True):
    starts_at: _Time
    ends_at: _Time
    link: str | None
    switch: str | None


class PcieReport(_Part, frozen=True):
    link: str | None
    best_link: str | None
    errors: dict[str, int]


class AdapterReport(_Part, frozen=True):
    # None if it has no RDMA device, or if it is lost and another adapter has taken its name.
    device: str | None
    last_name: str | None
    state: str
    lost_at: _Time | None
    slot: str | None
    pci_address: str | None
    guid: str | None
    model: str | None
    board_id: str | None
    firmware: str | None
    driver: str | None
    pcie: PcieReport | None
    temperatures_celsius: dict[str, float]
    hw_counters: dict[str, int]
    netdev_counters: dict[str, dict[str, int]]
    ports: tuple[PortReport, ...]
    links: tuple[LinkReport, ...]
    findings: tuple[FindingReport, ...]
    # Oldest first.
    episodes: tuple[EpisodeReport, ...]
    last_repair: RepairReport | None
    windows: tuple[WindowReport, ...]
    settings: dict[str, str] = {}
    unresponsive_since: _Time | None = None
    jobs: tuple[JobUseReport, ...] = ()
    # A virtual function or subfunction of another adapter of the host.
    has_parent: bool = False
    # How much each of `netdev_counters` that grew did so in a second, between the last two polls.
    netdev_rates: dict[str, dict[str, float]] = {}

    @property
    def label(self) -> str:
        """How a command names it."""
        return self.device or self.pci_address or self.last_name or "unknown"


class VersionsReport(_Part, frozen=True):
    exporter: str
    kernel: str
    driver_stack: str
    driver_version: str | None


class HostReport(_Part, frozen=True):
    host: str
    time: _Time
    boot_id: str | None
    verdict: str
    has_history: bool
    versions: VersionsReport
    surveyed_at: _Time | None
    survey_problem: str | None
    # These two are of the whole host. Each adapter has its own.
    findings: tuple[FindingReport, ...]
    windows: tuple[WindowReport, ...]
    adapters: tuple[AdapterReport, ...]
    addresses: tuple[str, ...] = ()
    booted_at: _Time | None = None
    kernel_events: tuple[KernelEventReport, ...] = ()
    # The vendor and the model of the host itself.
    machine: str | None = None
    accusations: tuple[AccusationReport, ...] = ()
    # Random, and the same in all answers of one process.
    exporter_id: str | None = None

    def as_json(self) -> object:
        return msgspec.to_builtins(self)
