"""How the page writes times, lists and commands."""

import re
import shlex
import time
from collections.abc import Mapping, Sequence

from mlx_exporter.health.excess import WATCH_SECONDS, happened_at
from mlx_exporter.health.observation import Invocation
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import Drop, Growth

_MOST_DROPS = 20
# As in the catalogue's "See which netdev leads to the peer: `ip route get ADDRESS`."
_PLACEHOLDER = re.compile(r"\b(?:ADDRESS|NETDEV)\b")
_COMMAND = re.compile(r": `[^`]*`")
_LACKS_PATHS = re.compile(r"`mlx-exporter (?:doctor(?=`)|probe(?= --log))")


def utc(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def time_of_day(at: float, other: float) -> str:
    """With its date, unless that is the date of `other`."""
    return utc(at).removeprefix(utc(other)[:11])


def when(at: float, now: float) -> str:
    return f"{time_of_day(at, now)} ({span(now - at)} ago)"


def drop_times(drops: Sequence[Drop | Growth], now: float, *, is_cut: bool = False) -> str:
    """Each date is written once. Drops that the exporter did not watch have a range."""
    times, previous = [], now
    for drop in drops[-_MOST_DROPS:]:
        text = f"at {time_of_day(happened_at(drop), previous)}"
        if drop.end - drop.start > 2 * WATCH_SECONDS:
            start, end = time_of_day(drop.start, previous), time_of_day(drop.end, drop.start)
            text, previous = f"between {start} and {end}", drop.end
        else:
            previous = happened_at(drop)
        times.append(f"{text} ({drop.amount:,} times)" if drop.amount > 1 else text)
    text = ", ".join(times).replace(", at ", ", ")
    return f"most recently {text}" if is_cut or len(drops) > _MOST_DROPS else text


def first_few(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def with_paths(advice: str, invocation: Invocation) -> str:
    """The catalogue's commands lack this exporter's configuration file and sysfs."""
    return _LACKS_PATHS.sub(lambda match: match[0] + invocation.flags, advice)


def with_values(advice: str, values: Mapping[str, str]) -> str:
    """Leaves out a command that lacks a value. Its sentence still says what to do."""

    def filled(match: re.Match[str]) -> str:
        if not all(name in values for name in _PLACEHOLDER.findall(match[0])):
            return ""
        return _PLACEHOLDER.sub(lambda name: shlex.quote(values[name[0]]), match[0])

    return _COMMAND.sub(filled, advice)
