"""How far each kind of source has read a stream. These structs are saved, so names must stay."""

import os
from typing import Annotated, Literal
from urllib.parse import quote_from_bytes, unquote_to_bytes

import msgspec

_Size = Annotated[int, msgspec.Meta(ge=0)]
Key = tuple[int, int]  # Device and inode.
Signature = tuple[_Size, int]  # Size and modification time.
UNREAD: Signature = (0, 0)


class Cursor(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """How far a file has been read, and how to tell that it still holds what was read."""

    key: Key
    path: str
    # The path under which the log is written, which rotation does not change.
    stream: str
    # Tells a new file from a deleted one whose inode it took. 0 where the file system has none.
    generation: int = 0
    # The modification time when first seen or last found truncated. It puts a log's files in order.
    age: int = 0
    # In an archive, this and the checksums are of its uncompressed content.
    offset: _Size = 0
    # Checksums of the first line and of the bytes before `offset`. None where not known.
    head: int | None = None
    tail: int | None = None
    # The file's size and modification time when it was last read to its end.
    seen: Signature = UNREAD
    # The file is a copy made by `copytruncate`, so its last line may continue in the next file.
    is_copy: bool = False
    # The log was started again without a rotation, as by a job that was requeued.
    is_restart: bool = False
    # Another source reads this file too, and counts it.
    is_muted: bool = False
    missing_since: float | None = None

    @property
    def is_live(self) -> bool:
        return self.path == self.stream and self.missing_since is None


class _Position(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FilesPosition(_Position, frozen=True, tag="files"):
    """The files of one log."""

    cursors: tuple[Cursor, ...]


class GlobsPosition(_Position, frozen=True, tag="globs"):
    # The globs whose existing files have been given a starting position.
    patterns: tuple[str, ...] = ()
    # Set if some existing files could not be given a starting position. A file that is found later,
    # and was last changed before this time, is read from its end.
    old_before: float = 0


class KmsgPosition(_Position, frozen=True, tag="kmsg"):
    boot_id: str = ""
    # The number of the last record read. Sequence numbers restart at boot.
    sequence: int = -1


class JournalPosition(_Position, frozen=True, tag="journal"):
    # The cursor of the last entry read. Empty: start at the first entry. None: not chosen yet.
    cursor: str | None = None


# Who writes to an output, going by its name: this job alone, perhaps others, or surely other tasks.
Writers = Literal["own", "unsure", "shared"]


class RunRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """What scontrol said of a run."""

    owner: int
    start: float
    nodes: frozenset[str] = frozenset()
    outputs: tuple[tuple[str, Writers], ...] = ()
    # How often the job has been requeued.
    restarts: int = 0


class RunPosition(_Position, frozen=True, tag="run"):
    """One run of a Slurm job, with the times at which this host saw it begin and end."""

    job: str
    seen: float
    ended: float | None = None
    # False until scontrol confirms it, for a job that was gone before its steps could be seen.
    is_batch_host: bool = True
    # Its batch step began while the exporter watched, so `seen` is when its script started.
    is_seen_at_start: bool = False
    record: RunRecord | None = None


class OutputPosition(_Position, frozen=True, tag="output"):
    """A job's output, and the run for which it was last read."""

    job: str
    seen: float
    cursor: Cursor
    restarts: int = 0


class JobsPosition(_Position, frozen=True, tag="jobs"):
    # The spool's files of this time and before have been taken.
    spooled_until: float
    # The folders of the pods that have used an adapter.
    pods: frozenset[str] = frozenset()


Position = (
    FilesPosition
    | GlobsPosition
    | KmsgPosition
    | JournalPosition
    | RunPosition
    | OutputPosition
    | JobsPosition
)
# The streams that are not named after a file.
GLOBS, KMSG, JOURNAL, JOBS = "globs", "kmsg", "journal", "jobs"


def stored(path: str) -> str:
    """A path as JSON can hold it: a file's name need not be UTF-8."""
    return path if path.isascii() else "?" + quote_from_bytes(os.fsencode(path))


def restored(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text[1:])) if text.startswith("?") else text
