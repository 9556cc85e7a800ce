"""Reads the outputs of Slurm jobs.

These files are not rotated, so no folder is listed, and only the paths that Slurm gave are looked
at. They are polled: a busy job would cause an inotify event for each line.
"""

import asyncio
import errno
import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.jobs.output.output import Output, start_of_dated_lines, start_of_run
from mlx_exporter.logs.sources.base import Source
from mlx_exporter.logs.sources.claims import Claims
from mlx_exporter.logs.sources.files.content import Handles, OpenFile, key_of, signature_of
from mlx_exporter.logs.sources.files.reader import LogReader
from mlx_exporter.logs.sources.positions import (
    Cursor,
    OutputPosition,
    Position,
    RunPosition,
    RunRecord,
    restored,
    stored,
)
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

_MOST_FINISHED = 1000
# Slurm creates the output just after the cgroup, or else ends the job.
_CREATED_WITHIN_SECONDS = 5
# A run that outlives these did not die of what its file held when it was first looked at.
_FIRST_SECONDS = 10
# A job's output is written on its batch host, so no more of it comes long after its cgroup is gone.
_LAST_LINES_SECONDS = 10
# A `shared` source has had the time to find a job's output, or a hook's link to it.
_SHARED_WITHIN_SECONDS = 30


class NotOwnedError(OSError):
    pass


class Wanted(NamedTuple):
    """A path to follow, and the latest run that writes to it."""

    run: RunPosition
    record: RunRecord
    output: Output


class Places:
    """How far each output has been read, by its resolved path.

    The latest finished outputs are kept too. Another run may append to one, and the spool may offer
    its errors again.
    """

    def __init__(self, saved: Mapping[str, Position], on_change: Callable[[str], None]) -> None:
        # Those that finished last come last.
        self._by_stream: dict[str, OutputPosition] = {}
        self._on_change = on_change
        places = (at for at in saved.values() if isinstance(at, OutputPosition))
        for at in sorted(places, key=lambda at: at.seen):
            path = restored(at.cursor.path)
            self._by_stream[path] = replace(at, cursor=replace(at.cursor, path=path, stream=path))

    def get(self, stream: str) -> OutputPosition | None:
        return self._by_stream.get(stream)

    def put(self, place: OutputPosition) -> None:
        self._by_stream[place.cursor.stream] = place
        self._on_change(stored(place.cursor.stream))

    def finish(self, stream: str) -> None:
        if place := self._by_stream.pop(stream, None):
            self._by_stream[stream] = place

    def trim(self, runs: Iterable[RunPosition]) -> list[str]:
        """Forget the outputs that finished longest ago, and return their streams."""
        current = {(run.job, run.seen) for run in runs}
        finished = [
            path for path, at in self._by_stream.items() if (at.job, at.seen) not in current
        ]
        for stream in finished[:-_MOST_FINISHED]:
            del self._by_stream[stream]
        return list(map(stored, finished[:-_MOST_FINISHED]))

    def positions(self, streams: Collection[str] | None) -> dict[str, Position]:
        wanted = self._by_stream if streams is None else map(restored, streams)
        return {
            (name := stored(path)): replace(at, cursor=replace(at.cursor, path=name, stream=name))
            for path in wanted
            if (at := self._by_stream.get(path))
        }


def _is_of(place: OutputPosition | None, run: RunPosition) -> bool:
    return place is not None and (place.job, place.seen) == (run.job, run.seen)


