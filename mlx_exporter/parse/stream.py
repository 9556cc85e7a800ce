"""The scanner's public face: a stream of bytes in, frozen errors out."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from mlx_exporter.parse.fault import Fault, Found
from mlx_exporter.parse.scanner import Scanner
from mlx_exporter.parse.times import Written
from mlx_exporter.parse.views import CompletionError, describe


def scan_stream(chunks: Iterable[bytes], written: Written | None = None) -> Iterator[Found]:
    scanner = Scanner(count_lines=True)
    for chunk in chunks:
        yield from scanner.feed(chunk, written)
    yield from scanner.finish()


def scan(chunks: Iterable[bytes]) -> Iterator[CompletionError]:
    """The failed completions in a log, in order of first appearance. Chunks may end anywhere."""
    for found in scan_stream(chunks):
        if isinstance(found, Fault) and found.kind == "completion":
            yield from repeat(describe(found), found.count)
