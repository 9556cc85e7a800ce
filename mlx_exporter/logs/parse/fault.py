"""What leaves the parser: faults, and the gaps in which a fault may have been missed."""

from datetime import datetime
from typing import Literal

import msgspec

from mlx_exporter.logs.parse.origin import Origin, origin_of

Kind = Literal["completion", "event", "setup"]


# A msgspec struct is built several times as fast as a frozen dataclass, which a storm needs.
class Fault(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that went wrong, however many lines printed it. None means unknown."""

    kind: Kind
    # The name of a completion's status, of an event or of a set-up failure.
    code: str
    producer: str | None = None
    # As the line gives it, with or without a zone.
    time: datetime | None = None
    # When it is judged to have happened, in Unix seconds. Never after its line was written.
    timestamp: float = 0.0
    # Read it through `origin`. Most faults never need their host, so it starts as unparsed text.
    writer: Origin | str = ""
    # Above 1 where syslog folded repeats.
    count: int = 1
    offset: int = 0
    line: int | None = None
    # The device, or clues from which sysfs can name it.
    device: str | None = None
    pci_address: str | None = None
    netdev: str | None = None
    local_gid: str | None = None
    peer: str | None = None
    peer_gid: str | None = None
    operation: str | None = None
    syndrome: int | None = None
    vendor_syndrome: int | None = None
    qp_number: int | None = None
    # A dump's last row, or all four where they surely belong together.
    cqe: bytes | None = None
    # Any driver prints this message, so it counts only for a Mellanox address.
    any_vendor: bool = False
    # Its name, such as ENOMEM.
    errno: str | None = None

    @property
    def origin(self) -> Origin:
        """The host, process and rank that logged it."""
        return origin_of(self.writer) if isinstance(self.writer, str) else self.writer


GapReason = Literal["forgotten", "incomplete_dump", "long_line", "parser_error", "too_many_repeats"]


class Gap(msgspec.Struct, frozen=True, gc=False):
    """A place where an error may have been lost or doubled."""

    reason: GapReason
    line: int | None = None


Found = Fault | Gap
