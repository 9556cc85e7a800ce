"""The parts that a reload replaces only if their own settings have changed."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from mlx_exporter.runtime.tasks import Tasks


class Service(Protocol):
    async def run(self) -> None: ...

    def close(self) -> None: ...


T = TypeVar("T")
S = TypeVar("S", bound=Service | None)


class Services:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._kept: dict[str, tuple[object, Any]] = {}

    def keep(
        self, name: str, settings: object, make: Callable[[], T], retire: Callable[[T], object]
    ) -> T:
        """The part of that name, made anew unless `settings` are the same as last time."""
        kept = self._kept.get(name)
        if not kept or kept[0] != settings:
            self._kept[name] = settings, make()
            if kept:
                retire(kept[1])
        return cast(T, self._kept[name][1])

    def run(self, name: str, settings: object, make: Callable[[], S]) -> S:
        """The same for a part that runs as a task. `make` gives None for one that is off."""

        def start() -> S:
            service = make()
            self._tasks.stop(name)
            if service is not None:
                self._tasks.start(name, service.run, on_end=service.close)
            return service

        return self.keep(name, settings, start, retire=lambda _: None)
