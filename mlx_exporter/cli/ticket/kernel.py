"""The adapters' own lines in the kernel log, for a vendor.

The kernel log also holds what programs wrote to it, and the names and files of processes that
crashed or were refused something. Those can mention an adapter too. So a line is kept only if the
kernel wrote it, and it begins as a driver's or a PCI device's lines do.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mlx_exporter.health.report import AdapterReport
from mlx_exporter.runtime.wording import plural

# The first lines show how a fault began, even if it then floods the log.
_FIRST_LINES, _LAST_LINES = 1000, 4000
_LINE_CHARACTERS = 1024
_RECORD_BYTES, _MAX_READ_BYTES = 8192, 64 * 2**20
# A prefix below 8 is the kernel's facility, which /dev/kmsg never gives to what a program writes.
_KERNEL_RECORD = re.compile(rb"[0-7],\d+,(\d{1,18}),[^;]*;(.*)")
_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_OF_PCI_DEVICE = re.compile(rf"[\w-]+ {_ADDRESS}(?: [\w.-]+)?(?: \([\w ]+\))*: |DMAR: \[DMA ")
_OF_RDMA_DEVICE = re.compile(r"infiniband ([\w.-]+): |(mlx[45]_(?:bond_)?\d+):")
_OF_DRIVER = re.compile(
    r"(?:mlx[45]_(?:core|ib|en)|mlx_compat|ib_(?:core|uverbs|umad|cm|mad)|rdma_(?:cm|ucm|rxe)): "
    r"|<mlx4_ib> "
)
# The last alternative is a line that begins with a process's own name, as a segfault's does.
_NAMES_PROCESS = re.compile(
    r"\b(?:comm|process|task|opened by user)\b|kernel-exclusive config|^.{0,15}\[\d+\]: ", re.I
)
# A failed completion's 64 bytes follow its line, with no prefix. Other dumps can hold a job's data.
_DUMP_ROW = re.compile(r"(?:cqe_dump: )?000000[0-3]0:(?: [0-9a-f]{2}){16}|(?:[0-9a-f]{8} ?){4}")
_DUMP_ROWS = 4


def kernel_lines(path: str, adapters: Sequence[AdapterReport]) -> list[str]:
    """In the form of `dmesg`, with comments after `#`."""
    lines = _own_lines(_records(path), adapters)
    first = list(islice(lines, _FIRST_LINES))
    last = deque(enumerate(lines), maxlen=_LAST_LINES)
    left_out = last[0][0] if last else 0
    return [
        "# The adapters' and RDMA drivers' lines of this boot. Times are seconds since the boot.",
        *(first or ["# The kernel log has none."]),
        *([f"# Left out here: {plural(left_out, 'line')}."] if left_out else []),
        *(line for _, line in last),
    ]


def _records(path: str) -> Iterator[tuple[int, str]]:
    """The kernel's own, each with its time in microseconds. It never waits for more."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        unfinished, size = b"", 0
        while size < _MAX_READ_BYTES:
            try:
                data = os.read(descriptor, _RECORD_BYTES)
            except BlockingIOError:
                return
            except BrokenPipeError:  # Records were overwritten since the last read.
                continue
            if not data:
                return
            size += len(data)
            *lines, unfinished = (unfinished[:_RECORD_BYTES] + data).split(b"\n")
            for record in filter(None, map(_KERNEL_RECORD.fullmatch, lines)):
                yield int(record[1]), record[2].decode(errors="replace")[:_LINE_CHARACTERS]
    finally:
        os.close(descriptor)


def _own_lines(
    records: Iterable[tuple[int, str]], adapters: Sequence[AdapterReport]
) -> Iterator[str]:
    addresses = [own.pci_address for own in adapters if own.pci_address]
    # The IOMMU leaves out the domain.
    addresses += [f"[{address.removeprefix('0000:')}]" for address in addresses]
    names, rows_left = {own.device for own in adapters}, 0
    for microseconds, text in records:
        if _DUMP_ROW.fullmatch(text):
            is_own, rows_left = rows_left > 0, rows_left - 1
        else:
            if _OF_PCI_DEVICE.match(text):
                is_own = any(address in text for address in addresses)
            elif device := _OF_RDMA_DEVICE.match(text):
                is_own = (device[1] or device[2]) in names
            else:
                is_own = bool(_OF_DRIVER.match(text))
            is_own = is_own and not _NAMES_PROCESS.search(text)
            rows_left = _DUMP_ROWS if is_own and "cqe" in text.lower() else 0
        if is_own:
            yield f"[{microseconds / 1e6:12.6f}] {text}"
