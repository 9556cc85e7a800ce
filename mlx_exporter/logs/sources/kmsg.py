"""Follows the kernel log. The record format is in Linux's `Documentation/ABI/testing/dev-kmsg`."""

import asyncio
import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.logs.sources.base import (
    TURN_SECONDS,
    Problem,
    Save,
    Sink,
    Source,
    pause_after,
    readable,
)
from mlx_exporter.logs.sources.claims import KernelLog, current_boot_id
from mlx_exporter.logs.sources.positions import KMSG, KmsgPosition, Position
from mlx_exporter.runtime.clock import Clock

_RECORD = re.compile(rb"\d+,(\d+),(\d+),([^;\n]*);([^\n]*)")
_CALLER = re.compile(rb"caller=([TC]\d+)")
_RECORD_BYTES = 8192
_RETRY_SECONDS = 30


class KmsgRecord(NamedTuple):
    sequence: int
    microseconds: int
    line: bytes


def parse_record(raw: bytes) -> KmsgRecord | None:
    """Priority and facility are ignored: recent kernels dump CQEs at debug priority."""
    if not (record := _RECORD.match(raw)):
        return None
    # The prefix has dmesg's form. The caller id tells apart dumps that two CPUs interleave.
    caller = _CALLER.search(record[3])
    prefix = b"[0.0][%b] " % caller[1] if caller else b"[0.0] "
    return KmsgRecord(int(record[1]), int(record[2]), prefix + record[4] + b"\n")


class KmsgSource(Source):
    """Reads one record at a time, and knows from their numbers how many it has missed."""

    def __init__(
        self,
        config: KmsgLog,
        sink: Sink,
        saved: Mapping[str, Position],
        kernel: KernelLog,
        clock: Clock,
    ) -> None:
        super().__init__(config.name, sink)
        self._path = config.path
        self._kernel = kernel
        self._clock = clock
        position = saved.get(KMSG)
        self._position = position if isinstance(position, KmsgPosition) else KmsgPosition()

    def positions(self, streams: Collection[str] | None = None) -> dict[str, Position]:
        return {KMSG: self._position}

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except OSError as error:
                problem: Problem = (
                    "missing" if isinstance(error, FileNotFoundError) else "unreadable"
                )
                message = (
                    f"cannot read {self._path}: {error.strerror or error}; reading the kernel log "
                    "needs root or CAP_SYSLOG, and in a container the device itself"
                )
                self._report({problem: message}, is_reading=False)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self) -> None:
        descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if (boot_id := current_boot_id()) != self._position.boot_id:
                self.sink.close(KMSG)
                self._position = KmsgPosition(boot_id)
            self._report({}, is_reading=True)
            self._kernel.has_kmsg_reader = is_backlog = True
            while True:
                started = self._clock.monotonic()
                if self._read_some(descriptor, is_backlog, started + TURN_SECONDS):
                    await pause_after(self._clock.monotonic() - started)
                else:
                    is_backlog = False
                    await readable(descriptor)
        finally:
            self._kernel.has_kmsg_reader = False
            os.close(descriptor)

    def _read_some(self, descriptor: int, is_backlog: bool, deadline: float) -> bool:
        """Read a turn's worth of records, and tell whether there may be more."""
        now = self._clock.time()
        booted = now - self._clock.monotonic()
        while self._clock.monotonic() < deadline:
            try:
                raw = os.read(descriptor, _RECORD_BYTES)
            except BlockingIOError:
                return False
            except BrokenPipeError:
                continue  # Records were overwritten; the next sequence number says how many.
            if not (record := parse_record(raw)):
                raise OSError("it does not give kernel log records")
            # The kernel log's clock drifts over months, so it is used only for the records that
            # were there at the start.
            written = min(now, booted + record.microseconds / 1e6) if is_backlog else now
            self._take(record, written)
        return True

    def _take(self, record: KmsgRecord, written: float) -> None:
        position = self._position
        if record.sequence <= position.sequence:
            return
        if position.sequence >= 0 and (lost := record.sequence - position.sequence - 1):
            self.sink.drop("overwritten", lost)
            self.sink.skip(KMSG)
        self._position = KmsgPosition(position.boot_id, record.sequence)
        self.read_bytes += len(record.line)
        if self._kernel.claim(self.name, position.boot_id, record.microseconds):
            self.sink.feed(KMSG, record.line, written)
        self.sink.moved(KMSG, Save.NEXT)
