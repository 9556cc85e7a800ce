"""Reads the files and folders named on the command line, and reports progress and omissions."""

import os
import stat
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console

from mlx_exporter.cli.terminal import console
from mlx_exporter.cli.unpacking import InputLog, InputProblem, Unpacker
from mlx_exporter.logs.parse.fault import Gap, GapReason
from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES, MAX_REPEATS
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.file_names import is_in_bundle
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.wording import plural, printable

STDIN = "-"
_YEAR_2005 = 1_104_537_600


class InputFiles:
    """Gives one log after another. Whatever is not read goes to `report`, with the reason."""

    def __init__(
        self, report: Callable[[InputProblem], None], advance: Callable[[int], None]
    ) -> None:
        self._note = report
        self._advance = advance
        self._seen: set[tuple[int, int]] = set()

    def logs(self, name: str) -> Iterator[InputLog]:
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

    def _report(self, problem: InputProblem) -> None:
        """A support bundle is full of binary files and links, and has its logs as text."""
        if problem.is_failure or not is_in_bundle(problem.name):
            self._note(problem)

    def _is_a_log(self, entry: os.DirEntry[str]) -> bool:
        try:
            status = entry.stat()
        except OSError as error:
            why = f"cannot be read: {error.strerror}"
            self._report(InputProblem(entry.path, why, is_failure=not entry.is_symlink()))
            return False
        if not stat.S_ISREG(status.st_mode):
            why = "is a link to a folder" if stat.S_ISDIR(status.st_mode) else "is a special file"
        elif (status.st_dev, status.st_ino) in self._seen:
            why = "was read under another name"
        else:
            return True
        self._report(InputProblem(entry.path, why, is_failure=False))
        return False

    def _file(self, name: str, *, is_named: bool) -> Iterator[InputLog]:
        try:
            with open(0 if name == STDIN else name, "rb", closefd=name != STDIN) as file:
                status = os.fstat(file.fileno())
                self._seen.add((status.st_dev, status.st_ino))
                if file.isatty():
                    print("Paste the log, then press Ctrl-D on a new line.", file=sys.stderr)
                unpacker = Unpacker(self._report, self._advance)
                for log in unpacker.logs(name, file, status.st_mtime, is_named=is_named):
                    yield log._replace(chunks=_with_line_feeds(log.chunks))
        except OSError as error:
            self._fail(name, error)

    def _fail(self, name: str, error: OSError) -> None:
        self._report(InputProblem(name, f"cannot be read: {error.strerror}"))


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In a log with no line feeds, carriage returns end the lines. In others they redraw one."""
    held = b""
    for chunk in chunks:
        held += chunk
        if b"\n" in chunk:
            yield held
            yield from chunks
            return
        if len(held) > MAX_LINE_BYTES:
            yield held.replace(b"\r", b"\n")
            held = b""
    yield held.replace(b"\r", b"\n")


def written(log: InputLog) -> WriteTime:
    """When a log was written, which gives a year to the dates that have none.

    An implausible file time is ignored, because some archivers set every time to 1970 or 1980.
    """
    now = time.time()
    return WriteTime(log.modified if _YEAR_2005 < log.modified < now else now, zone=Clock().zone())


def shown(name: str) -> str:
    return "standard input" if name == STDIN else printable(name)


_NAMED = 5
_GAPS: dict[GapReason, str] = {
    "long_line": f"over {MAX_LINE_BYTES // 1024} KiB: read in pieces",
    "too_many_repeats": f"repeated over {MAX_REPEATS:,} times: the rest are not counted",
    "forgotten": "may belong with a line too far away to be recognised, and so count in error",
}


class Omissions:
    """What could not be read, or was skipped.

    It names every failure, and a few skips per reason.
    """

    def __init__(self) -> None:
        self._failures: list[InputProblem] = []
        self._skips: Counter[str] = Counter()
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)
        self._gaps: Counter[GapReason] = Counter()
        self._incomplete: list[str] = []

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    @property
    def has_incomplete_dumps(self) -> bool:
        return bool(self._incomplete)

    def add_problem(self, problem: InputProblem) -> None:
        if problem.is_failure:
            self._failures.append(problem)
            return
        self._skips[problem.why] += 1
        if self._skips[problem.why] <= _NAMED:
            self._skipped[problem.why].append(shown(problem.name))

    def add_gap(self, gap: Gap, file: str) -> None:
        self._gaps[gap.reason] += 1
        if gap.reason == "incomplete_dump" and len(self._incomplete) < _NAMED:
            self._incomplete.append(f"{shown(file)}, line {gap.line}")

    def print(self, output: Console, *, is_first: bool) -> None:
        lines = [
            f"An incomplete dump at {place}: its last row, which holds the error, is missing."
            for place in self._incomplete
        ]
        if more := self._gaps["incomplete_dump"] - len(self._incomplete):
            lines.append(f"And {plural(more, 'more incomplete dump')}.")
        lines += [
            f"{plural(n, 'line')} {_GAPS[why]}." for why, n in self._gaps.items() if why in _GAPS
        ]
        for why, names in self._skipped.items():
            lines += [f"Skipped {name}, which {why}." for name in names]
            if more := self._skips[why] - len(names):
                lines.append(f"Skipped {plural(more, 'more file')} for that reason.")
        if lines and not is_first:
            output.print()
        for line in lines:
            output.print(line, style="yellow", soft_wrap=True)
        for name, why, _ in self._failures:
            print(f"mlx-exporter: {shown(name)} {printable(why)}", file=sys.stderr)


_PROGRESS_AFTER_SECONDS = 0.3
_PROGRESS_AFTER_BYTES = 1024 * 1024


@contextmanager
def progress(names: list[str], *, is_wanted: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount read. A bar appears once the input proves long."""
    sizes = [_size_of(name) for name in names]
    total = None if None in sizes else sum(filter(None, sizes))
    with ExitStack() as stack:
        done, show = 0, None

        def advance(amount: int) -> None:
            nonlocal done, show
            done += amount
            if show is None and done > _PROGRESS_AFTER_BYTES and time.monotonic() > show_after:
                show = stack.enter_context(_bar(total))
            if show:
                show(done)

        show_after = time.monotonic() + _PROGRESS_AFTER_SECONDS
        yield advance if is_wanted and sys.stderr.isatty() else lambda _amount: None


@contextmanager
def _bar(total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars

    columns = ("Reading", bars.BarColumn(), bars.DownloadColumn(), bars.TimeRemainingColumn())
    with bars.Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)


def _size_of(name: str) -> int | None:
    try:
        status = os.stat(0 if name == STDIN else name)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else None
