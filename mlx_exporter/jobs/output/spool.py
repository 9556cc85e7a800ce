"""The folder in which the Epilog leaves a job's faults, for outputs that the exporter cannot read.

Root writes one file for each run that had faults, or that appended to such a run's output. It holds
decoded fields and no text of the job.
"""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import BY_FAILURE
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.jobs.output.output import Output
from mlx_exporter.logs.parse.fault import Fault, Kind
from mlx_exporter.logs.sources.positions import Cursor

# Faults of one output that differ in more than their time.
_MOST_FAULTS = 10_000
_MAX_BYTES = 16 * 1024 * 1024
_CODES: dict[Kind, Container[str]] = {"completion": BY_NAME, "event": EVENTS, "setup": BY_FAILURE}


class Spooled(msgspec.Struct):
    """One output of a run. The paths are as `stored` gives them."""

    job: str
    path: str
    # At the end of what was read.
    cursor: Cursor
    output: Output
    faults: list[Fault]
    # How many faults did not fit.
    left_out: int


def folded(faults: Iterable[Fault]) -> tuple[list[Fault], int]:
    """The last of each set of like faults, with the set's count, and how many did not fit."""
    by_kind: dict[Fault, Fault] = {}
    left_out = 0
    for fault in faults:
        origin = fault.origin
        kind = replace(
            fault,
            writer=origin._replace(pid=None, rank=None, own_pid=None),
            **dict.fromkeys(("time", "line", "qp_number", "cqe")),
            **dict.fromkeys(("timestamp", "count", "offset"), 0),
        )
        if (before := by_kind.get(kind)) or len(by_kind) < _MOST_FAULTS:
            count = fault.count + (before.count if before else 0)
            by_kind[kind] = replace(fault, writer=origin, count=count)
        else:
            left_out += fault.count
    return list(by_kind.values()), left_out


def changed_at(folder: str) -> dict[str, float] | None:
    """When each of the spool's files was written. None if there is no spool. Blocks."""
    try:
        with os.scandir(folder) as entries:
            return dict(_times(entries))
    except OSError:
        return None


def _times(entries: Iterable[os.DirEntry[str]]) -> Iterator[tuple[str, float]]:
    for entry in entries:
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            is_roots = status.st_uid == 0 and stat.S_ISREG(status.st_mode)
            if is_roots and entry.name.endswith(".json"):
                yield entry.path, status.st_ctime


def latest_cursors(folder: str) -> dict[str, Cursor]:
    """How far each output in the spool has been read, by its resolved path. Blocks."""
    cursors: dict[str, Cursor] = {}
    for path, _ in sorted((changed_at(folder) or {}).items(), key=lambda file: file[1]):
        with suppress(OSError, ValueError):
            cursors |= {own.cursor.stream: own.cursor for own in read(path)}
    return cursors


def read(path: str) -> list[Spooled]:
    """Raises OSError, or ValueError for a file that this release did not write. Blocks."""
    with open(path, "rb") as file:
        outputs = msgspec.json.decode(file.read(_MAX_BYTES), type=list[Spooled])
    for fault in (fault for output in outputs for fault in output.faults):
        if fault.code not in _CODES[fault.kind]:
            raise ValueError(f"{fault.code!r} is not known")
    return outputs
