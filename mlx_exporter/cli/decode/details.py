"""One completion or set-up failure in full: its advice, and every field that its lines gave."""

from rich.console import Console

from mlx_exporter.catalogue.layout import ErrorCqe
from mlx_exporter.catalogue.status import BY_NAME, hex_code
from mlx_exporter.cli import terminal
from mlx_exporter.cli.terminal import Row
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.views import advice_on, describe_any


def print_in_full(output: Console, fault: Fault, place: str) -> None:
    is_completion = fault.kind == "completion"
    title = BY_NAME[fault.code].text if is_completion else f"set-up failure: {cause_of(fault)}"
    output.print(f"{title[0].upper()}{title[1:]}", style="bold red")
    producer = "a program that has no format here" if fault.producer == "other" else fault.producer
    rows = [
        *terminal.advice_rows(advice_on(fault).fitted(fault.producer)),
        ("", ""),
        ("Found at", f"{place} (printed by {producer})" if fault.line else place),
        ("Time", time_of(fault)),
        ("Host", fault.origin.name),
        ("Device", fault.device or "not named in the log"),
        ("Netdev", fault.netdev),
        ("PCI address", fault.pci_address),
        ("Local GID", ":: (empty)" if fault.local_gid == "::" else fault.local_gid),
        ("Peer", fault.peer or fault.peer_gid),
        ("Peer GID", fault.peer and fault.peer_gid),
        *(_status_rows(fault) if is_completion else [("Errno", terminal.errno(fault.errno))]),
        ("Operation", fault.operation),
        ("QP number", None if (qp := fault.qp_number) is None else f"{qp:#x} ({qp})"),
        *(_cqe_rows(cqe) if (cqe := describe_any(fault).cqe) else ()),
    ]
    output.print(terminal.facts(rows))


def cause_of(fault: Fault) -> str:
    """As `explain` takes it."""
    return " ".join(filter(None, (fault.code, hex_code(fault.vendor_syndrome), fault.errno)))


def time_of(fault: Fault) -> str | None:
    return fault.time.isoformat(" ", "seconds") if fault.time else None


def _status_rows(fault: Fault) -> list[Row]:
    return [
        ("Status", f"{BY_NAME[fault.code].code} {fault.code}"),
        ("Syndrome", hex_code(fault.syndrome)),
        ("Vendor syndrome", terminal.vendor_syndrome(fault.code, fault.vendor_syndrome)),
    ]


def _cqe_rows(cqe: ErrorCqe) -> list[Row]:
    rows: list[Row] = [
        ("Queue", cqe.queue),
        ("WQE index", str(cqe.wqe_index)),
        ("WQE opcode", hex_code(cqe.wqe_opcode)),
        ("SRQ or user index", None if cqe.user_index is None else str(cqe.user_index)),
    ]
    if (flags := cqe.op_own) is not None:
        bits = f"format {flags >> 2 & 3}, solicited {flags >> 1 & 1}, owner {flags & 1}"
        rows += [
            ("HW syndrome", f"{hex_code(cqe.hw_syndrome)}, type {cqe.hw_syndrome_type}"),
            ("CQE opcode", f"{flags >> 4:#x} ({bits})"),
            ("Signature", hex_code(cqe.signature)),
        ]
    return rows
