"""A thread for calls that may never return."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

from mlx_exporter.runtime.clock import Clock

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_FILE_SECONDS = 1


class Worker(Executor):
    """Runs calls in order on one daemon thread, started on first use.

    `ThreadPoolExecutor` joins its threads at exit, so one read stuck in firmware or NFS
    would keep the process from ever stopping.
    """

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._starting = threading.Lock()
        self._busy_since: float | None = None

    @property
    def busy_seconds(self) -> float:
        """How long the current call has run; 0 when idle."""
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        return future

    async def call(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self.submit(fn, *args, **kwargs))

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        """End the thread once its queue is empty. Never waits."""
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            self._run(*job)
            del job  # Otherwise an idle thread would keep its last result alive.

    def _run(self, future: Future[T], call: Callable[[], T]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        self._busy_since = time.monotonic()
        try:
            finish = partial(future.set_result, call())
        except BaseException as error:
            finish = partial(future.set_exception, error)
        # First, or whoever gets the result could take this thread for one that hangs.
        self._busy_since = None
        finish()


class Periodic(Generic[T]):
    """Repeats a reading on a thread of its own, when it is asked for and the last is old."""

    def __init__(self, name: str, seconds: float, clock: Clock) -> None:
        self._worker = Worker(name)
        self._seconds = seconds
        self._clock = clock
        self._reading: Future[T] | None = None
        self._started_at = self._overdue_at = 0.0
        self._last: T | None = None

    def latest(self, read: Callable[[], T]) -> T | None:
        """Waits a moment only if it has no recent reading. None if it then still has none."""
        now = self._clock.time()
        age = abs(now - self._started_at)
        if not self._reading or (self._reading.done() and age >= self._seconds):
            is_recent = self._reading and age < 2 * self._seconds
            self._last = self._result() if is_recent else None
            self._reading, self._started_at = self._worker.submit(read), now
            self._overdue_at = self._clock.monotonic() + self._seconds
            self._reading.add_done_callback(_log_failure)
            if not is_recent:
                wait([self._reading], timeout=_FILE_SECONDS)
        if self._reading.done():
            return self._result()
        return self._last if self._clock.monotonic() < self._overdue_at else None

    def _result(self) -> T | None:
        return self._reading.result() if self._reading and not self._reading.exception() else None

    def close(self) -> None:
        self._worker.shutdown()


def _log_failure(reading: Future[Any]) -> None:
    if error := reading.exception():
        log.error(
            "a reading on the thread %s failed", threading.current_thread().name, exc_info=error
        )


class SlowFile(Generic[T]):
    """Reads a file on a thread of its own, since its disk may hang."""

    def __init__(self, name: str, read: Callable[[], T]) -> None:
        self._worker = Worker(name)
        self._read = read
        self._reading: Future[T] | None = None

    def read(self) -> T | None:
        """None if the disk does not answer. Only the first such call waits for it."""
        if not self._reading or self._reading.done():
            self._reading = self._worker.submit(self._read)
            wait([self._reading], timeout=_FILE_SECONDS)
        return self._reading.result() if self._reading.done() else None

    def close(self) -> None:
        self._worker.shutdown()
