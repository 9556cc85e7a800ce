"""One probe at a time on a host, whether the exporter or `mlx-exporter probe` runs it."""

import asyncio
import os
import socket
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from mlx_exporter.probes.result import AbandonedError, Skip

_POLL_SECONDS = 0.25


@asynccontextmanager
async def host_turn(sysfs: Path, patience_seconds: float) -> AsyncIterator[None]:
    """The lock is an abstract socket's name: it needs no file, and dies with its holder."""
    name = f"\0mlx-exporter-probe-{zlib.crc32(os.fsencode(sysfs)):08x}"
    deadline = time.monotonic() + patience_seconds
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            with suppress(OSError):
                lock.bind(name)
                break
            if time.monotonic() > deadline:
                raise AbandonedError(Skip.ANOTHER_PROBE)
            await asyncio.sleep(_POLL_SECONDS)
        yield
