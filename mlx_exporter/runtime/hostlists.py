"""Host names, and Slurm's folded lists of them. All of it comes from logs, and is not trusted."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

# A name has no character that a shell or Slurm would treat specially.
_is_name = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.ASCII).fullmatch
_RANGE = r"(?>\d{1,7}(?:-\d{1,7})?)"
RANGES = rf"{_RANGE}(?>(?:,{_RANGE})*)"
_ITEM = rf"[A-Za-z0-9](?>(?:[\w.-]|\[{RANGES}\])*)"

HOST_LIST = rf"{_ITEM}(?>(?:,{_ITEM})*)"
MAX_LISTED = 20_000


@lru_cache(maxsize=MAX_LISTED)
def is_name(text: str) -> bool:
    """Whether the text is safe to print in a command as the name of one host."""
    # To Slurm, `all` means every node.
    return bool(_is_name(text)) and not as_address(text) and text.lower() != "all"


def is_named(host: str) -> bool:
    """Whether a host was given by a name of its own, and not by an address or as `localhost`."""
    return is_name(host) and host != "localhost"


@lru_cache(maxsize=MAX_LISTED)
def as_address(text: str) -> str | None:
    """The normal spelling of an IP address or RoCE v2 GID. None if the text is neither."""
    if ":" not in text and not text[:1].isdigit():
        return None
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)


def numbers(ranges: str) -> tuple[int, ...]:
    """The numbers in ranges such as `1,4-7`. Empty if there are more than MAX_LISTED."""
    spans = _spans(ranges)
    return tuple(n for span in spans for n in span) if sum(map(len, spans)) <= MAX_LISTED else ()


def unfold(hosts: str) -> list[str]:
    """The hosts in a `HOST_LIST`. Empty if its ranges are invalid, or give more than MAX_LISTED."""
    size = sum(
        math.prod(sum(map(len, _spans(ranges))) for ranges in re.findall(r"\[(.*?)\]", item))
        for item in re.findall(_ITEM, hosts)
    )
    if "[" not in hosts:
        return hosts.split(",")
    try:
        return list(NodeSet(hosts, resolver=RESOLVER_NOGROUP)) if size <= MAX_LISTED else []
    except NodeSetException:
        return []


def fold(hosts: Iterable[str], width: int = 70) -> str:
    """Fold names into a list such as `gpu[036,038]`, cut short if it is wider than `width`."""
    every = sorted(set(hosts))
    size = len(every)
    while len(text := _folded(every[:size])) > width and size > 1:
        size = size * 2 // 3
    return text if size == len(every) else f"{text} and {len(every) - size:,} more"


def _folded(hosts: list[str]) -> str:
    names = NodeSet.fromlist(filter(_is_foldable, hosts), resolver=RESOLVER_NOGROUP)
    names.fold_axis = [-1]  # Slurm folds only the last number, too.
    return ",".join(filter(None, [str(names), *(h for h in hosts if not _is_foldable(h))]))


def _is_foldable(host: str) -> bool:
    return is_name(host) and not re.search(r"\d{10}", host)


def _spans(ranges: str) -> list[range]:
    ends = (part.split("-") for part in ranges.split(","))
    return [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]
