"""Finds the logs inside one file, through compression and tar, without writing anything to disk."""

import io
import re
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from mlx_exporter.runtime.compression import BY_SUFFIX

# A bundle of compressed sosreports, with their compressed logs, has five layers.
MAX_LAYERS = 8
# A file may expand to the larger of these limits. Only very repetitive data exceeds both.
MAX_EXPANDED_BYTES = 512 * 1024 * 1024
MAX_RATIO = 200
_HEAD_BYTES = 4096
# With larger chunks, malloc returns their memory to the kernel and faults it in again.
_CHUNK_BYTES = 128 * 1024
_TAR_MAGIC = slice(257, 262)
# Files that start with these bytes would be scanned without an error, and give no faults.
_UNREADABLE = {
    b"\xff\xfe": "is UTF-16 text; pipe it through `iconv -f utf-16`",
    b"\xfe\xff": "is UTF-16 text; pipe it through `iconv -f utf-16`",
    b"\x04\x22\x4d\x18": "is compressed with lz4; pipe it through `lz4cat`",
    b"PK\3\4": "is a zip archive; pipe it through `unzip -p`",
    b"LPKSHHRH": "is a journal file; pipe it through `journalctl --file`",
}
_CONTROLS = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


class InputLog(NamedTuple):
    name: str
    # Read this before asking for the next log. It ends early if the file is damaged.
    chunks: Iterator[bytes]
    # When its file or member was last changed, in Unix seconds.
    modified: float


class InputProblem(NamedTuple):
    name: str
    why: str
    # False for a file that was only found in a folder or an archive, and is not a log.
    is_failure: bool = True


class _TooLargeError(Exception):
    pass


class Unpacker:
    """Reads as much of one file as it can, and passes its problems to `report`."""

    def __init__(
        self, report: Callable[[InputProblem], None], advance: Callable[[int], None]
    ) -> None:
        """`advance` gets each amount that is read from the file itself."""
        self._report = report
        self._advance = advance
        self._bytes_by_depth: Counter[int] = Counter()
        self._is_refused = False
        self._modified = 0.0

    def logs(
        self, name: str, file: IO[bytes], modified: float, *, is_named: bool
    ) -> Iterator[InputLog]:
        """A file that the user has named is read whatever it looks like."""
        self._modified = modified
        yield from self._layer(name, file, 0, is_named)
        if self._is_refused:
            limit = f"{MAX_EXPANDED_BYTES >> 20} MiB and {MAX_RATIO} times its size"
            way = "if that is right, decompress it into a pipe"
            self._report(
                InputProblem(name, f"expands past {limit}, and the rest was not read; {way}")
            )

    def _layer(
        self, name: str, file: IO[bytes] | io.BufferedIOBase, depth: int, is_named: bool
    ) -> Iterator[InputLog]:
        if depth > MAX_LAYERS:
            self._report(InputProblem(name, f"is nested in more than {MAX_LAYERS} layers"))
            return
        stream = _Stream(file, lambda size: self._count(depth, size))
        try:
            head = stream.look_ahead()
            packing = next((c for c in BY_SUFFIX.values() if c.magic.match(head)), None)
            if head[_TAR_MAGIC] == b"ustar":
                yield from self._members(name, stream, depth)
            elif packing:
                yield from self._layer(name, packing.open(stream), depth + 1, is_named)
            elif why := next((w for m, w in _UNREADABLE.items() if head.startswith(m)), None):
                self._report(InputProblem(name, why, is_named))
            elif not is_named and _is_binary(name, head):
                self._report(InputProblem(name, "is not text", is_failure=False))
            else:
                yield InputLog(name, self._chunks(name, stream), self._modified)
        except Exception as error:  # Each decompressor has errors of its own.
            self._fail(name, error)

    def _members(self, name: str, stream: "_Stream", depth: int) -> Iterator[InputLog]:
        damage: list[int] = []

        class Header(tarfile.TarInfo):
            """tarfile passes over a damaged header in silence."""

            @classmethod
            def fromtarfile(cls, archive: tarfile.TarFile) -> "Header":
                try:
                    return super().fromtarfile(archive)
                except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError):  # type: ignore[attr-defined]
                    damage[:] = damage or [archive.offset]
                    raise

        with tarfile.open(fileobj=stream, mode="r|", tarinfo=Header, ignore_zeros=True) as archive:
            while not self._is_refused and (member := archive.next()):
                archive.members.clear()  # type: ignore[attr-defined]
                inner = f"{name}/{member.name.removeprefix('./').lstrip('/')}"
                if member.isfile() and (file := archive.extractfile(member)):
                    self._modified = member.mtime
                    yield from self._layer(inner, file, depth + 1, is_named=False)
                elif not member.isdir():
                    self._report(
                        InputProblem(inner, "is a link or a special file", is_failure=False)
                    )
        if damage:
            why = f"has a damaged header at byte {damage[0]:,}, so a member is lost"
            self._report(InputProblem(name, why))

    def _chunks(self, name: str, stream: "_Stream") -> Iterator[bytes]:
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
        except Exception as error:
            self._fail(name, error)

    def _count(self, depth: int, size: int) -> None:
        sizes = self._bytes_by_depth
        sizes[depth] += size
        if not depth:
            self._advance(size)
        if self._is_refused or sizes[depth] > max(MAX_EXPANDED_BYTES, MAX_RATIO * sizes[0]):
            self._is_refused = True
            raise _TooLargeError

    def _fail(self, name: str, error: Exception) -> None:
        if not self._is_refused:
            why = getattr(error, "strerror", None) or error
            self._report(InputProblem(name, f"cannot be read to its end: {why}"))


def _is_binary(name: str, head: bytes) -> bool:
    """Whether over a twentieth of the bytes are control bytes. In random data, a tenth are."""
    # lastlog can be a terabyte of NULs, which look like those of a truncated log.
    if name.endswith("/lastlog"):
        return True
    return len(_CONTROLS.findall(head)) > max(8, (len(head) - head.count(0)) // 20)


class _Stream(io.RawIOBase):
    """Counts what is read, and hands over what there is without waiting for more."""

    def __init__(self, file: IO[bytes] | io.BufferedIOBase, count: Callable[[int], None]) -> None:
        self._read = file.read1  # type: ignore[union-attr]
        self._count = count
        self._ahead = b""
        self._has_ended = False

    def look_ahead(self) -> bytes:
        """The first bytes, enough to recognise a tar header. The next `read` returns them again."""
        head = b""
        while len(head) < _TAR_MAGIC.stop and (more := self.read(_HEAD_BYTES)):
            head += more
        self._ahead = head
        return head

    def readable(self) -> bool:
        return True

    def read(self, size: int = _CHUNK_BYTES) -> bytes:
        if self._ahead:
            data, self._ahead = self._ahead[:size], self._ahead[size:]
            return data
        # A terminal would wait for a second Ctrl-D.
        data = b"" if self._has_ended else self._read(size)
        self._has_ended = bool(size) and not data
        self._count(len(data))
        return data
