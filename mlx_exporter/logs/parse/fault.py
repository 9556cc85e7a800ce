"""What the parser returns: faults, and gaps in which a fault may have been missed.

`Fault` is the form that is counted and saved. `CompletionError`, `LoggedFault` and `as_json` are
the public forms, which add the owner from the catalogue.
"""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal

import msgspec

from mlx_exporter.catalogue.advice import LINK_LOCAL, advise
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.layout import ErrorCqe, decode_cqe
from mlx_exporter.catalogue.setup import advise_setup
from mlx_exporter.catalogue.status import UNANSWERED, hex_code
from mlx_exporter.catalogue.terms import Advice, Owner
from mlx_exporter.logs.parse.origin import Origin, origin_of

Kind = Literal["completion", "event", "setup"]


# A msgspec struct is built several times as fast as a frozen dataclass, which a storm needs.
class Fault(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that went wrong, however many lines printed it. None means unknown."""

    kind: Kind
    # The name of a completion's status, of an event or of a set-up failure.
    code: str
    producer: str | None = None
    # The time as the line gives it, with or without a zone.
    time: datetime | None = None
    # When it is judged to have happened, in Unix seconds. Never after its line was written.
    timestamp: float = 0.0
    # Who logged it; read this through `origin`. It starts as the line's unparsed prefix, because
    # most faults never need their host.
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
    # The errno's name, such as ENOMEM.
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


_ROW_BYTES = 16


@dataclass(frozen=True, slots=True)
class CompletionError:
    """One failed completion, however many lines printed it. None means unknown."""

    status: str
    syndrome: int | None
    vendor_syndrome: int | None
    owner: Owner
    producer: str
    device: str | None
    host: str | None
    peer: str | None
    qp_number: int | None
    operation: str | None
    pci_address: str | None
    netdev: str | None
    local_gid: str | None
    peer_gid: str | None
    cqe: ErrorCqe | None
    offset: int
    line: int | None


@dataclass(frozen=True, slots=True)
class LoggedFault:
    """A failed completion, a set-up failure or a NIC event. None: unknown, or not of its kind."""

    kind: Kind
    code: str
    time: datetime | None
    errno: str | None
    status: str | None
    syndrome: int | None
    vendor_syndrome: int | None
    owner: Owner
    producer: str | None
    device: str | None
    host: str | None
    peer: str | None
    qp_number: int | None
    operation: str | None
    pci_address: str | None
    netdev: str | None
    local_gid: str | None
    peer_gid: str | None
    cqe: ErrorCqe | None
    offset: int
    line: int | None


def describe(fault: Fault) -> CompletionError:
    fields: dict[str, Any] = {**_fields(fault), "producer": fault.producer or "unknown"}
    return CompletionError(**fields, offset=fault.offset, line=fault.line)


def describe_any(fault: Fault) -> LoggedFault:
    own = fault.kind, fault.code, fault.time, fault.errno
    return LoggedFault(*own, **_fields(fault), offset=fault.offset, line=fault.line)


def _fields(fault: Fault) -> dict[str, Any]:
    return {
        "status": fault.code if fault.kind == "completion" else None,
        "syndrome": fault.syndrome,
        "vendor_syndrome": fault.vendor_syndrome,
        "device": fault.device,
        "host": fault.origin.name,
        "peer": fault.peer or fault.peer_gid,
        "qp_number": fault.qp_number,
        "operation": fault.operation,
        "producer": fault.producer,
        "owner": owner_of(fault),
        "pci_address": fault.pci_address,
        "netdev": fault.netdev,
        "local_gid": fault.local_gid,
        "peer_gid": fault.peer_gid,
        "cqe": _decode(fault.cqe) if fault.cqe else None,
    }


def _decode(rows: bytes) -> ErrorCqe:
    if len(rows) > _ROW_BYTES:
        return decode_cqe(rows)
    # The user index is the one field outside the last row.
    return replace(decode_cqe(bytes(3 * _ROW_BYTES) + rows), user_index=None)


def advice_on(fault: Fault) -> Advice:
    """The advice on a completion or a set-up failure. That on an event is in `EVENTS`."""
    if fault.kind == "setup":
        return advise_setup(fault.code, fault.errno, fault.operation)
    advice = advise(fault.code, fault.vendor_syndrome)
    # NCCL prints its own GID only on RoCE. On InfiniBand, every GID may begin like this.
    is_link_local = (fault.local_gid or "").startswith("fe80:")
    return advice.led_by(LINK_LOCAL) if is_link_local and fault.code == UNANSWERED.name else advice


def owner_of(fault: Fault) -> Owner:
    return (EVENTS[fault.code] if fault.kind == "event" else advice_on(fault)).owner


def meaning_of(fault: Fault) -> str:
    return (EVENTS[fault.code] if fault.kind == "event" else advice_on(fault)).meaning


def as_json(fault: Fault) -> dict[str, object]:
    """What happened, in the same fields for every kind. Callers add where it was found."""
    fields = _fields(fault)
    return {
        "kind": fault.kind,
        "code": fault.code,
        "time": fault.time and fault.time.isoformat(),
        **fields,
        "syndrome": hex_code(fault.syndrome),
        "vendor_syndrome": hex_code(fault.vendor_syndrome),
        "cqe": fields["cqe"] and asdict(fields["cqe"]),
        "errno": fault.errno,
    }
