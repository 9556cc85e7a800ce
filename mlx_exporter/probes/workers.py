"""The thread on which runs read sysfs."""

from collections.abc import Hashable

from mlx_exporter.runtime.worker import Worker


class Workers:
    """Runs take turns, so they share one worker. A device that hangs keeps the one it holds."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shared = Worker(name)
        self._last_user: Hashable = None
        self._held: dict[Hashable, Worker] = {}

    def for_run_on(self, devices: Hashable) -> Worker:
        for key in [key for key, worker in self._held.items() if not worker.busy_seconds]:
            self._held.pop(key).shutdown()
        if self._shared.busy_seconds:
            self._held[self._last_user], self._shared = self._shared, Worker(self._name)
        if devices in self._held:
            return self._held[devices]
        self._last_user = devices
        return self._shared

    def close(self) -> None:
        for worker in self._shared, *self._held.values():
            worker.shutdown()
