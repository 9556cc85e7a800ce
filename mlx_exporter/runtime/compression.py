"""The kinds of compression that can be read. Each module is imported on first use."""

import io
import re
import sys
from importlib import import_module
from typing import NamedTuple


class Compression(NamedTuple):
    module: str
    magic: re.Pattern[bytes]

    def open(self, file: io.IOBase) -> io.BufferedIOBase:
        stream: io.BufferedIOBase = import_module(self.module).open(file)
        return stream


BY_SUFFIX = {
    ".gz": Compression("gzip", re.compile(b"\x1f\x8b")),
    ".bz2": Compression("bz2", re.compile(b"BZh[1-9](?:1AY&SY|\x17rE8P)")),
    ".xz": Compression("lzma", re.compile(b"\xfd7zXZ\0")),
    ".zst": Compression(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
        # The second form is the skippable frame with which pzstd begins.
        re.compile(rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18"),
    ),
}
