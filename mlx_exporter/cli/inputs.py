"""The logs in the files and folders that are named on the command line."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator

from mlx_exporter.cli.unpacking import Log, Problem, Unpacker
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.wording import printable

STDIN = "-"
_YEAR_2005 = 1_104_537_600


class Inputs:
    """Gives one log after another. Whatever is not read goes to `report`, with the reason."""

    def __init__(self, report: Callable[[Problem], None], advance: Callable[[int], None]) -> None:
        self._report = report
        self._advance = advance
        self._seen: set[tuple[int, int]] = set()

    def logs(self, name: str) -> Iterator[Log]:
        if name == STDIN or not os.path.isdir(name):
            yield from self._file(name, is_named=True)
            return
        folders = [name]
        while folders:
            try:
                with os.scandir(folder := folders.pop()) as listing:
                    entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
            except OSError as error:
                self._fail(folder, error)
                continue
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False) and self._is_a_log(entry):
                    yield from self._file(entry.path, is_named=False)
            folders += [e.path for e in reversed(entries) if e.is_dir(follow_symlinks=False)]

    def _is_a_log(self, entry: os.DirEntry[str]) -> bool:
        try:
            status = entry.stat()
        except OSError as error:
            why = f"cannot be read: {error.strerror}"
            self._report(Problem(entry.path, why, is_failure=not entry.is_symlink()))
            return False
        if not stat.S_ISREG(status.st_mode):
            why = "is a link to a folder" if stat.S_ISDIR(status.st_mode) else "is a special file"
        elif (status.st_dev, status.st_ino) in self._seen:
            why = "was read under another name"
        else:
            return True
        self._report(Problem(entry.path, why, is_failure=False))
        return False

    def _file(self, name: str, *, is_named: bool) -> Iterator[Log]:
        try:
            with open(0 if name == STDIN else name, "rb", closefd=name != STDIN) as file:
                status = os.fstat(file.fileno())
                self._seen.add((status.st_dev, status.st_ino))
                if file.isatty():
                    print("Paste the log, then press Ctrl-D on a new line.", file=sys.stderr)
                unpacker = Unpacker(self._report, self._advance)
                yield from unpacker.logs(name, file, status.st_mtime, is_named=is_named)
        except OSError as error:
            self._fail(name, error)

    def _fail(self, name: str, error: OSError) -> None:
        self._report(Problem(name, f"cannot be read: {error.strerror}"))


def written(log: Log) -> WriteTime:
    """This gives a year to dates that have none. Some archivers set every time to 1970 or 1980."""
    now = time.time()
    return WriteTime(log.modified if _YEAR_2005 < log.modified < now else now, zone=Clock().zone())


def shown(name: str) -> str:
    return "standard input" if name == STDIN else printable(name)
