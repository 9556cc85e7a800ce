"""Reads the messages in one plain line, and keeps what earlier lines mean for later ones."""

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.dumps import SHORTEST_ROW, Dumps
from mlx_exporter.logs.parse.fault import Gap
from mlx_exporter.logs.parse.finder import Hit
from mlx_exporter.logs.parse.formats.syntax import Format
from mlx_exporter.logs.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.logs.parse.memory import ScannerState
from mlx_exporter.logs.parse.merge import Merger
from mlx_exporter.logs.parse.notices import Notices
from mlx_exporter.logs.parse.prefilter import FALLBACKS_BY_ANCHOR, FORMATS_BY_ANCHOR
from mlx_exporter.logs.parse.records import Detail, Dump, Mark, Notice, Record, Report
from mlx_exporter.logs.parse.times import Dates, WriteTime

_WRAPPER_REACH = 160
# A fallback reads the whole line, so a line of nothing but anchors must not ask it for each.
_FALLBACK_TRIES = 4
_RECORD_BYTES = 600
_NOTE_BYTES = 100


class LineReader:
    """Hands each message to the part that needs it: dumps, echoes, banners or a merger.

    Set `offset`, `line` and `dates` to those of a line, then `read` it. Faults come out of
    `merger` and `notices`, and what never waits for another line is left in `found`.
    """

    def __init__(self, memory: ScannerState) -> None:
        self.found: list[Notice | Gap] = []
        self.merger = Merger(memory.reports)
        self.notices = Notices(memory.notices, memory.rdma_off, self.found)
        self.dumps = Dumps(memory.dumps, self.found)
        self.banners = memory.banners
        self.echoes = memory.echoes
        self.offset = 0
        self.line: int | None = None
        self.dates = Dates(WriteTime())
        # Only errors that can no longer merge may stand for several.
        self.repeats = 1

    @property
    def has_faults(self) -> bool:
        """Whether there is anything to release or to forget."""
        notices = self.notices
        return bool(self.merger.is_in_use or self.found or notices or notices.rdma_off)

    @property
    def size_bytes(self) -> int:
        echoes = self.echoes
        records = len(self.merger) + len(self.merger.pending) + len(self.dumps.open)
        records += len(self.notices) + len(self.notices.rdma_off)
        notes = len(echoes.has_original) + len(echoes.first_named) + len(self.banners.by_host)
        return records * _RECORD_BYTES + (notes + (echoes.announced_at is not None)) * _NOTE_BYTES

    def read(self, text: str, hits: list[Hit], shift: int = 0) -> None:
        """`hits` are the line's anchors, at positions that are `shift` too high."""
        open_dumps = self.dumps.open
        if open_dumps and hits:
            self.dumps.stop_waiting_for_detail()
        had_open_dumps = len(open_dumps)
        consumed = 0
        for anchor, at in hits:
            at -= shift
            if at >= consumed:
                consumed = self._read_message(text, FORMATS_BY_ANCHOR[anchor], at, consumed)
        if not consumed:
            for anchor, at in hits[:_FALLBACK_TRIES]:
                if self._read_message(text, FALLBACKS_BY_ANCHOR[anchor], at - shift, 0):
                    break
        if self.notices.doubted:
            self.notices.watch(text)
        if open_dumps and (had_open_dumps or len(text) - consumed > SHORTEST_ROW):
            for report in self.dumps.read(text, self.offset):
                self.merger.add(report, self.offset)
        if self.banners.watch_until:
            self.banners.watch(text, self.offset)

    def _read_message(self, text: str, formats: list[Format], at: int, consumed: int) -> int:
        """Read the message around an anchor, and return how much of the line is now used up."""
        start = at - REACH_BEFORE if at - REACH_BEFORE > consumed else consumed
        for entry in formats:
            search = entry.main.regex.search
            match = search(text, start, at + REACH_AFTER)
            while match and (end := match.end()) <= at:  # An earlier one, which was refused.
                match = search(text, match.end(), at + REACH_AFTER)
            if not match or (begins := match.start()) > at:
                continue
            earliest = begins - REACH_BEFORE if begins - REACH_BEFORE > consumed else consumed
            prefix = text[earliest:begins]
            if not (record := entry.read(match, prefix)):
                continue
            if earliest:
                prefix = f"{text[: min(earliest, _WRAPPER_REACH)]} {prefix}"
            record.prefix, record.offset = prefix, self.offset
            record.line, record.written = self.line, self.dates.latest
            record.time, record.timestamp = self.dates.of(prefix)
            if type(record) is Report:
                self._take_report(record)
            else:
                self._take_other(record)
            return end
        return consumed

    def _take_other(self, record: Record) -> None:
        if type(record) is Dump:
            self.dumps.start(record)
            if report := record.report:
                report.place_at(record)
                self._take_report(report)
        elif type(record) is Notice:
            if not self._is_echo(record):
                record.count = self.repeats
                self.notices.add(record)
        elif type(record) is Detail:
            self.merger.amend(record)
        elif type(record) is Mark:
            self._take_mark(record)

    def _take_report(self, report: Report) -> None:
        if self._is_echo(report):
            return
        if self.repeats > 1:
            report.count, report.role, report.partners = self.repeats, roles.ALONE, 0
        error = self.merger.add(report, self.offset)
        if report.awaits_banner:
            self.banners.failure(error, report.prefix, self.offset)

    def _is_echo(self, record: Record) -> bool:
        """Note a message, and tell whether its fault has been reported before."""
        if record.digest is None:
            return False
        if self.echoes.absorbs(record, record.digest):
            return True
        if self.echoes.has_forgotten and not record.is_original:
            self.found.append(Gap("forgotten", self.line))
        return False

    def _take_mark(self, mark: Mark) -> None:
        if mark.kind == "banner":
            self.banners.banner(mark, self.merger.pending)
        elif mark.kind == "heading":
            self.banners.heading(mark)
        elif mark.kind == "rdma_off":
            self.notices.switch_off(mark)
        else:
            self.echoes.announced_at = mark.offset
