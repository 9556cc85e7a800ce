"""The counts that the metrics export, added up by cause."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import advise_setup
from mlx_exporter.catalogue.status import BY_NAME, FLUSH, hex_code
from mlx_exporter.catalogue.terms import Advice
from mlx_exporter.counting.checkpointer import Published
from mlx_exporter.counting.counters import OTHER, UNKNOWN
from mlx_exporter.logs.parse.fault import Fault, Kind
from mlx_exporter.store.state import ErrorLabels, FaultLabels, SetupLabels
from mlx_exporter.web.page.words import some

_MOST_CAUSES = 20
_MOST_PLACES = 6
_FLUSHING_SECONDS = 300
_KINDS: dict[Kind, tuple[str, str]] = {
    "completion": ("Failed completions", "mlx_cqe_errors_total"),
    "setup": ("Set-up failures", "mlx_setup_failures_total"),
    "event": ("NIC events", "mlx_nic_events_total"),
}


class Key(NamedTuple):
    kind: Kind
    code: str
    # A completion's vendor syndrome, or a set-up failure's errno.
    detail: str = UNKNOWN


@dataclass(slots=True)
class Cause:
    key: Key
    count: int = 0
    last: float = 0
    # By origin host and device.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    last_place: tuple[str, str] = ("", UNKNOWN)
    producers: set[str] = field(default_factory=set)
    # What the logs have in place of a device's name.
    clues: set[str] = field(default_factory=set)
    # Its time and offset. Lines that were read together have the same time.
    last_line: tuple[float, int] = (0, 0)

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
        """Each with its count, unless there is only one."""
        if len(self.counts) == 1:
            return self.named(self.last_place)
        shown = sorted(self.counts.items(), key=lambda own: (-own[1], own[0]))[:_MOST_PLACES]
        text = ", ".join(f"{self.named(place)} ({count:,})" for place, count in shown)
        if rest := len(self.counts) - len(shown):
            text += f" and {rest:,} more ({self.count - sum(count for _, count in shown):,})"
        return text

    def named(self, place: tuple[str, str]) -> str:
        host, device = place
        if device == OTHER:
            device = "devices past max_error_series"
        elif device == UNKNOWN:
            # The clues are not kept by host, and only for the latest faults.
            clues = "" if host else some(sorted(self.clues), _MOST_PLACES)
            device = f"an unnamed device, logged as {clues}" if clues else "an unnamed device"
        return f"{device} of host {host}" if host else device


class Group(NamedTuple):
    """The causes of one kind of fault."""

    kind: Kind
    title: str
    metric: str
    total: int
    shown: list[Cause]
    cut: list[Cause]


def causes_of(published: Published) -> list[Cause]:
    """Newest first, except that flushes stay below the error that they follow."""
    causes: dict[Key, Cause] = {}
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
    for fault in (entry.fault for entry in published.faults.values()):
        if counted := causes.get(_key_of_fault(fault)):
            counted.last_line = max(counted.last_line, (fault.timestamp, fault.offset))
            if not fault.device and (clue := fault.pci_address or fault.netdev):
                counted.clues.add(clue)
    return sorted(causes.values(), key=_rank, reverse=True)


def grouped(causes: list[Cause]) -> list[Group]:
    """The kinds that have any, that of the first cause first."""
    by_kind: dict[Kind, list[Cause]] = defaultdict(list)
    for cause in causes:
        by_kind[cause.key.kind].append(cause)
    return [
        Group(
            kind, *_KINDS[kind], sum(c.count for c in own), own[:_MOST_CAUSES], own[_MOST_CAUSES:]
        )
        for kind, own in by_kind.items()
    ]


def _rank(cause: Cause) -> tuple[float, tuple[float, int], Key]:
    delay = _FLUSHING_SECONDS if cause.key.code == FLUSH.name else 0
    return cause.last - delay, cause.last_line, cause.key


def _key_of_labels(labels: FaultLabels) -> Key:
    if isinstance(labels, ErrorLabels):
        return Key("completion", labels.status, labels.vendor_syndrome)
    if isinstance(labels, SetupLabels):
        return Key("setup", labels.failure, labels.errno)
    return Key("event", labels.event)


def _key_of_fault(fault: Fault) -> Key:
    details = {"completion": hex_code(fault.vendor_syndrome), "setup": fault.errno}
    return Key(fault.kind, fault.code, details.get(fault.kind) or UNKNOWN)
