"""Finds queue pairs that stay in ERR, the only sign of a job that hangs and logs nothing.

On mlx5, querying a queue pair costs a firmware command. So a device's queue pairs are listed only
after one of its error counters has grown, and from then on only those in ERR are queried.
"""

import asyncio
import logging
import math
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field

from mlx_exporter.catalogue.status import STATUS_OF_COUNTER
from mlx_exporter.config.schema import Config
from mlx_exporter.host.rdma_netlink import Netlink, QueuePair
from mlx_exporter.host.snapshot import Device, Snapshot
from mlx_exporter.jobs.owners import Owners
from mlx_exporter.jobs.usage import Stuck
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_MIN_QUERY_SECONDS = 60
# Counters of the errors that put a queue pair in ERR. Retransmissions do not.
FATAL_COUNTERS = ("req_cqe_error", "resp_cqe_error", *STATUS_OF_COUNTER)


@dataclass(slots=True)
class _Watched:
    # The sum of the device's FATAL_COUNTERS at the last listing, or when the device was first seen.
    errors: int | None = None
    listed_at: float = -math.inf
    checked_at: float = -math.inf
    failed: set[QueuePair] = field(default_factory=set)
    # Those that were in ERR at two polls in a row. A clean shutdown also passes through ERR, but
    # briefly.
    stuck: set[QueuePair] = field(default_factory=set)


class QueuePairWatch:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self._owners = Owners(config.jobs.pod_directory)
        self._worker = Worker("queue-pairs")
        self._watched: dict[str, _Watched] = defaultdict(_Watched)
        # These are replaced whole, so that any thread can read them.
        self._errors: dict[str, int] = {}
        self._first_errors: dict[str, int] = {}
        self.stuck: list[Stuck] = []
        # How many listings were due, by device and outcome: `ok`, `too_many` or `failed`.
        self.listings: Counter[tuple[str, str]] = Counter()

    def note(self, snapshot: Snapshot) -> None:
        """Take the error counters from a snapshot, so that this class never reads sysfs."""
        errors = {device.name: _fatal_errors(device) for device in snapshot.devices}
        self._first_errors = errors | self._first_errors
        self._errors = errors

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._config.jobs.interval)
            await self._worker.call(self.poll)

    def close(self) -> None:
        self._worker.shutdown()

    def poll(self) -> None:
        """Blocks. A device that hangs or has gone is skipped."""
        errors, due_before = self._errors, self._clock.monotonic() - _MIN_QUERY_SECONDS
        for name, amount in errors.items():
            own = self._watched[name]
            if own.errors is None:
                own.errors = self._first_errors[name]
            if amount > own.errors and own.listed_at <= due_before:
                self._query(name, own, is_listing=True)
                own.errors = amount
            elif own.failed != own.stuck or (own.failed and own.checked_at <= due_before):
                self._query(name, own, is_listing=False)
            own.errors = min(own.errors, amount)  # The counters were reset.
        found = [(name, pair.thread) for name in errors for pair in self._watched[name].stuck]
        threads = {thread for _, thread in found if thread and self._config.jobs.enabled}
        jobs = {thread: owner.job for thread, owner in self._owners.of(threads).items()}
        counts = Counter((name, jobs.get(thread or 0)) for name, thread in found)
        self.stuck = [Stuck(*key, amount) for key, amount in counts.items()]

    def _query(self, name: str, own: _Watched, *, is_listing: bool) -> None:
        own.checked_at, outcome = self._clock.monotonic(), "ok"
        try:
            with closing(Netlink()) as link:
                index = link.devices()[name]
                limit = self._config.queue_pairs.max_listed
                if is_listing and link.count_queue_pairs(index) > limit:
                    outcome = "too_many"
                if is_listing and outcome == "ok":
                    failed = link.failed_queue_pairs(index)
                else:
                    failed = {pair for pair in own.failed if link.is_still_failed(index, pair)}
        except (OSError, KeyError):
            failed, outcome = set(), "failed"
        own.failed, own.stuck = failed, failed & own.failed
        if is_listing:
            own.listed_at = own.checked_at
            if outcome != "ok" and not self.listings[name, outcome]:
                log.warning("the queue pairs of %s were not listed: %s", name, _WHY[outcome])
            self.listings = self.listings + Counter([(name, outcome)])


_WHY = {
    "too_many": "there are more than queue_pairs.max_listed",
    "failed": "RDMA netlink did not answer for it",
}


def _fatal_errors(device: Device) -> int:
    folders = device.hw_counters, *(port.hw_counters for port in device.ports)
    return sum(counters.get(name, 0) for counters in folders for name in FATAL_COUNTERS)
