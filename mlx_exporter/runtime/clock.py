"""The time, passed in so that tests can step it."""

import time


class Clock:
    def time(self) -> float:
        """Unix seconds, which can jump."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def zone(self) -> int:
        """This host's offset from UTC, in seconds."""
        return time.localtime().tm_gmtoff
