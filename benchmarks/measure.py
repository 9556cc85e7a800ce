"""What the benchmarks measure, and how they judge it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tests.support.server import Server

S = TypeVar("S", bound=Server)


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def at_least(self, what: str, value: float, limit: float) -> None:
        self._judge(f"{what}: {value:.3g}, at least {limit:g}", value >= limit)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self._judge(f"{what}: {value:.3g}, at most {limit:g}", value <= limit)

    def tenfold(self, what: str, ratio: float) -> None:
        """Linear growth gives 10. The margin is for a large run that is made only once."""
        self.at_most(f"{what} at ten times the size, of the usual", ratio, 15)

    def exactly(self, what: str, value: float, expected: float) -> None:
        if value != expected:
            self._judge(f"{what}: {value:.0f}, not {expected:.0f}", False)

    def _judge(self, text: str, is_met: bool) -> None:
        print(f"  {'met   ' if is_met else 'MISSED'} {text}", flush=True)
        self.missed += not is_met


@contextmanager
def running(server: S) -> Iterator[S]:
    try:
        yield server.start()
    finally:
        server.stop()


def cpu_seconds(server: Server) -> float:
    """User and system time of all threads, from the process's CPU clock, which counts in ns."""
    return time.clock_gettime(~server.process.pid << 3 | 2)


def memory_mib(server: Server, *, peak: bool = False) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)[0]) / 1024
