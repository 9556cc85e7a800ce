"""The text output of `decode`: for each kind of fault, the first in full, then all in groups."""

from collections import Counter
from dataclasses import dataclass

from rich.console import Console

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.layout import ErrorCqe
from mlx_exporter.catalogue.nccl import SLOW
from mlx_exporter.catalogue.status import BY_NAME, FLUSH, hex_code
from mlx_exporter.cli import terminal
from mlx_exporter.cli.decode.timeline import SortKey
from mlx_exporter.cli.terminal import Row
from mlx_exporter.logs.parse.fault import Fault, Kind, advice_on, describe_any, meaning_of, owner_of
from mlx_exporter.logs.parse.nccl_paths import Sign, slow_paths
from mlx_exporter.runtime.hostlists import fold
from mlx_exporter.runtime.wording import plural

_MAX_GROUPS = 20_000
_ROWS_SHOWN = 25
_CAUSES_SHOWN = 4
_PEERS_SHOWN = 3

_NOUNS: dict[Kind, str] = {
    "completion": "failed completion",
    "setup": "set-up failure",
    "event": "NIC event",
}
_NCCL_IS_SILENT = (
    "NCCL logs errors only with `NCCL_DEBUG=WARN` or higher, to stdout or `NCCL_DEBUG_FILE`."
)
_WHY_SILENT = (
    "rdma-core 33 and later print hex dumps only to the file that `MLX5_DEBUG_FILE` names.",
    "UCX hides the errors that an application handles, unless `UCX_LOG_LEVEL=diag`.",
    "The kernel logs only its own connections' errors, some at debug priority: use plain `dmesg`.",
    "The adapter counts errors whether or not they are logged: "
    "`grep . /sys/class/infiniband/*/ports/*/hw_counters/*_cqe_error`.",
)


@dataclass(slots=True)
class _Group:
    """The faults of one host, device and cause."""

    sort_key: SortKey
    first: Fault
    count: int = 0

    @property
    def order(self) -> tuple[bool, SortKey]:
        return self.first.code == FLUSH.name, self.sort_key

    @property
    def place(self) -> str:
        file, line = self.sort_key.file, self.first.line
        return f"{file}, line {line}" if line else file


