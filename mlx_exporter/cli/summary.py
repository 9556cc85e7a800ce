"""What `decode` tells a person: the first real error in full, then the rest in groups."""

from collections import Counter
from dataclasses import dataclass

from rich.console import Console

from mlx_exporter.cli import terminal
from mlx_exporter.cli.terminal import Row, plural
from mlx_exporter.cqe.advice import advise
from mlx_exporter.cqe.events import EVENTS
from mlx_exporter.cqe.layout import ErrorCqe
from mlx_exporter.cqe.status import BY_NAME, FLUSH, hex_code
from mlx_exporter.parse.fault import Fault, Found, Gap, GapReason
from mlx_exporter.parse.limits import MAX_LINE_BYTES, MAX_REPEATS
from mlx_exporter.parse.views import CompletionError, describe

_MAX_GROUPS = 20_000
_ROWS_SHOWN = 25
_CAUSES_SHOWN = 4
_PEERS_SHOWN = 3
_GAPS_SHOWN = 5

_GAPS: dict[GapReason, str] = {
    "long_line": f"over {MAX_LINE_BYTES // 1024} KiB: read in pieces",
    "too_many_repeats": f"repeated over {MAX_REPEATS:,} times: the rest are not counted",
    "forgotten": "may echo an error too far back to be recognised, and so count it twice",
}
_WHY_SILENT = (
    "NCCL logs errors only with `NCCL_DEBUG=WARN` or higher, to stdout or `NCCL_DEBUG_FILE`.",
    "rdma-core 33 and later print hex dumps only to the file that `MLX5_DEBUG_FILE` names.",
    "UCX hides the errors that an application handles, unless `UCX_LOG_LEVEL=diag`.",
    "The kernel logs only its own connections' errors, some at debug priority: use plain `dmesg`.",
    "The adapter counts errors whether or not they are logged: "
    "`grep . /sys/class/infiniband/*/ports/*/hw_counters/*_cqe_error`.",
)


@dataclass(slots=True)
class _Group:
    first: Fault
    place: str
    count: int = 0


