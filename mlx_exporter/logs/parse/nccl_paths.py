"""Finds what made a job slow in the lines where NCCL says how it connects two ranks.

At `NCCL_DEBUG=INFO`, a path over the network is logged as

    Channel 00/0 : 3[3] -> 8[0] [send] via NET/IB/6/GDRDMA

and nothing else shows that it lacks GPUDirect, or uses sockets. These lines are no faults, and the
running exporter does not read them. Healthy logs are full of them, and differ only in how the line
ends, so they are found by regular expressions and not by anchors.
"""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import hyperscan

from mlx_exporter.logs.parse.limits import REACH_BEFORE
from mlx_exporter.logs.parse.origin import Origin, origin_of

# The number in brackets is the rank that forwards the data.
_THROUGH_THE_HOST = rb"\] via NET/IB\w{0,12}/\d{1,4}(\(\d{1,7}\))?(/Shared|[^/\d(])"
# These are kept for each host.
_OF_A_HOST = {
    "socket_path": rb"\] via NET/Socket/\d",
    "send_without_gpudirect": rb"\[send" + _THROUGH_THE_HOST,
    "receive_without_gpudirect": rb"\[receive" + _THROUGH_THE_HOST,
}
# Of these, one in a log is enough.
_OF_THE_JOB = {
    "gpudirect_path": rb"/GDRDMA",
    "one_node": rb" nNodes 1 ",
    "several_nodes": rb" nNodes ([2-9]|\d\d)",
}
_CODES = [*_OF_A_HOST, *_OF_THE_JOB]
_MAX_SIGNS = 20_000


class Sign(NamedTuple):
    code: str
    origin: Origin
    line: int


class PathReader:
    """Keeps the first line of each kind that each host wrote to one log."""

    def __init__(self) -> None:
        self._signs: dict[tuple[str, str | None], Sign] = {}
        self._scratch = hyperscan.Scratch(_database())

    @property
    def signs(self) -> list[Sign]:
        return list(self._signs.values())

    def read(self, data: bytes, end: int, line: int) -> None:
        """Read `data[:end]`, which is whole lines and begins with that `line`."""
        hits: list[tuple[str, int]] = []

        def note(expression: int, _start: int, stop: int, _flags: int, _context: object) -> None:
            hits.append((_CODES[expression], stop))

        _database().scan(data, note, scratch=self._scratch)
        counted = 0
        for code, stop in hits:
            if stop > end or len(self._signs) >= _MAX_SIGNS:
                return
            start = data.rfind(b"\n", 0, stop - 1) + 1
            origin = Origin()
            if code in _OF_A_HOST:
                text = data[start : min(stop, start + REACH_BEFORE)].decode("latin-1")
                origin = origin_of(text.partition(" NCCL INFO")[0])
            if (code, origin.name) not in self._signs:
                line += data.count(b"\n", counted, start)
                counted = start
                self._signs[code, origin.name] = Sign(code, origin, line)


def slow_paths(codes: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Given the codes of all a job's signs: by key of `SLOW`, the codes that would show it."""
    if "one_node" in codes and "several_nodes" not in codes:
        return {}
    # On some GPUs NCCL chooses to use GPUDirect only to receive.
    sends = () if "gpudirect_path" in codes else ("send_without_gpudirect",)
    return {
        "sockets": ("socket_path",),
        "gpudirect_unavailable": ("receive_without_gpudirect", *sends),
    }


@cache
def _database() -> hyperscan.Database:
    database = hyperscan.Database()
    database.compile(
        [*_OF_A_HOST.values(), *_OF_THE_JOB.values()],
        ids=list(range(len(_CODES))),
        flags=[hyperscan.HS_FLAG_SINGLEMATCH if code in _OF_THE_JOB else 0 for code in _CODES],
    )
    return database
