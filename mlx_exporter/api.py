"""The functions that scan a log for Python callers. Chunks may end anywhere."""

import time
from collections.abc import Iterable, Iterator
from itertools import repeat

from mlx_exporter.logs.parse.fault import (
    CompletionError,
    Fault,
    LoggedFault,
    describe,
    describe_any,
)
from mlx_exporter.logs.parse.stream import scan_stream
from mlx_exporter.logs.parse.times import WriteTime


def scan(chunks: Iterable[bytes]) -> Iterator[CompletionError]:
    """The failed completions in a log, in order of first appearance."""
    for fault in _faults(chunks):
        if fault.kind == "completion":
            yield from repeat(describe(fault), fault.count)


def scan_all(chunks: Iterable[bytes]) -> Iterator[LoggedFault]:
    """The faults of every kind in a log, in order of first appearance.

    A PCIe error comes last if only a much later line shows that its device is an adapter.
    """
    for fault in _faults(chunks):
        yield from repeat(describe_any(fault), fault.count)


def _faults(chunks: Iterable[bytes]) -> Iterator[Fault]:
    # The present gives a year to the dates that have none.
    return (f for f in scan_stream(chunks, WriteTime(time.time())) if isinstance(f, Fault))
