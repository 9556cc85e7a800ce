"""The latest faults themselves, the peers that timed out, and the kernel's latest NIC events."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import get_args

import msgspec
from msgspec.structs import replace

from mlx_exporter.catalogue.blame import ACCUSERS
from mlx_exporter.catalogue.status import FLUSH, UNANSWERED
from mlx_exporter.counting.counters import UNKNOWN
from mlx_exporter.host.addresses import canonical
from mlx_exporter.jobs.usage import Involved, Job
from mlx_exporter.logs.parse.fault import Fault, Kind
from mlx_exporter.logs.sources.positions import JOURNAL, KMSG
from mlx_exporter.store.state import Accusation, Changes, Logged, State

# How many faults each bucket keeps. Each kind has a bucket. Flushes have their own, or they would
# push out the error that caused them.
BUCKETS = {**dict.fromkeys(get_args(Kind), 100), FLUSH.name: 10}
MAX_PEERS = 32
# This limit is for all hosts together, since a central source reports for many.
MAX_PEER_TIMEOUTS = 1024
PEER_SECONDS = 3600
_MAX_KERNEL_EVENTS = 256
_MAX_ACCUSATIONS = 256
# A failure spreads, so only its first timeouts point to its cause: those of a ring's neighbours.
_FIRST_TIMEOUTS, _FAILURE_SECONDS = ACCUSERS, 3600


class Counted(msgspec.Struct, frozen=True, gc=False):
    fault: Fault
    source: str
    # Empty for this host.
    host: str
    stream: str
    # The job whose output the stream is, if that is known.
    job: Job | None


class FaultHistory:
    """Keeps the recent faults that the status page and the health checks show.

    `add` runs for every fault, so it only appends to bounded queues. `collect` runs at each save:
    it looks up jobs, and strips log text from the queued faults.
    """

    def __init__(self, saved: State, involved_in: Callable[[Counted], Involved | None]) -> None:
        self._involved_in = involved_in
        # These four are as of the last `collect`. Each is replaced whole, so any thread can read
        # it.
        self.faults = saved.history
        self.peers = saved.peers
        self.kernel_events = saved.kernel_events
        self._kernel_events = dict(saved.kernel_events)
        self.accusations = [own for _, own in sorted(saved.accusations.items())]
        self._saved_accusations = saved.accusations
        self._accusations = dict(sorted(saved.accusations.items()))
        self._new: dict[str, deque[Counted]]
        self._new = {bucket: deque(maxlen=size) for bucket, size in BUCKETS.items()}
        # When a request last timed out, by origin host and peer, oldest first.
        self._peer_timeouts = OrderedDict(sorted(saved.peers.items(), key=lambda blame: blame[1]))

    def add(self, counted: Counted, now: float) -> None:
        fault = counted.fault
        self._new[fault.code if fault.code == FLUSH.name else fault.kind].append(counted)
        if fault.kind == "event":
            self._note_event(counted)
        elif fault.code == UNANSWERED.name and (fault.peer or fault.peer_gid):
            if counted.stream != KMSG:
                self._accuse(counted)
            if fault.timestamp > now - PEER_SECONDS:
                self._note_timeout(counted)

    def _note_event(self, counted: Counted) -> None:
        fault = counted.fault
        if not counted.host and _is_the_kernels(fault, counted.stream):
            key = fault.device or UNKNOWN, fault.code
            self._kernel_events[key] = max(self._kernel_events.pop(key, 0), fault.timestamp)
            if len(self._kernel_events) > _MAX_KERNEL_EVENTS:
                del self._kernel_events[next(iter(self._kernel_events))]

    def _note_timeout(self, counted: Counted) -> None:
        fault = counted.fault
        for peer in filter(None, (fault.peer, fault.peer_gid)):
            key = counted.host, peer
            self._peer_timeouts[key] = max(self._peer_timeouts.pop(key, 0), fault.timestamp)
            if len(self._peer_timeouts) > MAX_PEER_TIMEOUTS:
                self._peer_timeouts.popitem(last=False)

    def _accuse(self, counted: Counted) -> None:
        fault, job = counted.fault, counted.job.hpc_job if counted.job else ""
        same_failure = 0
        for own in reversed(self._accusations.values()):
            same_failure += (
                own.hpc_job == job and abs(fault.timestamp - own.time) < _FAILURE_SECONDS
            )
            if same_failure == _FIRST_TIMEOUTS:
                return
        number = next(reversed(self._accusations), 0) + 1
        peer = canonical(fault.peer or fault.peer_gid or "")
        self._accusations[number] = Accusation(fault.timestamp, peer, counted.host, job)
        self._accusations.pop(number - _MAX_ACCUSATIONS, None)

    def clamp(self, now: float) -> None:
        """An event that was logged while the clock was ahead must still age."""
        self._kernel_events = {key: min(time, now) for key, time in self._kernel_events.items()}

    def collect(self, changes: Changes) -> None:
        faults = dict(self.faults)
        for bucket, new in self._new.items():
            last = max((kept.number for key, kept in faults.items() if key[0] == bucket), default=0)
            for number, counted in enumerate(new, last + 1):
                # The line's prefix is replaced by its parsed origin, so that no log text is kept.
                fault = replace(counted.fault, writer=counted.fault.origin)
                jobs = self._involved_in(counted)
                logged = Logged(fault, counted.source, counted.stream, number, jobs, counted.host)
                faults[bucket, number % BUCKETS[bucket]] = logged
            new.clear()
        peers: dict[tuple[str, str], float] = {}
        per_host: Counter[str] = Counter()
        for (host, peer), last_failed in reversed(self._peer_timeouts.items()):
            if per_host[host] < MAX_PEERS:
                key = host, canonical(peer)
                per_host[host] += key not in peers
                peers[key] = max(peers.get(key, 0), last_failed)
        changes.add_difference("history", self.faults, faults)
        changes.add_difference("peers", self.peers, peers)
        changes.add_difference("kernel_events", self.kernel_events, self._kernel_events)
        changes.add_difference("accusations", self._saved_accusations, self._accusations)
        self._saved_accusations = dict(self._accusations)
        self.accusations = list(self._accusations.values())
        self.faults, self.peers, self.kernel_events = faults, peers, dict(self._kernel_events)


def _is_the_kernels(fault: Fault, stream: str) -> bool:
    """Whether the kernel itself logged a fault. A job can write the same words to a file.

    In the journal, every entry except the kernel's has a process id.
    """
    return stream == KMSG or (stream == JOURNAL and fault.origin.pid is None)
