"""A clock that tests step."""

from mlx_exporter.runtime.clock import Clock


class SteppedClock(Clock):
    """It follows the real one, as files' times do, and jumps ahead when told to."""

    def __init__(self):
        self._ahead = 0

    def step(self, seconds):
        self._ahead += seconds

    def time(self):
        return super().time() + self._ahead

    def monotonic(self):
        return super().monotonic() + self._ahead


class StillClock(SteppedClock):
    """It moves only when told to."""

    def time(self):
        return 1_800_000_000 + self._ahead

    def monotonic(self):
        return self._ahead
