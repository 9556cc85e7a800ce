"""Metrics of the exporter itself: its use of resources, and its reloads."""

import errno
import mmap
import os
import resource
import time
from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.host.sysfs import read_text
from mlx_exporter.metrics.families import family
from mlx_exporter.runtime.clock import Clock

_DESCRIPTORS = "/proc/self/fd"


class ProcessCollector:
    """Exports the standard `process_` metrics.

    prometheus-client's own collector always lists the open descriptors, of which there can be
    thousands, and exports nothing once they have run out.
    """

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at

    def collect(self) -> Iterator[Metric]:
        pages = (read_text("/proc/self/statm") or "").split()
        resident = int(pages[1]) * mmap.PAGESIZE if pages else None
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        for name, help_text, value in (
            ("process_cpu_seconds_total", "User and system CPU time.", time.process_time()),
            ("process_resident_memory_bytes", "Resident memory.", resident),
            ("process_start_time_seconds", "When the exporter started.", self._started_at),
            ("process_open_fds", "Open files and sockets.", _open_descriptors(limit)),
            ("process_max_fds", "The limit on open files and sockets.", limit),
        ):
            yield family(name, help_text, [({}, value)])


def _open_descriptors(limit: int) -> int | None:
    try:
        # From Linux 6.2 on, the folder's size is the count. A listing includes its own descriptor.
        return os.stat(_DESCRIPTORS).st_size or len(os.listdir(_DESCRIPTORS)) - 1
    except OSError as error:
        return limit if error.errno == errno.EMFILE else None


class Reloads:
    """Whether the configuration in use is the one on disk. The start counts as a good reload."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.note_success()

    def note_success(self) -> None:
        self._is_current, self._succeeded_at = True, self._clock.time()

    def note_failure(self) -> None:
        self._is_current = False

    def collect(self) -> Iterator[Metric]:
        yield family(
            "mlx_config_last_reload_successful",
            "Whether the last reload succeeded. At 0, an earlier configuration is still in use.",
            [({}, self._is_current)],
        )
        yield family(
            "mlx_config_last_reload_success_timestamp_seconds",
            "When the configuration in use was read.",
            [({}, self._succeeded_at)],
        )
