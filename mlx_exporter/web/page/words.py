"""How the page writes times and lists."""

import time
from collections.abc import Sequence

from mlx_exporter.runtime.wording import span


def utc(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def when(at: float, now: float) -> str:
    """The time of day and how long ago that was, with the date unless it is today."""
    return f"{utc(at).removeprefix(utc(now)[:11])} ({span(now - at)} ago)"


def first_few(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
