"""Scans a whole log that is not being followed: a stream of bytes in, frozen faults out."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import chain, count

from msgspec.structs import replace

from mlx_exporter.logs.parse.fault import Fault, Found, Gap
from mlx_exporter.logs.parse.journal_export import without_export_format
from mlx_exporter.logs.parse.limits import MAX_PASTE_BYTES
from mlx_exporter.logs.parse.nccl_paths import PathReader
from mlx_exporter.logs.parse.pasted import rejoined, with_plain_punctuation
from mlx_exporter.logs.parse.prefilter import Hit, find_anchors
from mlx_exporter.logs.parse.scanner import PIECE_BYTES, Scanner, Search
from mlx_exporter.logs.parse.times import WriteTime

_ADAPTER = re.compile(rb"mlx[45]_core ([0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_MAX_ADAPTERS = 4096
_MAX_UNDECIDED = 4096


def scan_stream(
    chunks: Iterable[bytes], written: WriteTime | None = None, paths: PathReader | None = None
) -> Iterator[Found]:
    """The faults of a log, without those of other vendors' devices.

    There is no sysfs to ask, so a PCI address is Mellanox's if the log shows mlx4 or mlx5 there.
    A fault that comes long before the first such line is given last.
    """
    adapters: set[bytes] = set()
    undecided: deque[Fault] = deque(maxlen=_MAX_UNDECIDED)

    def is_of_adapter(fault: Fault) -> bool:
        return not fault.any_vendor or (fault.pci_address or "").encode() in adapters

    def search(data: bytes, end: int, line: int) -> list[Hit]:
        if paths:
            paths.read(data, end, line)
        if len(adapters) < _MAX_ADAPTERS:
            adapters.update(_ADAPTER.findall(data))
        return find_anchors(data)

    for found in scan_of_any_vendor(chunks, written, search):
        if isinstance(found, Gap) or is_of_adapter(found):
            yield found
        else:
            undecided.append(found)
    yield from filter(is_of_adapter, undecided)


def scan_of_any_vendor(
    chunks: Iterable[bytes], written: WriteTime | None, search: Search, *, may_be_paste: bool = True
) -> Iterator[Found]:
    """The faults of a log in order of first appearance, each after `search` has seen its lines.

    A short log that may be a paste has its wrapped lines rejoined.
    """
    rest, head = without_export_format(chunks), bytearray()
    for chunk in rest:
        if len(head) + len(chunk) > MAX_PASTE_BYTES:
            yield from _in_order(chain([bytes(head), chunk], rest), written, search)
            return
        head += chunk
    paste = with_plain_punctuation(bytes(head))
    if not may_be_paste or not (lines := rejoined(paste)):
        yield from _in_order([paste], written, search)
        return
    for line in lines:
        data = f"{line.text}\n".encode()
        search(data, len(data), line.number)
    for found in _in_order(["\n".join(line.text for line in lines).encode()], written, None):
        _, number, offset = lines[(found.line or 1) - 1]
        found = replace(found, line=number)
        yield found if isinstance(found, Gap) else replace(found, offset=offset)


def _in_order(
    chunks: Iterable[bytes], written: WriteTime | None, search: Search | None
) -> Iterator[Found]:
    scanner, numbers = Scanner(count_lines=True, search=search), count()
    held: list[tuple[int, int, Fault]] = []

    def ordered(found: list[Found], before_offset: int) -> Iterator[Found]:
        for item in found:
            if isinstance(item, Gap):
                yield item
            else:
                heappush(held, (item.offset, next(numbers), item))
        while held and held[0][0] < before_offset:
            yield heappop(held)[2]

    for chunk in chunks:
        for start in range(0, len(chunk), PIECE_BYTES):
            piece = memoryview(chunk)[start : start + PIECE_BYTES]
            yield from ordered(scanner.feed(piece, written), scanner.released_before)
    yield from ordered(scanner.finish(), scanner.offset + 1)
