"""Makes one answer for all who wait for the same page."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable

from mlx_exporter.web.server import Response


class Sharing:
    """Pages are made one at a time, so a crowd of clients delays a scrape by only a few of them.

    A request joins only an answer that has not been begun, so it never gets an older reading.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._queued: dict[Hashable, asyncio.Task[Response]] = {}
        self._waiters: Counter[asyncio.Task[Response]] = Counter()

    async def answer(self, key: Hashable, make: Callable[[], Awaitable[Response]]) -> Response:
        if key not in self._queued:
            self._queued[key] = asyncio.create_task(self._make(key, make))
        task = self._queued[key]
        self._waiters[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task]
                if self._queued.get(key) is task:  # All have gone before it was begun.
                    self._queued.pop(key).cancel()

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[Response]]) -> Response:
        async with self._turn:
            del self._queued[key]
            return await make()
