"""What the page says about the logs: their faults by cause, and the state of each source."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import advise_setup
from mlx_exporter.catalogue.status import BY_NAME, FLUSH, hex_code
from mlx_exporter.catalogue.terms import Advice
from mlx_exporter.counting.checkpointer import Published
from mlx_exporter.counting.counters import OTHER, UNKNOWN
from mlx_exporter.health.failures import probable_device
from mlx_exporter.health.observation import Observation
from mlx_exporter.jobs.output.source import JobsSource
from mlx_exporter.logs.parse.fault import Fault, Kind
from mlx_exporter.logs.sources.base import Problem, Source
from mlx_exporter.logs.sources.files.listing import NoFileReason
from mlx_exporter.logs.sources.files.source import FileSource
from mlx_exporter.logs.sources.kmsg import KmsgSource
from mlx_exporter.store.state import (
    DropLabels,
    ErrorLabels,
    FaultLabels,
    Labels,
    Series,
    SetupLabels,
)
from mlx_exporter.web.page.words import first_few, with_values

_MOST_CAUSES = 20
_MOST_PLACES = 6
_FLUSH_DELAY_SECONDS = 300
# A peer's name comes from a log, so only an address may go into a command.
_ADDRESS = re.compile(r"[0-9a-f]*[.:][0-9a-f.:]+")
_KINDS: dict[Kind, tuple[str, str]] = {
    "completion": ("Failed completions", "mlx_cqe_errors_total"),
    "setup": ("Set-up failures", "mlx_setup_failures_total"),
    "event": ("NIC events", "mlx_nic_events_total"),
}
_NO_FILE_REASONS: dict[NoFileReason, str] = {
    "absent": "does not exist",
    "folder": "is a folder; name its files, as in *.log",
    "no_match": "matches no file yet",
    "unreadable": "is in a folder that cannot be listed",
}
_PROBLEMS: dict[Problem, str] = {
    "unreadable": "A file or folder cannot be read. The exporter's own log says which.",
    "stalled": "Its file system does not answer.",
    "too_many_files": "Too many files match. Narrow its paths, or raise max_files.",
    "failed": "It failed, and is tried again. The exporter's own log says why.",
}
_KMSG_PROBLEMS: dict[Problem, str] = {
    "missing": "The kernel log's device does not exist. A container must be given it.",
    "unreadable": "The kernel log cannot be read. That takes root or CAP_SYSLOG.",
}
_JOURNAL_PROBLEMS: dict[Problem, str] = {
    "missing": "There is no journal, or no journalctl.",
    "unreadable": "The journal cannot be read. Is this user in the group systemd-journal?",
}


class CauseKey(NamedTuple):
    kind: Kind
    code: str
    # A completion's vendor syndrome, or a set-up failure's errno.
    detail: str = UNKNOWN


@dataclass(slots=True)
class Cause:
    """The counts that the metrics export, added up for one cause."""

    key: CauseKey
    count: int = 0
    last: float = 0
    # By origin host and device.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    last_place: tuple[str, str] = ("", UNKNOWN)
    producers: set[str] = field(default_factory=set)
    # The PCI addresses or netdevs that the logs give where they name no RDMA device.
    logged_as: set[str] = field(default_factory=set)
    # The time and offset of its last line. The offset orders lines that have the same time.
    last_line: tuple[float, int] = (0, 0)
    # For the placeholders in its advice, from its last line.
    values: dict[str, str] = field(default_factory=dict)
    # Of its last fault, if the log names none.
    probable_device: str | None = None

    @property
    def anchor(self) -> str:
        return "-".join(self.key)

    @property
    def title(self) -> str:
        kind, code, detail = self.key
        if kind == "completion":
            return BY_NAME[code].text
        return code if detail in (UNKNOWN, OTHER) else f"{code} {detail}"

    @property
    def codes(self) -> str:
        kind, code, detail = self.key
        return f"{code}, vendor syndrome {detail}" if kind == "completion" else ""

    @property
    def advice(self) -> Advice:
        advice = self._usual_advice()
        return replace(advice, checks=tuple(with_values(own, self.values) for own in advice.checks))

    def _usual_advice(self) -> Advice:
        kind, code, detail = self.key
        if kind == "event":
            event = EVENTS[code]
            return Advice(event.meaning, event.owner, "high", "", checks=(event.advice,))
        if kind == "setup":
            return advise_setup(code, detail).fitted(*self.producers)
        vendor = int(detail, 16) if detail.startswith("0x") else None
        return advise(code, vendor).fitted(*self.producers)

    @property
    def places(self) -> str:
        """The devices that had this cause, each with its count if there are several."""
        if self.count == 1:
            return self.last_place_name
        if len(self.counts) == 1:
            return self.place_name(self.last_place)
        shown = sorted(self.counts.items(), key=lambda own: (-own[1], own[0]))[:_MOST_PLACES]
        text = ", ".join(f"{self.place_name(place)} ({count:,})" for place, count in shown)
        if rest := len(self.counts) - len(shown):
            text += f" and {rest:,} more ({self.count - sum(count for _, count in shown):,})"
        return text

    @property
    def last_place_name(self) -> str:
        probable = self.probable_device
        return f"{probable} (probably)" if probable else self.place_name(self.last_place)

    def place_name(self, place: tuple[str, str]) -> str:
        host, device = place
        if device == OTHER:
            device = "devices past max_error_series"
        elif device == UNKNOWN:
            # These names come from the latest faults of any host, so only a local row gets them.
            logged_as = "" if host else first_few(sorted(self.logged_as), _MOST_PLACES)
            device = (
                f"an unnamed device, logged as {logged_as}" if logged_as else "an unnamed device"
            )
        return f"{device} of host {host}" if host else device


class CauseGroup(NamedTuple):
    """The causes of one kind of fault."""

    kind: Kind
    title: str
    metric: str
    total: int
    shown: list[Cause]
    cut: list[Cause]


def causes_of(published: Published, seen: Observation) -> list[Cause]:
    """Newest first, except that flushes stay below the error that they follow."""
    causes: dict[CauseKey, Cause] = {}
    for labels, series in published.counts.items():
        if isinstance(labels, FaultLabels):
            key, place = _key_of_labels(labels), (labels.origin_host, labels.device)
            cause = causes.get(key) or causes.setdefault(key, Cause(key))
            cause.count += series.count
            cause.counts[place] += series.count
            if not cause.last or (series.last, place) > (cause.last, cause.last_place):
                cause.last, cause.last_place = series.last, place
            if isinstance(labels, ErrorLabels | SetupLabels):
                cause.producers.add(labels.producer)
    for entry in published.faults.values():
        fault = entry.fault
        if counted := causes.get(_key_of_fault(fault)):
            if (line := (fault.timestamp, fault.offset)) > counted.last_line:
                counted.last_line = line
                counted.values = _values_of(fault, seen, is_local=not counted.last_place[0])
                counted.probable_device = probable_device(seen.failures, entry)
            if not fault.device and (name := fault.pci_address or fault.netdev):
                counted.logged_as.add(name)
    return sorted(causes.values(), key=_rank, reverse=True)


def _values_of(fault: Fault, seen: Observation, *, is_local: bool) -> dict[str, str]:
    peer = (fault.peer or fault.peer_gid or "").removeprefix("::ffff:")
    values = {"ADDRESS": peer} if _ADDRESS.fullmatch(peer) else {}
    ports = [port for device, port in seen.snapshot.ports() if device.name == fault.device]
    if is_local and len(ports) == 1 and (netdev := ports[0].facts.netdev):
        values["NETDEV"] = netdev
    return values


def group_by_kind(causes: list[Cause]) -> list[CauseGroup]:
    """A group for each kind that has causes. The group of the first cause comes first."""
    by_kind: dict[Kind, list[Cause]] = defaultdict(list)
    for cause in causes:
        by_kind[cause.key.kind].append(cause)
    return [
        CauseGroup(
            kind, *_KINDS[kind], sum(c.count for c in own), own[:_MOST_CAUSES], own[_MOST_CAUSES:]
        )
        for kind, own in by_kind.items()
    ]


def _rank(cause: Cause) -> tuple[float, tuple[float, int], CauseKey]:
    delay = _FLUSH_DELAY_SECONDS if cause.key.code == FLUSH.name else 0
    return cause.last - delay, cause.last_line, cause.key


def _key_of_labels(labels: FaultLabels) -> CauseKey:
    if isinstance(labels, ErrorLabels):
        return CauseKey("completion", labels.status, labels.vendor_syndrome)
    if isinstance(labels, SetupLabels):
        return CauseKey("setup", labels.failure, labels.errno)
    return CauseKey("event", labels.event)


def _key_of_fault(fault: Fault) -> CauseKey:
    details = {"completion": hex_code(fault.vendor_syndrome), "setup": fault.errno}
    return CauseKey(fault.kind, fault.code, details.get(fault.kind) or UNKNOWN)


class SourceRow(NamedTuple):
    name: str
    state: str
    tone: str
    reasons: list[str]
    read_bytes: int
    dropped: str


def source_row(source: Source, counts: Mapping[Labels, Series], *, show_paths: bool) -> SourceRow:
    problems = source.problems
    if source.is_up:
        state, tone = ("partly blind", "warning") if problems else ("reading", "ok")
    elif problems - {"no_match"}:
        state, tone = "blind", "warning"
    else:
        state, tone = "waiting for a file" if problems else "starting", "info"
    dropped = ", ".join(
        f"{series.count:,} {labels.reason}"
        for labels, series in counts.items()
        if isinstance(labels, DropLabels) and labels.source == source.name
    )
    reasons = list(_reasons(source, problems, show_paths))
    return SourceRow(source.name, state, tone, reasons, source.read_bytes, dropped)


def _reasons(source: Source, problems: frozenset[Problem], show_paths: bool) -> Iterator[str]:
    """A source's own error messages are not shown, because they name files."""
    sentences = _PROBLEMS
    if isinstance(source, FileSource):
        paths = source.paths
        for number, (path, reason) in enumerate(paths, 1):
            if reason:
                which = f"Path {number} of {len(paths)}" if len(paths) > 1 else "Its path"
                yield f"{which}{f', {path},' if show_paths else ''} {_NO_FILE_REASONS[reason]}."
    elif not isinstance(source, JobsSource):
        sentences = sentences | (
            _KMSG_PROBLEMS if isinstance(source, KmsgSource) else _JOURNAL_PROBLEMS
        )
    yield from (sentences[problem] for problem in sorted(problems) if problem in sentences)
