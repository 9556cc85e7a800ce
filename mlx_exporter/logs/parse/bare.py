"""A dump pasted without its header.

In a log, hex rows with no header are not taken for a CQE. Input that is nothing else is one.
"""

import re
from contextlib import suppress

from mlx_exporter.catalogue.layout import DecodeError, decode_cqe
from mlx_exporter.catalogue.status import BY_SYNDROME
from mlx_exporter.logs.parse.dumps import search_rows
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.unwrap import Unwrapper

_UNSPACED = re.compile(r"\s*+(?:[0-9a-fA-F]{2}\s?){16,}\s*", re.ASCII)
_ROW_BYTES = 16


def read_bare_dumps(data: bytes) -> list[Fault]:
    """Whole dumps, or one last row."""
    raw = b""
    unwrapper = Unwrapper({})
    for line in data.decode("latin-1").split("\n"):
        for text in filter(str.strip, unwrapper.lines(line, 0)):
            rows = [digits for _, digits, _, _ in search_rows(text)]
            if not rows and not _UNSPACED.fullmatch(text):
                return []
            raw += bytes.fromhex("".join(rows) or text)
    size = 4 * _ROW_BYTES
    if len(raw) > size and len(raw) % size:
        return []
    faults = (_fault(raw[start : start + size]) for start in range(0, len(raw), size))
    return [fault for fault in faults if fault]


def _fault(raw: bytes) -> Fault | None:
    with suppress(DecodeError):
        cqe = decode_cqe(raw.rjust(64, b"\0") if len(raw) == _ROW_BYTES else raw)
        if status := BY_SYNDROME.get(cqe.syndrome):
            return Fault(
                "completion",
                status.name,
                "unknown",
                syndrome=cqe.syndrome,
                vendor_syndrome=cqe.vendor_syndrome,
                qp_number=cqe.qp_number,
                operation=cqe.operation,
                cqe=raw,
            )
    return None
