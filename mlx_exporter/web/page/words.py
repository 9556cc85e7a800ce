"""Numbers, times and lists as the page words them."""

import time
from collections.abc import Sequence

from mlx_exporter.runtime.wording import span


def utc(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def when(at: float, now: float) -> str:
    """With its date, unless that is today's."""
    return f"{utc(at).removeprefix(utc(now)[:11])} ({span(now - at)} ago)"


def some(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
