"""Merges the lines that describe one failed completion, so that it is counted once.

A completion passes through several layers, and each may print it. The lines share no identifier,
other ranks' lines come between them, and two identical lines from one layer are two errors. So each
format has a role, which names its layer (`roles`). Two lines are partners if their roles can print
the same completion, their status is the same, no other fact that both give differs, and they are
close in the log and in time.

For example, two ranks fail, and their log has libmlx5's dumps A and B, then NCCL's lines A and B.
Each dump waits for an application's line. The first NCCL line merges with the oldest dump that fits
and gives it a device, and the second merges with the other. The result is two errors, not four.

A completion is in one of these states:

    pending    It is not counted yet. A partner adds its facts to it.
    released   It has been counted. A late partner is still absorbed, or it would count again, but
               the facts of that partner reach no count.
    forgotten  It is released and the window has passed. A line that comes now is a new error.

What must always hold:

- A completion absorbs at most one line of each known role: `partners` shrinks with each merge.
  Lines of unknown programs are told apart by their wording instead, and each wording merges once.
- `pending` is in order of offset, and each completion leaves it exactly once.
- A line is compared with a bounded number of completions, however many are waiting.
"""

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
from mlx_exporter.logs.parse.messages import Detail, PendingCompletion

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
# A detail follows its error at once, but other ranks' lines may come between. This many of the
# latest errors are searched.
_DETAIL_REACH = 64
_offset = attrgetter("offset")


class CompletionMerger:
    """The pending and released completions of one log."""

    def __init__(self, completions: Iterable[PendingCompletion]) -> None:
        # The completions that are not yet released, in order of first appearance.
        self.pending: deque[PendingCompletion] = deque()
        # The completions that may still get a partner, by status and then by the roles that they
        # wait for. With this index, a line is compared only with those that could be its partner.
        self._waiting: defaultdict[int, defaultdict[int, deque[PendingCompletion]]]
        self._waiting = defaultdict(lambda: defaultdict(deque))
        for completion in completions:
            if not completion.released:
                self.pending.append(completion)
            if completion.partners:
                self._waiting[completion.status][completion.partners].append(completion)

    def __len__(self) -> int:
        return sum(len(queue) for queue in self._queues())

    @property
    def is_in_use(self) -> bool:
        return bool(self.pending or self._waiting)

    def completions(self) -> list[PendingCompletion]:
        """The completions from which a new merger can carry on."""
        released = (
            completion for queue in self._queues() for completion in queue if completion.released
        )
        return [*sorted(released, key=_offset), *self.pending]

    def add(self, completion: PendingCompletion, now: int) -> PendingCompletion:
        """Take a completion whose last line is at offset `now`, and return the error it is in."""
        queues = self._waiting[completion.status]
        is_awaited = reduce(or_, queues, 0) & completion.role
        if is_awaited and (earlier := _partner(completion, queues, now)):
            self._absorb(earlier, completion)
            return earlier
        if completion.partners:
            queues[completion.partners].append(completion)
        pending = self.pending
        # A dump has its header's offset, and other errors may have come before its last row.
        if pending and pending[-1].offset > completion.offset:
            insort(pending, completion, key=_offset)
        else:
            pending.append(completion)
        return completion

    def amend(self, detail: Detail) -> None:
        origin = detail.origin
        for completion in islice(reversed(self.pending), _DETAIL_REACH):
            if completion.producer == detail.producer and origin.agrees(completion.origin):
                if detail.qp_number is None:
                    completion.peer = completion.peer or detail.peer
                elif completion.qp_number is None:
                    completion.qp_number = detail.qp_number
                    completion.operation = completion.operation or detail.operation
                    completion.peer = completion.peer or detail.peer
                return

    def release(self, before: int) -> list[PendingCompletion]:
        """Return the pending errors that began before an offset. They still absorb partners."""
        pending = self.pending
        released = []
        while pending and pending[0].offset < before:
            completion = pending.popleft()
            completion.released = True
            released.append(completion)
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

    def _queues(self) -> Iterator[deque[PendingCompletion]]:
        return (queue for queues in self._waiting.values() for queue in queues.values())

    def _absorb(self, error: PendingCompletion, completion: PendingCompletion) -> None:
        queues = self._waiting[error.status]
        queue = queues[error.partners]
        del queue[next(index for index, other in enumerate(queue) if other is error)]
        error.partners &= completion.partners
        if error.partners:
            queues[error.partners].append(error)
        error.wordings += completion.wordings
        if completion.role % roles.UNKNOWN > error.role % roles.UNKNOWN:
            error.role, error.producer = completion.role, completion.producer
        if completion.cqe:  # The CQE knows the operation better than its consumer does.
            error.operation = completion.operation
        error.fill_from(_FACTS, completion)
        if completion.time and not error.time:
            error.time, error.timestamp = completion.time, completion.timestamp
        if not error.origin.name and (completion.origin.name or not error.origin.host):
            error.prefix, error.parsed_prefix = completion.prefix, completion.origin


def _partner(
    completion: PendingCompletion, queues: dict[int, deque[PendingCompletion]], now: int
) -> PendingCompletion | None:
    oldest = now - WINDOW_BYTES
    vendor, qp_number, device = completion.vendor_syndrome, completion.qp_number, completion.device
    wording = completion.wordings[0] if completion.wordings else None
    candidates = [
        other
        for partners, queue in queues.items()
        if partners & completion.role
        for other in islice(reversed(queue), _reach(partners, completion.role))
        if other.offset >= oldest
        and (qp_number is None or other.qp_number is None or qp_number == other.qp_number)
        and (vendor is None or other.vendor_syndrome is None or vendor == other.vendor_syndrome)
        and (device is None or other.device is None or device == other.device)
        and wording not in other.wordings
    ]
    if not candidates:
        return None
    # The nearest candidate decides which host is meant. One host prints partners in the order of
    # their errors, so the oldest candidate of that host is chosen.
    origin = completion.origin
    candidates.sort(key=_offset)
    best: PendingCompletion | None = None
    name = None
    for other in reversed(candidates):
        other_origin = other.origin
        if not origin.agrees(other_origin) or _is_too_late(completion, other):
            continue
        if best is None:
            best, name = other, other_origin.name
        elif other_origin.name == name and other.released == best.released:
            best = other
    return best


def _reach(partners: int, role: int) -> int:
    """How many of the latest completions in a queue are compared with a line.

    Few are among unknown programs. Such a program repeats its error at once, and in its storm every
    earlier line would be a candidate.
    """
    is_among_unknown = role == roles.UNKNOWN and partners == roles.ALL
    return _DETAIL_REACH if is_among_unknown else MAX_MERGE_CANDIDATES


def _is_too_late(completion: PendingCompletion, earlier: PendingCompletion) -> bool:
    limit = KERNEL_WINDOW_SECONDS if completion.role & roles.KERNEL else WINDOW_SECONDS
    return completion.seconds_from(earlier) > limit