class Follower:
    """Reads the outputs of one user on one mount, through a thread of its own."""

    def __init__(
        self,
        source: Source,
        owner: int,
        places: Places,
        claims: Claims,
        clock: Clock,
        on_problem: Callable[[str, str], None],
    ) -> None:
        # By the path that Slurm gave. It is replaced whole, through `want`.
        self.wanted: Mapping[str, Wanted] = {}
        self.is_changed = asyncio.Event()
        # What is known of each resolved path that is being followed.
        self.outputs: dict[str, Output] = {}
        # All that was written before this time has been read, or cannot be.
        self.read_until = 0.0
        self.worker = Worker("job-output")
        self._source = source
        self._owner = owner
        self._places = places
        self._claims = claims
        self._clock = clock
        self._on_problem = on_problem
        self._handles = Handles(clock)
        self._reader = LogReader(source, claims, self.worker, self._handles, None, clock)
        self._looked_at: Mapping[str, Wanted] = {}
        self._streams: dict[str, str] = {}
        # By path, where the text that may be an earlier run's ended at the first look.
        self._first_ends: dict[str, Cursor] = {}

    @property
    def is_idle(self) -> bool:
        return not (self.wanted or self._looked_at or self.worker.busy_seconds)

    def want(self, wanted: Mapping[str, Wanted]) -> None:
        if wanted != self.wanted:
            self.wanted = wanted
            self.is_changed.set()

    async def look(self, *, is_whole: bool, seconds: float) -> bool:
        """Look at all paths or at those that changed, and read for a while. True if more is due."""
        self.is_changed.clear()
        now, wanted, before = self._clock.time(), self.wanted, self._looked_at
        self._looked_at = wanted
        self._finish(before.keys() - wanted.keys())
        due = {path: own for path, own in wanted.items() if is_whole or before.get(path) != own}
        for path, found in (await self.worker.call(self._find_all, due) if due else {}).items():
            if isinstance(found, OSError):
                self._report(path, due[path].run, found)
            elif found and path in self.wanted:
                self._follow(path, due[path], *found)
        deadline = self._clock.monotonic() + seconds
        while self._reader.has_work and self._clock.monotonic() < deadline:
            await self._reader.take_turn()
        if self._reader.has_work:
            return True
        self._reader.release_buffer()
        if is_whole:
            self.read_until = now
        return False

    def close(self) -> None:
        self._claims.release(self._source.name, self.outputs)
        self.worker.submit(self._handles.close_all)
        self.worker.shutdown()

    def _finish(self, paths: Collection[str]) -> None:
        for path in paths:
            self._first_ends.pop(path, None)
        streams = {self._streams.pop(path, "") for path in paths}
        for stream in streams.intersection(self.outputs).difference(self._streams.values()):
            self._source.sink.close(stored(stream))
            self._claims.release(self._source.name, [stream])
            self._places.finish(stream)
            del self.outputs[stream]
            self._drop_cursor(stream)

    def _drop_cursor(self, stream: str) -> None:
        place = self._places.get(stream)
        if place and self._reader.cursors.pop(key := place.cursor.key, None):
            self._reader.unread.discard(key)
            self.worker.submit(self._handles.close, key)

    def _follow(self, path: str, wanted: Wanted, cursor: Cursor, status: os.stat_result) -> None:
        (run, record, output), stream, claims = wanted, cursor.stream, self._claims
        if self._streams.get(path, stream) != stream:
            self._finish([path])
        self._streams[path], self.outputs[stream] = stream, output
        if claims.is_left_to_another(self._source.name, stream, cursor.key):
            # The cursor keeps up, in case the other source is removed.
            size, seen = status.st_size, signature_of(status)
            cursor = replace(cursor, offset=size, seen=seen, tail=None)
        # The reader finishes a last line that has no end only in a file that is no longer live.
        if cursor.missing_since != run.ended:
            cursor = replace(cursor, missing_since=run.ended)
        place = self._places.get(stream)
        if not place or place.cursor.key != cursor.key:
            self._drop_cursor(stream)
        if place != (now := OutputPosition(run.job, run.seen, cursor, record.restarts)):
            self._places.put(place := now)
        self._reader.cursors[cursor.key] = place.cursor
        if claims.has_shared_source and 0 <= self._clock.time() - run.seen < _SHARED_WITHIN_SECONDS:
            return
        if cursor.seen != signature_of(status) or (run.ended and cursor.offset < status.st_size):
            self._reader.expect([cursor.key])

    def _report(self, path: str, run: RunPosition, error: OSError) -> None:
        cause = f"job {run.job}: {path!r}: {error.strerror}"
        has_run = (run.ended or self._clock.time()) > run.seen + _CREATED_WITHIN_SECONDS
        if isinstance(error, NotOwnedError):
            self._on_problem("output_not_owned", cause)
        elif not isinstance(error, FileNotFoundError):
            self._on_problem("output_unreadable", cause)
        elif path not in self._streams and has_run:
            self._on_problem("output_missing", cause)

    def _find_all(
        self, due: Mapping[str, Wanted]
    ) -> dict[str, tuple[Cursor, os.stat_result] | OSError | None]:
        found: dict[str, tuple[Cursor, os.stat_result] | OSError | None] = {}
        for path, wanted in due.items():
            try:
                found[path] = self._find(path, wanted)
            except OSError as error:
                found[path] = error
        return found

    def _find(self, path: str, wanted: Wanted) -> tuple[Cursor, os.stat_result] | None:
        """Where to read a path from. None if there is nothing to read. Blocks."""
        stream = self._streams.get(path, "")
        if not _is_of(self._places.get(stream), wanted.run):
            os.stat(path)  # The kernel gives up on a long chain of links, where Python overflows.
            stream = os.path.realpath(path)
        place = self._places.get(stream)
        is_same_run = _is_of(place, wanted.run)
        try:
            status = os.stat(stream)
        except FileNotFoundError:  # A file that the job moved or deleted is still open.
            if not (held := place and self._handles.status(place.cursor.key)):
                raise
            status = held
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_uid != self._owner:
            raise NotOwnedError(errno.EPERM, "it does not belong to the job's user")
        key, earlier = key_of(status), place.cursor if place else None
        if is_same_run and earlier and (earlier.key, earlier.seen) == (key, signature_of(status)):
            return earlier, status
        file = self._handles.get(key, stream)
        if is_same_run and earlier:
            has_same_start, ended = file.is_intact(status, earlier), wanted.run.ended
            # After a run's end its last lines may follow, or those of a run on another host.
            written = min(status.st_mtime, self._clock.time())  # A file server can be ahead.
            if ended is not None and written > ended + _LAST_LINES_SECONDS:
                return None
            # A run that had ended by the first look at its file may have done so long ago.
            is_over = earlier.missing_since or (ended and path not in self._streams)
            if is_over and not (has_same_start and status.st_size > earlier.offset):
                return None
            if has_same_start:
                return (earlier if earlier.key == key else replace(earlier, key=key)), status
        cursor = Cursor(key, stream, stream, file.generation, is_restart=True)
        offset = 0 if is_same_run else self._start_of(path, wanted, file, status, cursor)
        if offset is None:
            return None
        return replace(cursor, offset=offset, head=file.head(), tail=file.tail(offset)), status

    def _start_of(
        self, path: str, wanted: Wanted, file: OpenFile, status: os.stat_result, cursor: Cursor
    ) -> int | None:
        """Where a run's text begins. None until its first seconds have shown that. Blocks.

        A requeued job's run on another host may have left text with no sign of its end. What the
        file holds just after the start is taken for that, up to the lines dated within this run.
        But a run that dies at once may have written all of it.
        """
        (run, record, output), place = wanted, self._places.get(cursor.stream)
        earlier, first_end = place.cursor if place else None, self._first_ends.pop(path, None)
        if not 0 <= (run.ended or self._clock.time()) - run.seen < _FIRST_SECONDS:
            return start_of_run(file, status, output, record, first_end or earlier)
        offset = start_of_run(file, status, output, record, earlier)
        # No other host's run can have come between this one and one that is still followed.
        if run.ended or not run.is_seen_at_start or cursor.stream in self.outputs:
            return offset
        if not first_end:
            if not record.restarts or _has_no_other_hosts_text(place, wanted, file, status):
                return offset
            end = start_of_dated_lines(file, offset, status.st_size, output, self._clock.time())
            if end == offset:
                return offset
            first_end = replace(file.at_end(cursor, status), offset=end, tail=file.tail(end))
        self._first_ends[path] = first_end
        return None


def _has_no_other_hosts_text(
    place: OutputPosition | None, wanted: Wanted, file: OpenFile, status: os.stat_result
) -> bool:
    """Whether this host read the job's previous run, or has seen that each run truncates."""
    if not place or place.job != wanted.run.job:
        return False
    return place.restarts + 1 == wanted.record.restarts or not file.is_intact(status, place.cursor)
