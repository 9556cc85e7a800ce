"""Saves the state without blocking the event loop. The disk may be full, read-only or hung.

`counting.checkpointer` saves soon after an error is counted, but at most twice a second. It also
saves every 30 seconds, and at shutdown. Its docstring says what is saved together, and why.
"""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes, State

log = logging.getLogger(__name__)

# How long a caller waits for the disk. After that, counts are published although they are unsaved.
DISK_TIMEOUT_SECONDS = 3
# Attempts to catch up take at most about this share of the time.
_RETRY_SHARE = 1 / 20
_LOAD_AGAIN_SECONDS = 1


class Store:
    """Saves one set of changes at a time, on a thread of its own.

    Changes that could not be saved are dropped, so that nothing piles up. The store is then behind,
    and catches up by writing the whole state from memory.

    Calls of `save` must not overlap. One task makes them all, and the last is made once that task
    has ended.
    """

    def __init__(self, path: Path, clock: Clock) -> None:
        self.folder = Folder(path)
        self.is_open = False
        # False until the state is open, and from a save that fails or hangs until all is saved.
        self.can_save = False
        self._clock = clock
        self._worker = Worker("state")
        self._saving: asyncio.Future[Exception | None] | None = None
        self._saving_until = 0.0
        # The disk lacks some changes that were collected, so the next save writes the whole state.
        self._needs_whole_save = True
        self._retry_at = 0.0

    async def open(self) -> State:
        """Waits for as long as a saved state cannot be read."""
        reported = None
        while True:
            try:
                state, is_saved = await self._worker.call(self.folder.load, self._clock.time())
                break
            except OSError as error:
                if str(error) != reported:
                    reported = str(error)
                    log.warning(
                        "cannot read the state in %s: %s; trying again. If this lasts, let the "
                        "exporter read it, or move its files away to start from nothing",
                        self.folder.path,
                        error,
                    )
            await asyncio.sleep(_LOAD_AGAIN_SECONDS)
        self.is_open, self.can_save, self._needs_whole_save = True, True, not is_saved
        return state

    async def save(self, collect: Callable[[Changes], None], *, is_last: bool = False) -> None:
        """Call `collect` once to fill in the changes.

        Returns when they are saved, or on timeout.
        """
        if self._saving:
            await self._finish()
        started = self._clock.monotonic()
        is_postponed = self._saving is not None or (started < self._retry_at and not is_last)
        changes = Changes(is_whole=self._needs_whole_save and not is_postponed)
        # `collect` gives each change only once. If it raises, or the save is postponed, these
        # changes are dropped, so the flag stays set until they are handed to the worker.
        self._needs_whole_save = True
        collect(changes)
        if is_postponed:
            return
        self._needs_whole_save = False
        self._saving = asyncio.wrap_future(self._worker.submit(self._write, changes))
        self._saving_until = asyncio.get_running_loop().time() + DISK_TIMEOUT_SECONDS
        await self._finish()
        if not self.can_save and changes.is_whole:
            now = self._clock.monotonic()
            self._retry_at = now + min(now - started, 1) / _RETRY_SHARE

    async def close(self) -> None:
        closing = asyncio.wrap_future(self._worker.submit(self.folder.close))
        self._worker.shutdown()
        if self.is_open and not self._saving:
            await asyncio.wait([closing], timeout=DISK_TIMEOUT_SECONDS)

    def _write(self, changes: Changes) -> Exception | None:
        try:
            self.folder.save(changes)
        except Exception as error:
            return error.with_traceback(None)
        return None

    async def _finish(self) -> None:
        """Wait for the save that is under way, until its deadline."""
        assert self._saving
        seconds = self._saving_until - asyncio.get_running_loop().time()
        await asyncio.wait([self._saving], timeout=max(seconds, 0))
        if not self._saving.done():
            self._report_failure("the disk does not answer")
            return
        error, self._saving = self._saving.result(), None
        self._needs_whole_save |= error is not None
        if error:
            self._report_failure(error)
        elif not self._needs_whole_save:  # Otherwise, changes were dropped while this save hung.
            self._report_success()

    def _report_failure(self, failure: Exception | str) -> None:
        if self.can_save:
            log.warning(
                "cannot save %s: %s; counting goes on, but a restart may lose or repeat errors",
                self.folder.file,
                failure,
            )
        self.can_save = False

    def _report_success(self) -> None:
        if not self.can_save:
            log.info("the state is being saved again")
        self.can_save = True
