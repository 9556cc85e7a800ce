"""The exporter's own cost, under the usual names.

prometheus-client's collector also lists the open descriptors, which with the counter files kept
open is a twelfth of a whole scrape.
"""

import mmap
import time
from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.host.sysfs import read_text
from mlx_exporter.metrics.families import family


class ProcessCollector:
    def __init__(self, started_at: float) -> None:
        self._started = started_at

    def collect(self) -> Iterator[Metric]:
        pages = (read_text("/proc/self/statm") or "").split()
        resident = int(pages[1]) * mmap.PAGESIZE if pages else None
        for name, help_text, value in (
            ("process_cpu_seconds_total", "User and system CPU time.", time.process_time()),
            ("process_resident_memory_bytes", "Resident memory.", resident),
            ("process_start_time_seconds", "When the exporter started.", self._started),
        ):
            yield family(name, help_text, [({}, value)])
