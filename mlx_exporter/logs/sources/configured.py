"""Which sources run, as the configuration changes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from mlx_exporter.config.logs import FileLog, JobsLog, JournalLog, Log
from mlx_exporter.logs.sources.base import Save, Sink, Source
from mlx_exporter.logs.sources.claims import Claims, KernelLog
from mlx_exporter.logs.sources.files.source import FileSource, globs_of
from mlx_exporter.logs.sources.journal import JournalSource
from mlx_exporter.logs.sources.kmsg import KmsgSource
from mlx_exporter.logs.sources.positions import (
    GLOBS,
    JOBS,
    Cursor,
    FilesPosition,
    GlobsPosition,
    OutputPosition,
    Position,
)
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks

# The `jobs` source is built by the caller, so that `logs` need not know about jobs.
NewJobsSource = Callable[[JobsLog, Sink, Mapping[str, Position], Claims], Source]


class Sources:
    """The configured sources, and the positions of those that have been removed.

    A source whose entry is unchanged keeps running through a reload, with its files open. A removed
    source's positions are kept until its counters are dropped. So it counts nothing twice if it is
    configured again, and neither does a source that takes its place.
    """

    def __init__(
        self,
        saved: Mapping[str, dict[str, Position]],
        kernel: KernelLog,
        clock: Clock,
        new_jobs_source: NewJobsSource,
    ) -> None:
        # Replaced whole, as scrapes read it from their own thread.
        self.sources: tuple[Source, ...] = ()
        self._entries: dict[str, tuple[Log, Source]] = {}
        # The positions of each source that is not running. At start-up that is all of them.
        self._stopped = dict(saved)
        self._kernel = kernel
        self._clock = clock
        self._claims = Claims()
        self._new_jobs_source = new_jobs_source

    def renames(self, entries: Sequence[Log], previous: Collection[str]) -> dict[str, str]:
        """The new name of each source that `entries` renames. `previous` were configured last."""
        renamed: dict[str, str] = {}
        removed = sorted(set(previous) - {entry.name for entry in entries})
        for entry in entries:
            names = [name for name in self._earlier_names(entry, removed) if name not in renamed]
            if names:
                renamed[names[0]] = entry.name
        return renamed

    def configure(
        self,
        entries: Sequence[Log],
        sink_for: Callable[[Log], Sink],
        tasks: Tasks | None,
        renamed: Mapping[str, str],
    ) -> None:
        """Without `tasks` nothing runs, and the caller steps the sources.

        `renamed` is what `renames` returned. The positions of a source that is removed, and not
        renamed, reach other sources through `Claims`.
        """
        before, self._entries = self._entries, {}
        files = {entry.name: entry for entry in entries if isinstance(entry, FileLog)}
        self._claims.has_shared_source = any(entry.scope == "shared" for entry in files.values())
        for name, (entry, source) in before.items():
            if entry not in entries:
                if tasks:
                    tasks.stop(f"log source {name}")
                self._stopped[name] = source.positions()
                source.close()
        for name, new_name in renamed.items():
            self._stopped[new_name] = self._stopped.pop(name)
        rereading = {name for name, entry in files.items() if entry.start_at == "beginning"}
        self._claims.leave(self._left_cursors(files), {own.name for own in entries} - rereading)
        for entry in entries:
            old_entry, old = before.get(entry.name, (None, None))
            source = old if old and old_entry == entry else self._build(entry, sink_for(entry))
            self._entries[entry.name] = entry, source
            if old and source is not old:
                source.read_bytes, source.failures = old.read_bytes, old.failures
            if tasks and source is not old:
                tasks.start(f"log source {entry.name}", source.run, on_failure=source.note_failure)
        self.sources = tuple(source for _, source in self._entries.values())

    def positions(self, name: str, streams: Collection[str] | None = None) -> dict[str, Position]:
        if name in self._entries:
            return self._entries[name][1].positions(streams)
        return self._stopped.get(name, {})

    def forget(self, name: str) -> None:
        self._stopped.pop(name, None)

    def _earlier_names(self, entry: Log, removed: Sequence[str]) -> list[str]:
        """There is one `jobs` source, under any name. A file source is known by its globs."""
        if isinstance(entry, JobsLog):
            others = (name for name in (*self._entries, *self._stopped) if name != entry.name)
            return [name for name in others if JOBS in self.positions(name, [JOBS])]
        is_new = entry.name not in self._entries and not self._stopped.get(entry.name)
        if isinstance(entry, FileLog) and entry.start_at == "end" and is_new:
            globs = set(globs_of(entry))
            return [name for name in removed if globs & _patterns(self.positions(name, [GLOBS]))]
        return []

    def _left_cursors(self, files: Mapping[str, FileLog]) -> Iterator[Cursor]:
        """The cursors of the stopped sources, except for one that resumes with all its globs."""
        for name, positions in self._stopped.items():
            resumes = name in files and _patterns(positions) <= set(globs_of(files[name]))
            for at in positions.values():
                if isinstance(at, FilesPosition) and not resumes:
                    yield from at.cursors
                # A cursor has no checksum where another source counted its file.
                elif isinstance(at, OutputPosition) and at.cursor.tail is not None:
                    yield at.cursor

    def _build(self, entry: Log, sink: Sink) -> Source:
        saved = self._stopped.pop(entry.name, {})
        if isinstance(entry, FileLog):
            for other in self._stopped.values() if saved else ():
                for stream, position in _newer_positions(saved, other).items():
                    saved[stream] = position
                    sink.moved(stream, Save.NOW)
            return FileSource(entry, sink, saved, self._claims, self._clock)
        if isinstance(entry, JobsLog):
            return self._new_jobs_source(entry, sink, saved, self._claims)
        if isinstance(entry, JournalLog):
            return JournalSource(entry, sink, saved, self._kernel, self._clock)
        return KmsgSource(entry, sink, saved, self._kernel, self._clock)


def _newer_positions(own: dict[str, Position], other: dict[str, Position]) -> dict[str, Position]:
    """The positions that `other` reached in this source's logs, if it read them more recently.

    That happens when a source is removed, and comes back after another has read its logs.
    """
    if _last_read(other) <= _last_read(own):
        return {}
    is_covered = _patterns(other) <= _patterns(own)
    return {name: at for name, at in other.items() if _counted(at) and (is_covered or name in own)}


def _counted(position: Position) -> bool:
    """Whether this is the position of a file source in a log that it counted itself."""
    return isinstance(position, FilesPosition) and not any(c.is_muted for c in position.cursors)


def _last_read(positions: dict[str, Position]) -> tuple[int, int]:
    """The newest modification time of a file that was read, and the offset in that file."""
    files = (at for at in positions.values() if isinstance(at, FilesPosition))
    return max(((c.seen[1], c.offset) for at in files for c in at.cursors), default=(0, 0))


def _patterns(positions: dict[str, Position]) -> set[str]:
    globs = positions.get(GLOBS)
    return set(globs.patterns if isinstance(globs, GlobsPosition) else ())