class Summary:
    """Gathers what logs hold into a bounded number of groups, and then prints them."""

    def __init__(self) -> None:
        self.size = 0
        self._errors: dict[tuple[object, ...], _Group] = {}
        self._events: dict[tuple[object, ...], _Group] = {}
        self._total = 0
        self._peers: Counter[str] = Counter()
        self._incomplete: list[str] = []
        self._gaps: Counter[GapReason] = Counter()

    def add(self, found: Found, file: str) -> None:
        place = f"{file}, line {found.line}" if found.line else file
        if isinstance(found, Gap):
            self._gaps[found.reason] += 1
            if found.reason == "incomplete_dump":
                self._incomplete = [*self._incomplete, place][:_GAPS_SHOWN]
        elif found.kind == "completion":
            self._total += found.count
            key = found.origin.name, found.device, found.code, found.vendor_syndrome
            _group(self._errors, key, found, place)
            peer = found.peer or found.peer_gid
            if peer and found.code != FLUSH.name and len(self._peers) < _MAX_GROUPS:
                self._peers[peer] += found.count
        elif not found.any_vendor:
            _group(self._events, (found.origin.name, _where(found), found.code), found, place)

    def print(self, output: Console) -> None:
        if self._errors:
            self._print_errors(output)
        elif not self._incomplete:
            output.print(f"No RDMA completion errors found in {plural(self.size, 'byte')} of log.")
        if self._events:
            self._print_events(output)
        if self._errors and self._gaps:
            output.print()
        self.print_gaps(output)
        if not self._errors and not self._incomplete:
            output.print("\nA log can be silent although requests failed:")
            output.print(terminal.items(_WHY_SILENT))

    def print_gaps(self, output: Console) -> None:
        for place in self._incomplete:
            output.print(
                f"An incomplete dump at {place}: its last row, which holds the error, is missing.",
                style="yellow",
                soft_wrap=True,
            )
        if more := self._gaps["incomplete_dump"] - len(self._incomplete):
            output.print(f"And {plural(more, 'more incomplete dump')}.", style="yellow")
        for reason, words in _GAPS.items():
            if self._gaps[reason]:
                output.print(f"{plural(self._gaps[reason], 'line')} {words}.")

    def _print_errors(self, output: Console) -> None:
        groups = [(describe(group.first), group) for group in self._errors.values()]
        groups.sort(key=lambda pair: pair[0].status == FLUSH.name)
        error, group = groups[0]
        if self._total > 1:
            which = (
                "All are flushes" if error.status == FLUSH.name else "The first that is not a flush"
            )
            output.print(f"{plural(self._total, 'failed completion')}. {which}:\n")
        text = BY_NAME[error.status].text
        output.print(f"{text[0].upper()}{text[1:]}", style="bold red")
        advice = advise(error.status, error.vendor_syndrome)
        rows = [*terminal.advice_rows(advice), ("", ""), *_field_rows(error, group.place)]
        output.print(terminal.facts(rows))
        if self._total > 1:
            self._print_groups(output, groups)
            _print_other_causes(output, [error for error, _ in groups])

    def _print_groups(self, output: Console, groups: list[tuple[CompletionError, _Group]]) -> None:
        table = terminal.table("Count", "Host", "Device", "Cause", "Owner", "First at")
        for error, group in groups[:_ROWS_SHOWN]:
            cells = error.host or "?", error.device or "?", _cause(error), error.owner, group.place
            table.add_row(f"{group.count:,}", *cells, style="dim" if error.owner == "none" else "")
        output.print("\nBy host, device and cause", style="bold red")
        output.print(table)
        if rest := self._total - sum(group.count for _, group in groups[:_ROWS_SHOWN]):
            output.print(f"And {rest:,} more; `--format json` lists every one.")
        if peers := [
            f"{p} ({n:,} times)" for p, n in self._peers.most_common(_PEERS_SHOWN) if n > 1
        ]:
            output.print(f"Peers named most often: {', '.join(peers)}.")

    def _print_events(self, output: Console) -> None:
        table = terminal.table("Count", "Host", "Device", "Event", "Meaning", "First at")
        for group in list(self._events.values())[:_ROWS_SHOWN]:
            event = group.first
            cells = event.origin.name or "?", _where(event), event.code
            table.add_row(f"{group.count:,}", *cells, EVENTS[event.code].meaning, group.place)
        output.print("\nNIC events, which are not completion errors", style="bold red")
        output.print(table)
        if len(self._events) > _ROWS_SHOWN:
            output.print(f"And {plural(len(self._events) - _ROWS_SHOWN, 'more group')}.")


def _group(
    groups: dict[tuple[object, ...], _Group], key: tuple[object, ...], fault: Fault, place: str
) -> None:
    if key in groups or len(groups) < _MAX_GROUPS:
        groups.setdefault(key, _Group(fault, place)).count += fault.count


def _where(fault: Fault) -> str:
    return fault.device or fault.netdev or fault.pci_address or "?"


def _cause(error: CompletionError) -> str:
    return " ".join(filter(None, (error.status, hex_code(error.vendor_syndrome))))


def _print_other_causes(output: Console, errors: list[CompletionError]) -> None:
    causes = {advise(error.status, error.vendor_syndrome).meaning: error for error in errors}
    for error in list(causes.values())[1 : 1 + _CAUSES_SHOWN]:
        advice = advise(error.status, error.vendor_syndrome)
        output.print(f"\n{_cause(error)}", style="bold")
        more = f"More: `mlx-exporter explain {_cause(error)}`."
        output.print(terminal.prose(f"{advice.meaning} {more}"))


def _field_rows(error: CompletionError, place: str) -> list[Row]:
    status = BY_NAME[error.status]
    qp = error.qp_number
    return [
        ("Found at", f"{place} (printed by {error.producer})" if error.line else place),
        ("Host", error.host),
        ("Device", error.device or "not named in the log"),
        ("Netdev", error.netdev),
        ("PCI address", error.pci_address),
        ("Local GID", error.local_gid),
        ("Peer", error.peer),
        ("Peer GID", error.peer_gid),
        ("Status", f"{status.code} {status.name}"),
        ("Syndrome", hex_code(error.syndrome)),
        ("Vendor syndrome", terminal.vendor_syndrome(error.status, error.vendor_syndrome)),
        ("Operation", error.operation),
        ("QP number", None if qp is None else f"{qp:#x} ({qp})"),
        *(_cqe_rows(error.cqe) if error.cqe else ()),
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
