"""Finds what made a job slow in the lines where NCCL says how it connects two ranks.

At `NCCL_DEBUG=INFO`, a path over the network is logged as

    Channel 00/0 : 3[3] -> 8[0] [send] via NET/IB/6/GDRDMA

and nothing else shows that it lacks GPUDirect, or uses sockets. These lines are no faults, and the
running exporter does not read them. Healthy logs are full of them, and differ only in how the line
ends, so the slow ones are found by a regular expression and not by an anchor.
"""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import hyperscan

from mlx_exporter.logs.parse.limits import REACH_BEFORE
from mlx_exporter.logs.parse.origin import Origin, origin_of
from mlx_exporter.logs.parse.prefilter import Finder

# The number in brackets is the rank that forwards the data.
_SLOW_PATH = rb"via NET/(Socket/\d|IB\w*/\d+(\(\d+\))?(/Shared|[^/\d(]))"
# The code of a slow path, by the end of its line. The first that fits is taken.
_OF_A_HOST = {
    b"] via NET/Socket/": "socket_path",
    b"[send] via": "send_without_gpudirect",
    b"[receive] via": "receive_without_gpudirect",
}
_ENDING_BYTES = 64
_GPUDIRECT, _NODES = "/GDRDMA", "nNodes "
_MAX_SIGNS = 20_000


class Sign(NamedTuple):
    code: str
    origin: Origin
    line: int


class PathReader:
    """Keeps the first line of each kind that each host wrote to one log."""

    def __init__(self) -> None:
        self._signs: dict[tuple[str, str | None], Sign] = {}
        self._scratch = hyperscan.Scratch(_slow_paths())

    @property
    def signs(self) -> list[Sign]:
        return list(self._signs.values())

    def read(self, data: bytes, end: int, line: int) -> None:
        """Read `data[:end]`, which is whole lines and begins with that `line`."""
        counted = 0
        for at, code in sorted([*self._of_hosts(data), *self._of_the_job(data)]):
            if at >= end or len(self._signs) >= _MAX_SIGNS:
                return
            origin = Origin()
            if code in _OF_A_HOST.values():
                text = data[max(at - REACH_BEFORE, 0) : at].rpartition(b"\n")[2]
                origin = origin_of(text.decode("latin-1").partition(" NCCL INFO")[0])
            if (code, origin.name) not in self._signs:
                line += data.count(b"\n", counted, at)
                counted = at
                self._signs[code, origin.name] = Sign(code, origin, line)

    def _of_hosts(self, data: bytes) -> Iterator[tuple[int, str]]:
        places: list[int] = []

        def note(_expression: int, _start: int, stop: int, _flags: int, _context: object) -> None:
            places.append(stop - 1)

        _slow_paths().scan(data, note, scratch=self._scratch)
        for at in places:
            ending = data[max(at - _ENDING_BYTES, 0) : at].rpartition(b"\n")[2]
            if code := next((code for words, code in _OF_A_HOST.items() if words in ending), None):
                yield at, code

    def _of_the_job(self, data: bytes) -> Iterator[tuple[int, str]]:
        """NCCL gives the number of nodes before any path, so the search ends at a sound one."""
        if ("gpudirect_path", None) in self._signs:
            return
        for phrase, at in _job_finder().find(data):
            if phrase == 0:
                yield at, "gpudirect_path"
                return
            number = data[at + len(_NODES) : at + len(_NODES) + 2]
            if number[:1].isdigit():
                yield at, "one_node" if number.strip() == b"1" else "several_nodes"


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
def _slow_paths() -> hyperscan.Database:
    """With any other expression beside it, this search takes several times as long."""
    database = hyperscan.Database()
    database.compile([_SLOW_PATH])
    return database


@cache
def _job_finder() -> Finder:
    return Finder([_GPUDIRECT, _NODES])