class Summary:
    """Gathers what logs hold into a bounded number of groups, and then prints them."""

    def __init__(self) -> None:
        self.size = self.logs = 0
        self._groups: dict[tuple[object, ...], _Group] = {}
        self._totals: Counter[Kind] = Counter()
        self._peers: Counter[str] = Counter()
        self._has_nccl = False
        # By code and host: where NCCL first logged such a path.
        self._paths: dict[tuple[str, str | None], str] = {}

    @property
    def has_faults(self) -> bool:
        return bool(self._groups)

    def note(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._has_nccl = self._has_nccl or b"NCCL WARN" in chunk or b"NCCL INFO" in chunk

    def add_paths(self, signs: list[Sign], file: str) -> None:
        for code, origin, line in signs:
            if len(self._paths) < _MAX_GROUPS:
                self._paths.setdefault((code, origin.name), f"{file}, line {line}")

    def add(self, sort_key: SortKey, fault: Fault) -> None:
        self._totals[fault.kind] += fault.count
        cause = fault.code, fault.vendor_syndrome, fault.errno
        key: tuple[object, ...] = fault.origin.name, _where(fault), *cause
        if key in self._groups or len(self._groups) < _MAX_GROUPS:
            group = self._groups.setdefault(key, _Group(sort_key, fault))
            group.count += fault.count
            if sort_key < group.sort_key:
                group.sort_key, group.first = sort_key, fault
        # Past the limit on groups, the earliest fault of each code is still kept.
        elif not (kept := self._groups.get((fault.code,))) or sort_key < kept.sort_key:
            self._groups[(fault.code,)] = _Group(sort_key, fault, fault.count)
        peer = fault.kind == "completion" and (fault.peer or fault.peer_gid)
        if peer and fault.code != FLUSH.name and len(self._peers) < _MAX_GROUPS:
            self._peers[peer] += fault.count

    def print(self, output: Console, *, is_explained: bool) -> None:
        """Set `is_explained` if the caller will say why no error was found."""
        by_kind: dict[Kind, list[_Group]] = {}
        for group in sorted(self._groups.values(), key=lambda group: group.order):
            by_kind.setdefault(group.first.kind, []).append(group)
        is_silent = not (is_explained or by_kind.keys() - {"event"})
        if is_silent:
            logs = "log" if self.logs == 1 else plural(self.logs, "log")
            what = "No RDMA completion errors or set-up failures"
            output.print(f"{what} found in {plural(self.size, 'byte')} of {logs}.")
        elif len(by_kind) > 1:
            counts = ", ".join(plural(self._totals[kind], _NOUNS[kind]) for kind in by_kind)
            output.print(f"Found, earliest first: {counts}.")
        for number, (kind, groups) in enumerate(by_kind.items()):
            if number or is_silent or len(by_kind) > 1:
                output.print()
            self._print_kind(output, kind, groups)
        self._print_slow(output)
        if is_silent:
            output.print("\nA log can be silent although requests failed:")
            output.print(terminal.items([_NCCL_IS_SILENT] * (not self._has_nccl) + [*_WHY_SILENT]))

    def _print_slow(self, output: Console) -> None:
        for cause, codes in slow_paths({code for code, _ in self._paths}).items():
            if found := [(host, at) for (code, host), at in self._paths.items() if code in codes]:
                hosts = fold({host for host, _ in found if host})
                where = f"{hosts and ' on ' + hosts} ({found[0][1]})"
                output.print(terminal.prose(f"\nSlow: {SLOW[cause].format(where)}"))

    def _print_kind(self, output: Console, kind: Kind, groups: list[_Group]) -> None:
        total, first = self._totals[kind], groups[0].first
        if kind == "event":
            output.print("NIC events, which are not completion errors", style="bold red")
            _print_table(output, groups, total)
            for code in list(dict.fromkeys(group.first.code for group in groups))[:_CAUSES_SHOWN]:
                output.print(terminal.prose(f"{code}: {EVENTS[code].advice}"))
            return
        if total > 1:
            which = "The first that is not a flush" if kind == "completion" else "The first"
            which = "All are flushes" if first.code == FLUSH.name else which
            output.print(f"{plural(total, _NOUNS[kind])}. {which}:\n")
        _print_in_full(output, first, groups[0].place)
        if total == 1:
            return
        output.print("\nBy host, device and cause", style="bold red")
        _print_table(output, groups, total)
        peers = [f"{p} ({n:,} times)" for p, n in self._peers.most_common(_PEERS_SHOWN) if n > 1]
        if peers and kind == "completion":
            output.print(f"Peers named most often: {', '.join(peers)}.")
        causes = {meaning_of(group.first): _cause_of(group.first) for group in groups}
        for meaning, cause in list(causes.items())[1 : 1 + _CAUSES_SHOWN]:
            output.print(f"\n{cause}", style="bold")
            output.print(terminal.prose(f"{meaning} More: `mlx-exporter explain {cause}`."))


def _print_table(output: Console, groups: list[_Group], total: int) -> None:
    """Print the groups. Each code gets a row, even if earlier groups would fill the table."""
    firsts = {group.first.code: number for number, group in reversed(list(enumerate(groups)))}
    others = [number for number in range(len(groups)) if number not in firsts.values()]
    numbers = sorted([*firsts.values(), *others[: max(_ROWS_SHOWN - len(firsts), 0)]])
    shown = [groups[number] for number in numbers]
    is_event, has_times = groups[0].first.kind == "event", any(g.first.time for g in shown)
    about = ("Event", "Meaning") if is_event else ("Cause", "Owner")
    table = terminal.table(*["Time"] * has_times, "Count", "Host", "Device", *about, "First at")
    for group in shown:
        fault, owner = group.first, owner_of(group.first)
        table.add_row(
            *[_time_of(fault) or "?"] * has_times,
            f"{group.count:,}",
            fault.origin.name or "?",
            _where(fault),
            _cause_of(fault),
            meaning_of(fault) if is_event else owner,
            group.place,
            style="dim" if owner == "none" else "",
        )
    output.print(table)
    if rest := total - sum(group.count for group in shown):
        output.print(f"And {rest:,} more; `--all --format json` lists every one.")


def _where(fault: Fault) -> str:
    return fault.device or fault.netdev or fault.pci_address or "?"


def _print_in_full(output: Console, fault: Fault, place: str) -> None:
    is_completion = fault.kind == "completion"
    title = BY_NAME[fault.code].text if is_completion else f"set-up failure: {_cause_of(fault)}"
    output.print(f"{title[0].upper()}{title[1:]}", style="bold red")
    producer = "a program that has no format here" if fault.producer == "other" else fault.producer
    rows = [
        *terminal.advice_rows(advice_on(fault).fitted(fault.producer)),
        ("", ""),
        ("Found at", f"{place} (printed by {producer})" if fault.line else place),
        ("Time", _time_of(fault)),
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


def _cause_of(fault: Fault) -> str:
    """The fault's cause, in the form of the arguments of `explain`."""
    return " ".join(filter(None, (fault.code, hex_code(fault.vendor_syndrome), fault.errno)))


def _time_of(fault: Fault) -> str | None:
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
