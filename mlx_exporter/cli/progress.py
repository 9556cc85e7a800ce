"""A bar on the terminal, for inputs that take a while."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from mlx_exporter.cli.inputs import STDIN
from mlx_exporter.cli.terminal import console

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
            if show is None and done > _PROGRESS_AFTER_BYTES and time.monotonic() > patience_ends:
                show = stack.enter_context(_bar(total))
            if show:
                show(done)

        patience_ends = time.monotonic() + _PROGRESS_AFTER_SECONDS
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
