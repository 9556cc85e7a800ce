"""Numbers, times and lists as the page words them."""

import time
from collections.abc import Sequence

from mlx_exporter.host.checks.finding import span


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def utc(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def when(at: float, now: float) -> str:
    """With its date, unless that is today's."""
    return f"{utc(at).removeprefix(utc(now)[:11])} ({span(now - at)} ago)"


def some(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """A file's name can hold controls, marks that reverse text, and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
