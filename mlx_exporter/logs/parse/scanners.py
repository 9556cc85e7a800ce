"""The scanners of many logs, in bounded memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping

from mlx_exporter.logs.parse.fault import Found, Gap
from mlx_exporter.logs.parse.limits import MAX_PACKED_BYTES, MAX_UNPACKED_BYTES
from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.state import ScannerState, holds_errors, pack, unpack
from mlx_exporter.logs.parse.times import WriteTime

# The memory that a scanner or a packed entry takes on top of its state.
_SCANNER_BYTES = 2500
_PACKED_ENTRY_BYTES = 150


class Scanners:
    """One scanner for each log that has something to remember.

    A job can have a log for each of thousands of ranks, and each may echo its error much later. So
    the scanners that have been idle longest are packed, to a few hundred bytes each, until their
    logs grow again. Packed scanners are forgotten past a second limit, which gives a `Gap`.
    """

    def __init__(self, packed: Mapping[str, bytes], take: Callable[[str, list[Found]], None]):
        """`take` is called with a log's name and its faults.

        They are not returned, because feeding one log can evict another and release its faults.
        """
        self._take = take
        # Both are ordered with the longest idle first.
        self._unpacked: OrderedDict[str, tuple[Scanner, int]] = OrderedDict()
        self._packed = OrderedDict(packed)
        self._unpacked_bytes = 0
        self._packed_bytes = sum(len(data) + _PACKED_ENTRY_BYTES for data in packed.values())

    def __iter__(self) -> Iterator[str]:
        return iter([*self._packed, *self._unpacked])

    def is_holding(self, log: str) -> bool:
        """Whether the log has errors that wait for a partner."""
        if entry := self._unpacked.get(log):
            return entry[0].is_holding_errors
        return holds_errors(self._packed.get(log, b""))

    def packed(self, log: str) -> bytes | None:
        entry = self._unpacked.get(log)
        return pack(entry[0].state()) if entry else self._packed.get(log)

    def feed(
        self,
        log: str,
        data: bytes,
        written: WriteTime,
        offset: int | None = None,
        sibling: str | None = None,
    ) -> int:
        """Scan bytes that lie at `offset` in their file. Returns their end, for `release`.

        `sibling` is the other output of the same job.
        """
        scanner, other = self._open(log), self._open(sibling) if sibling else None
        scanner.set_sibling(other)
        try:
            found = scanner.feed(data, written, offset)
        except Exception:
            # The scanner is discarded, but the errors that it held were parsed before the failure.
            held = scanner.release(scanner.offset, include_provisional=True)
            self._take(log, [*held, Gap("parser_error")])
            raise
        finally:
            scanner.set_sibling(None)
            if sibling and other:
                self._keep(sibling, other, [])
        self._keep(log, scanner, found)
        return scanner.offset

    def release(self, log: str, before: int, *, include_provisional: bool) -> None:
        """Stop holding back the faults that began before an offset that `feed` returned."""
        if self.is_holding(log):
            scanner = self._open(log)
            self._keep(
                log, scanner, scanner.release(before, include_provisional=include_provisional)
            )

    def skip(self, log: str) -> None:
        """Part of the log was lost."""
        scanner = self._open(log)
        self._keep(log, scanner, scanner.skip())

    def close(self, log: str) -> None:
        """The log has ended. A later log of the same name gets a new scanner."""
        if log in self._unpacked or log in self._packed:
            self._take(log, self._open(log).finish())

    def _open(self, log: str) -> Scanner:
        """Take a log's scanner out of the pool."""
        if entry := self._unpacked.pop(log, None):
            self._unpacked_bytes -= entry[1]
            return entry[0]
        state: ScannerState | None = None
        if (data := self._packed.pop(log, None)) is not None:
            self._packed_bytes -= len(data) + _PACKED_ENTRY_BYTES
            if not (state := unpack(data)):
                self._take(log, [Gap("forgotten")])
        return Scanner(state)

    def _keep(self, log: str, scanner: Scanner, found: list[Found]) -> None:
        if found:
            self._take(log, found)
        if size := scanner.size_bytes:
            self._unpacked[log] = scanner, size + _SCANNER_BYTES
            self._unpacked_bytes += size + _SCANNER_BYTES
        while self._unpacked_bytes > MAX_UNPACKED_BYTES and len(self._unpacked) > 1:
            idlest = next(iter(self._unpacked))
            self._packed[idlest] = data = pack(self._open(idlest).state())
            self._packed_bytes += len(data) + _PACKED_ENTRY_BYTES
        while self._packed_bytes > MAX_PACKED_BYTES:
            idlest = next(iter(self._packed))
            self._take(idlest, [*self._open(idlest).finish(), Gap("forgotten")])
