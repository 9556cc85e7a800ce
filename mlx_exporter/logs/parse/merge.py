"""Joins the lines that tell of one completion, and holds errors back while more may come."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from operator import attrgetter, or_

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.limits import (
    KERNEL_WINDOW_SECONDS,
    MAX_MERGE_CANDIDATES,
    WINDOW_BYTES,
    WINDOW_SECONDS,
)
from mlx_exporter.logs.parse.records import Detail, Report

_FACTS = (
    "syndrome",
    "vendor_syndrome",
    "qp_number",
    "operation",
    "device",
    "pci_address",
    "netdev",
    "local_gid",
    "peer",
    "peer_gid",
    "cqe",
)
# A detail follows its error at once, give or take other ranks' lines.
_DETAIL_REACH = 64
_offset = attrgetter("offset")


class Merger:
    """The errors of one log that another line may still tell of.

    An error is pending until it is released to be counted. After that it can gain no facts, but it
    still absorbs its partners until the window has passed, or a late line would count again.
    """

    def __init__(self, reports: Iterable[Report]) -> None:
        # Not yet released, in order of first appearance.
        self.pending: deque[Report] = deque()
        # By status, then by the roles that they wait for: a storm looks at no report in vain.
        self._waiting: defaultdict[int, defaultdict[int, deque[Report]]]
        self._waiting = defaultdict(lambda: defaultdict(deque))
        for report in reports:
            if not report.released:
                self.pending.append(report)
            if report.partners:
                self._waiting[report.status][report.partners].append(report)

    def __len__(self) -> int:
        return sum(len(queue) for queue in self._queues())

    @property
    def is_in_use(self) -> bool:
        return bool(self.pending or self._waiting)

    def reports(self) -> list[Report]:
        """All that a new `Merger` needs to carry on."""
        released = (report for queue in self._queues() for report in queue if report.released)
        return [*sorted(released, key=_offset), *self.pending]

    def add(self, report: Report, now: int) -> Report:
        """Take a report that was completed at offset `now`, and return the error it is part of."""
        queues = self._waiting[report.status]
        is_awaited = reduce(or_, queues, 0) & report.role
        if is_awaited and (earlier := _partner(report, queues, now)):
            self._absorb(earlier, report)
            return earlier
        if report.partners:
            queues[report.partners].append(report)
        pending = self.pending
        if pending and pending[-1].offset > report.offset:  # A dump that others interrupted.
            insort(pending, report, key=_offset)
        else:
            pending.append(report)
        return report

    def amend(self, detail: Detail) -> None:
        origin = detail.origin
        for report in islice(reversed(self.pending), _DETAIL_REACH):
            if report.producer == detail.producer and origin.agrees(report.origin):
                if report.qp_number is None:
                    report.qp_number = detail.qp_number
                    report.operation = report.operation or detail.operation
                    report.peer = report.peer or detail.peer
                return

    def release(self, before: int) -> list[Report]:
        """Hand over the errors that began before an offset. They still absorb partners."""
        pending = self.pending
        released = []
        while pending and pending[0].offset < before:
            report = pending.popleft()
            report.released = True
            released.append(report)
        return released

    def forget(self, before: int) -> None:
        """Stop looking for partners of released errors that began before an offset."""
        for status, queues in list(self._waiting.items()):
            for partners, queue in list(queues.items()):
                while queue and queue[0].offset < before and queue[0].released:
                    queue.popleft()
                if not queue:
                    del queues[partners]
            if not queues:
                del self._waiting[status]

    def _queues(self) -> Iterator[deque[Report]]:
        return (queue for queues in self._waiting.values() for queue in queues.values())

    def _absorb(self, error: Report, report: Report) -> None:
        queues = self._waiting[error.status]
        queue = queues[error.partners]
        del queue[next(index for index, other in enumerate(queue) if other is error)]
        error.partners &= report.partners
        if error.partners:
            queues[error.partners].append(error)
        error.wordings += report.wordings
        if report.role % roles.UNKNOWN > error.role % roles.UNKNOWN:
            error.role, error.producer = report.role, report.producer
        if report.cqe:  # The CQE knows the operation better than its consumer does.
            error.operation = report.operation
        error.learn(_FACTS, report)
        if report.time and not error.time:
            error.time, error.timestamp = report.time, report.timestamp
        if not error.origin.name:
            error.prefix, error.parsed_prefix = report.prefix, report.origin


def _partner(report: Report, queues: dict[int, deque[Report]], now: int) -> Report | None:
    oldest = now - WINDOW_BYTES
    vendor, qp_number, device = report.vendor_syndrome, report.qp_number, report.device
    wording = report.wordings[0] if report.wordings else None
    candidates = [
        other
        for partners, queue in queues.items()
        if partners & report.role
        for other in islice(reversed(queue), _reach(partners, report.role))
        if other.offset >= oldest
        and (qp_number is None or other.qp_number is None or qp_number == other.qp_number)
        and (vendor is None or other.vendor_syndrome is None or vendor == other.vendor_syndrome)
        and (device is None or other.device is None or device == other.device)
        and wording not in other.wordings
    ]
    if not candidates:
        return None
    # The nearest says which host is meant. Of that host's errors, partners come in order.
    origin = report.origin
    candidates.sort(key=_offset)
    best: Report | None = None
    name = None
    for other in reversed(candidates):
        other_origin = other.origin
        if not origin.agrees(other_origin) or _is_too_late(report, other):
            continue
        if best is None:
            best, name = other, other_origin.name
        elif other_origin.name == name and other.released == best.released:
            best = other
    return best


def _reach(partners: int, role: int) -> int:
    """An unknown program restates its error at once, and in its storm every line is a candidate."""
    is_among_unknown = role == roles.UNKNOWN and partners == roles.ALL
    return _DETAIL_REACH if is_among_unknown else MAX_MERGE_CANDIDATES


def _is_too_late(report: Report, earlier: Report) -> bool:
    limit = KERNEL_WINDOW_SECONDS if report.role & roles.KERNEL else WINDOW_SECONDS
    return report.seconds_from(earlier) > limit
