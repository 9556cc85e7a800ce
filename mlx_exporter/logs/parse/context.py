"""Remembers the earlier lines of a log that change the meaning of later ones.

`Banners` gives a perftest failure the device from its run's banner. `Echoes` recognises an NCCL
message that is printed again, as PyTorch does after `Last error:`.
"""

import re
import zlib
from collections.abc import Reversible
from itertools import islice
from typing import Literal

import msgspec

from mlx_exporter.logs.parse.limits import MAX_ECHO_DIGESTS, MAX_PERFTEST_HOSTS, WINDOW_BYTES
from mlx_exporter.logs.parse.messages import ContextLine, Message, PendingCompletion
from mlx_exporter.logs.parse.origin import origin_of

# perftest's result row: a size, iterations and at least two decimal numbers. `inf` comes from a run
# that completed nothing.
_RESULT_ROW = re.compile(r"(?<!\S)\d{1,12}\s++\d{1,12}(?:\s++(?:\d++\.\d++|inf|-?nan)){2}")
_ROW_REACH = 500


class PerftestRun(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The latest perftest run of one host."""

    # "open": its banner or heading has come. "failed": failures have come outside any run. "late":
    # the banner of those failures has come, and its heading has not.
    phase: Literal["open", "failed", "late"]
    offset: int
    device: str | None = None
    has_failed: bool = False


class Banners(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The latest perftest run of each host in a log.

    A run opens at its banner, or without one at its heading, and ends at a result row or the next
    banner. When perftest is redirected, its buffered banner comes *after* the failure. So a banner
    that follows a failure outside any run belongs to that failure, and opens no run.

    Runs can also overlap, as when a client and its server share a log. If a banner names another
    device while a run has neither failed nor finished, a failure may be either's, and gets none.
    """

    by_host: dict[str, PerftestRun] = {}
    # Result rows have no anchor, so every line is read up to this offset. 0 if no run is open.
    watch_until: int = 0

    def failure(self, error: PendingCompletion, prefix: str, offset: int) -> None:
        host, run = self._current(prefix, offset)
        error.awaits_banner = not (run and run.phase == "open")
        if run and run.phase == "open":
            error.device = error.device or run.device
            run.has_failed = True
            return
        if run and run.phase == "failed":
            run.offset = offset
        else:
            self._start(host, PerftestRun("failed", offset))

    def banner(self, context_line: ContextLine, pending: Reversible[PendingCompletion]) -> None:
        host, run = self._current(context_line.prefix, context_line.offset)
        if not run or run.phase != "failed":
            is_running = run and run.phase == "open" and not run.has_failed
            is_ambiguous = run and is_running and run.device != context_line.device
            device = None if is_ambiguous else context_line.device
            self._start(host, PerftestRun("open", context_line.offset, device))
            return
        run.phase = "late"
        for error in reversed(pending):
            if error.awaits_banner and (error.origin.short_host or "") == host:
                error.awaits_banner = False
                if context_line.offset - error.offset <= WINDOW_BYTES:
                    error.device = error.device or context_line.device

    def heading(self, context_line: ContextLine) -> None:
        host, run = self._current(context_line.prefix, context_line.offset)
        if run and run.phase == "late":
            del self.by_host[host]
        elif not run or run.phase == "failed":
            self._start(host, PerftestRun("open", context_line.offset))

    def watch(self, text: str, offset: int) -> None:
        if offset > self.watch_until:
            self.watch_until = 0
        elif row := _RESULT_ROW.search(text, 0, _ROW_REACH):
            host = origin_of(text[: row.start()]).short_host or ""
            if (run := self.by_host.get(host)) and run.phase == "open":
                del self.by_host[host]
            if all(run.phase != "open" for run in self.by_host.values()):
                self.watch_until = 0

    def _current(self, prefix: str, offset: int) -> tuple[str, PerftestRun | None]:
        host = origin_of(prefix).short_host or ""
        run = self.by_host.get(host)
        return host, run if run and offset - run.offset <= WINDOW_BYTES else None

    def _start(self, host: str, run: PerftestRun) -> None:
        self.by_host.pop(host, None)
        self.by_host[host] = run
        if len(self.by_host) > MAX_PERFTEST_HOSTS:
            del self.by_host[next(iter(self.by_host))]
        if run.phase == "open":
            self.watch_until = run.offset + WINDOW_BYTES


class Echoes(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The NCCL messages that a log has shown. Digests are kept, since an echo can come much later.

    A message whose host is not known matches the same message from any host.
    """

    # By `message_key`: whether the original has been seen. False if only an echo has, which happens
    # because stdout is buffered.
    has_original: dict[int, bool] = {}
    # By digest: the key under which the message was first seen with a known host.
    first_named: dict[int, int] = {}
    announced_at: int | None = None
    has_forgotten: bool = False

    def absorbs(self, completion: Message, digest: int, sibling: "Echoes | None") -> bool:
        """Note a message, and tell whether its fault has been reported before.

        `sibling` is of the job's other output: NCCL writes to stdout, and PyTorch to stderr.
        """
        host = origin_of(completion.prefix).short_host
        own = message_key(digest, host)
        for log in (self, sibling) if sibling else (self,):
            for key in own, digest if host else log.first_named.get(digest, own):
                if key in log.has_original:
                    if not completion.is_original:
                        return True
                    was_echoed, log.has_original[key] = not log.has_original[key], True
                    return was_echoed
        announced = (
            self.announced_at is not None and completion.offset - self.announced_at <= WINDOW_BYTES
        )
        # A message with neither `NCCL WARN` nor `Last error:` before it has had its prefix cut
        # away. It is not remembered, so each copy of it counts as an error.
        if completion.is_original or announced:
            self.has_original[own] = completion.is_original
            if host:
                self.first_named.setdefault(digest, own)
            if len(self.has_original) > MAX_ECHO_DIGESTS:
                self._forget_oldest()
        return False

    def _forget_oldest(self) -> None:
        """Forget many at once, because a dict gets slow if its first key is deleted repeatedly."""
        kept = dict(islice(self.has_original.items(), MAX_ECHO_DIGESTS // 8, None))
        self.first_named = {digest: key for digest, key in self.first_named.items() if key in kept}
        self.has_original, self.has_forgotten = kept, True


def message_key(digest: int, host: str | None) -> int:
    return zlib.crc32(host.encode(), digest) if host else digest
