"""A bounded queue in which clients take turns."""

import asyncio
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    """However much one client puts, another's first item waits for only one of them."""

    def __init__(self, size: int) -> None:
        self._size = size
        # In the order of their turns. No list is empty.
        self._by_client: dict[str, list[T]] = {}
        self._has_grown = asyncio.Event()

    def put(self, client: str, item: T) -> T:
        """Returns the item, or its equal if the client has queued one already.

        Beyond the size, the client with the most items loses its newest, which may be this one.
        """
        own = self._by_client.setdefault(client, [])
        if item in own:
            return own[own.index(item)]
        own.append(item)
        if sum(map(len, self._by_client.values())) > self._size:
            max(own, *self._by_client.values(), key=len).pop()
            if not own:
                del self._by_client[client]
        self._has_grown.set()
        return item

    async def get(self) -> T:
        while not self._by_client:
            self._has_grown.clear()
            await self._has_grown.wait()
        client = next(iter(self._by_client))
        item, *rest = self._by_client.pop(client)
        if rest:
            self._by_client[client] = rest
        return item
