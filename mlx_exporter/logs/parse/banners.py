"""Gives perftest's failures the device from their run's banner.

A run opens at its banner, or without one at its heading, and ends at a result row or the next
banner. When perftest is redirected its buffered banner comes *after* the failure, so a banner
that follows a failure outside any run belongs to that failure and opens nothing.
"""

import re
from collections.abc import Reversible
from typing import Literal

import msgspec

from mlx_exporter.logs.parse.limits import MAX_PERFTEST_HOSTS, WINDOW_BYTES
from mlx_exporter.logs.parse.origin import origin_of
from mlx_exporter.logs.parse.records import Mark, Report

# Size, iterations and at least two decimals; `inf` comes from a run that completed nothing.
_RESULT_ROW = re.compile(r"(?<!\S)\d{1,12}\s++\d{1,12}(?:\s++(?:\d++\.\d++|inf|-?nan)){2}")
_ROW_REACH = 500


class Progress(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """How far one host's run has got."""

    # "failed": failures outside any run. "late": their banner has come, and its heading has not.
    phase: Literal["open", "failed", "late"]
    offset: int
    device: str | None = None


class Banners(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The latest run of each host in a log."""

    by_host: dict[str, Progress] = {}
    # Up to this offset result rows, which have no anchor, must be looked for. 0 with no open run.
    watch_until: int = 0

    def failure(self, error: Report, prefix: str, offset: int) -> None:
        host, run = self._current(prefix, offset)
        error.awaits_banner = not (run and run.phase == "open")
        if run and run.phase == "open":
            error.device = error.device or run.device
            return
        if run and run.phase == "failed":
            run.offset = offset
        else:
            self._start(host, Progress("failed", offset))

    def banner(self, mark: Mark, pending: Reversible[Report]) -> None:
        host, run = self._current(mark.prefix, mark.offset)
        if not run or run.phase != "failed":
            self._start(host, Progress("open", mark.offset, mark.device))
            return
        run.phase = "late"
        for error in reversed(pending):
            if error.awaits_banner and (error.origin.short_host or "") == host:
                error.awaits_banner = False
                if mark.offset - error.offset <= WINDOW_BYTES:
                    error.device = error.device or mark.device

    def heading(self, mark: Mark) -> None:
        host, run = self._current(mark.prefix, mark.offset)
        if run and run.phase == "late":
            del self.by_host[host]
        elif not run or run.phase == "failed":
            self._start(host, Progress("open", mark.offset))

    def watch(self, text: str, offset: int) -> None:
        if offset > self.watch_until:
            self.watch_until = 0
        elif row := _RESULT_ROW.search(text, 0, _ROW_REACH):
            host = origin_of(text[: row.start()]).short_host or ""
            if (run := self.by_host.get(host)) and run.phase == "open":
                del self.by_host[host]
            if all(run.phase != "open" for run in self.by_host.values()):
                self.watch_until = 0

    def _current(self, prefix: str, offset: int) -> tuple[str, Progress | None]:
        host = origin_of(prefix).short_host or ""
        run = self.by_host.get(host)
        return host, run if run and offset - run.offset <= WINDOW_BYTES else None

    def _start(self, host: str, run: Progress) -> None:
        self.by_host.pop(host, None)
        self.by_host[host] = run
        if len(self.by_host) > MAX_PERFTEST_HOSTS:
            del self.by_host[next(iter(self.by_host))]
        if run.phase == "open":
            self.watch_until = run.offset + WINDOW_BYTES
