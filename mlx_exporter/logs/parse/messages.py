"""What the formats read from single lines. Outside the parser, only `Fault` is used.

The messages that still wait for another line are saved, as part of `ScannerState`.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from mlx_exporter.catalogue.status import BY_CODE
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.origin import Origin, origin_of

DumpKind = Literal["libmlx5", "mlx5_ib", "mlx5_eth", "dpdk", "mthca"]
# The topic of the lines that the driver logs when an adapter does not start.
START_TOPIC = "start"


class Message(
    msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    # The text before the message. Most messages never need their host, so it is parsed on demand.
    prefix: str = ""
    parsed_prefix: Origin | None = None
    offset: int = 0
    line: int | None = None
    # When the source says that the line was written. `Fault` explains `time` and `timestamp`.
    written: float = 0.0
    time: datetime | None = None
    timestamp: float = 0.0
    count: int = 1
    device: str | None = None
    pci_address: str | None = None
    netdev: str | None = None
    local_gid: str | None = None
    peer: str | None = None
    peer_gid: str | None = None
    operation: str | None = None
    # For messages that get echoed: a digest of the text.
    digest: int | None = None
    is_original: bool = False
    # Digests of the wordings of its lines. A line that repeats one of them is another fault.
    wordings: tuple[int, ...] = ()
    released: bool = False

    @property
    def origin(self) -> Origin:
        if self.parsed_prefix is None:
            self.parsed_prefix = origin_of(self.prefix)
        return self.parsed_prefix

    def seconds_from(self, other: "Message") -> float:
        """The time between two messages, by their lines' own times if those can be compared."""
        if self.time and other.time and bool(self.time.tzinfo) == bool(other.time.tzinfo):
            return abs((self.time - other.time).total_seconds())
        return abs(self.written - other.written)

    def fill_from(self, facts: tuple[str, ...], other: "Message") -> None:
        """Copy the facts that this message lacks from another message about the same fault."""
        for fact in facts:
            if getattr(self, fact) is None:
                setattr(self, fact, getattr(other, fact))

    def place_at(self, other: "Message") -> None:
        """Copy the position and time of another message about the same fault."""
        self.prefix, self.offset, self.line = other.prefix, other.offset, other.line
        self.written, self.time, self.timestamp = other.written, other.time, other.timestamp


class PendingCompletion(Message):
    """One failed completion, as far as the lines seen so far describe it."""

    producer: str
    role: int
    # The roles that may still print it again.
    partners: int
    status: Annotated[int, msgspec.Meta(ge=min(BY_CODE), le=max(BY_CODE))] = 0
    syndrome: int | None = None
    vendor_syndrome: int | None = None
    qp_number: int | None = None
    cqe: bytes | None = None
    # Its device is named by a banner elsewhere in the log, and that has not been found yet.
    awaits_banner: bool = False

    def as_fault(self, shift: int = 0) -> Fault:
        # The arguments are positional, which halves the cost of the call.
        return Fault(
            "completion",
            BY_CODE[self.status].name,
            self.producer,
            self.time,
            self.timestamp,
            self.parsed_prefix or self.prefix,
            self.count,
            self.offset + shift,
            self.line,
            self.device,
            self.pci_address,
            self.netdev,
            self.local_gid,
            self.peer,
            self.peer_gid,
            self.operation,
            self.syndrome,
            self.vendor_syndrome,
            self.qp_number,
            self.cqe,
        )


class PendingEvent(Message):
    """A NIC event or a set-up failure. Never a completion."""

    kind: Literal["event", "setup"]
    code: str
    producer: str | None = None
    errno: str | None = None
    # Only lines with the same topic can be one fault. None if this fault has only one line.
    topic: str | None = None
    any_vendor: bool = False
    # Its process may yet show that this failure was harmless. See `merge_events`.
    is_provisional: bool = msgspec.field(name="is_doubted", default=False)

    def as_fault(self, shift: int = 0) -> Fault:
        return Fault(
            self.kind,
            self.code,
            self.producer,
            time=self.time,
            timestamp=self.timestamp,
            writer=self.parsed_prefix or self.prefix,
            count=self.count,
            offset=self.offset + shift,
            line=self.line,
            device=self.device,
            pci_address=self.pci_address,
            netdev=self.netdev,
            local_gid=self.local_gid,
            peer=self.peer,
            peer_gid=self.peer_gid,
            operation=self.operation,
            any_vendor=self.any_vendor,
            errno=self.errno,
        )


class Dump(Message):
    """A hex dump whose header has been seen, and whose last row has not."""

    kind: DumpKind
    # Set if the header alone gives the error, so that the rows only add detail.
    completion: PendingCompletion | None = msgspec.field(name="report", default=None)
    rows: list[str] = []
    shared_rows: bool = False


class Detail(Message):
    """A later line that describes a completion further, and is no error by itself."""

    producer: str
    qp_number: int | None = None


class ContextLine(Message):
    """A line that changes the meaning of those around it."""

    kind: Literal["banner", "heading", "echo", "rdma_off"]
