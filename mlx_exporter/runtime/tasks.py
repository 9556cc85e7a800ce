"""The exporter's long-running tasks, none of which can stop the others."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

Work = Callable[[], Awaitable[None]]

_FIRST_PAUSE_SECONDS = 0.5
# After an attempt that lasts this long, the pauses start again from the first.
_MAX_PAUSE_SECONDS = 30


class Tasks:
    """Tasks by name. A reload replaces some of them while the rest run on."""

    def __init__(self) -> None:
        self._by_name: dict[str, asyncio.Task[None]] = {}
        # This also holds stopped tasks, until they have cleaned up.
        self._unfinished: set[asyncio.Task[None]] = set()

    def start(
        self,
        name: str,
        work: Work,
        *,
        on_failure: Callable[[], None] = lambda: None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        """Run `work`, replacing any task of the same name, and restart it whenever it raises."""
        self.stop(name)
        self._by_name[name] = task = asyncio.create_task(_keep_running(name, work, on_failure))
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        task.add_done_callback(lambda _: on_end())

    def stop(self, name: str) -> None:
        """Cancel the task. It does not get past its current `await`."""
        if task := self._by_name.pop(name, None):
            task.cancel()

    def stop_all(self) -> None:
        for name in list(self._by_name):
            self.stop(name)

    async def close(self) -> None:
        self.stop_all()
        if self._unfinished:
            await asyncio.wait(self._unfinished)


class Backoff:
    """Pauses between retries, which double as long as each attempt fails soon after its start."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._started = time.monotonic()

    @property
    def is_first_failure(self) -> bool:
        return not self._seconds or time.monotonic() - self._started > _MAX_PAUSE_SECONDS

    async def pause(self) -> None:
        doubled = min(2 * self._seconds, _MAX_PAUSE_SECONDS)
        self._seconds = _FIRST_PAUSE_SECONDS if self.is_first_failure else doubled
        await asyncio.sleep(self._seconds)
        self._started = time.monotonic()


async def _keep_running(name: str, work: Work, on_failure: Callable[[], None]) -> None:
    backoff = Backoff()
    while True:
        try:
            return await work()
        except Exception:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # It failed while it was being stopped.
            if backoff.is_first_failure:
                log.exception("%s failed, and is started again", name)
            on_failure()
        await backoff.pause()
