"""Parses the messages in one unwrapped line, and passes each to the part that keeps it."""

from itertools import islice

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.dumps import SHORTEST_ROW, Dumps
from mlx_exporter.logs.parse.fault import Gap
from mlx_exporter.logs.parse.formats.syntax import Format
from mlx_exporter.logs.parse.limits import MAX_MERGE_CANDIDATES, REACH_AFTER, REACH_BEFORE
from mlx_exporter.logs.parse.merge import CompletionMerger
from mlx_exporter.logs.parse.merge_events import EventMerger
from mlx_exporter.logs.parse.messages import (
    ContextLine,
    Detail,
    Dump,
    Message,
    PendingCompletion,
    PendingEvent,
)
from mlx_exporter.logs.parse.origin import prefix_of
from mlx_exporter.logs.parse.prefilter import FALLBACKS_BY_ANCHOR, FORMATS_BY_ANCHOR, Hit
from mlx_exporter.logs.parse.quoting import is_quoted
from mlx_exporter.logs.parse.state import ScannerState
from mlx_exporter.logs.parse.times import Dates, WriteTime

# A fallback reads the whole line, so it is tried for only this many of a line's anchors.
_FALLBACK_TRIES = 4
_MESSAGE_BYTES = 600
_CONTEXT_BYTES = 100


class LineReader:
    """Passes each message to the dumps, echoes, banners or one of the two mergers.

    Set `offset`, `line` and `dates` to those of a line, then `read` it. Completions come out of
    `merger`. Gaps, and the events that `events` has released, are appended to `found`.
    """

    def __init__(self, state: ScannerState) -> None:
        self.found: list[PendingEvent | Gap] = []
        self.merger = CompletionMerger(state.completions)
        self.events = EventMerger(state.events, state.rdma_off, self.found)
        self.dumps = Dumps(state.dumps, self.found)
        self.banners = state.banners
        self.echoes = state.echoes
        # The reader of the job's other output.
        self.sibling: LineReader | None = None
        self.offset = 0
        self.line: int | None = None
        self.dates = Dates(WriteTime())
        # How many times the line counts. Above 1, its errors are not merged with any other.
        self.repeats = 1

    @property
    def has_faults(self) -> bool:
        """Whether there is anything to release or to forget."""
        events = self.events
        return bool(self.merger.is_in_use or self.found or events or events.rdma_off)

    @property
    def size_bytes(self) -> int:
        echoes = self.echoes
        messages = len(self.merger) + len(self.merger.pending) + len(self.dumps.open)
        messages += len(self.events) + len(self.events.rdma_off)
        context = len(echoes.has_original) + len(echoes.first_named) + len(self.banners.by_host)
        return (
            messages * _MESSAGE_BYTES
            + (context + (echoes.announced_at is not None)) * _CONTEXT_BYTES
        )

    def read(self, text: str, hits: list[Hit], shift: int = 0) -> None:
        """`hits` are the line's anchors. Subtract `shift` to get their positions in `text`."""
        open_dumps = self.dumps.open
        if open_dumps and hits:
            self.dumps.stop_waiting_for_detail()
        had_open_dumps = len(open_dumps)
        consumed = 0
        for anchor, at in hits:
            if at - shift >= consumed and (formats := FORMATS_BY_ANCHOR[anchor]):
                consumed = self._read_message(text, formats, at - shift, consumed)
        if hits and not consumed:
            for anchor, at in hits[:_FALLBACK_TRIES]:
                if self._read_message(text, FALLBACKS_BY_ANCHOR[anchor], at - shift, 0):
                    break
        if self.events.provisional:
            self.events.watch(text)
        if open_dumps and (had_open_dumps or len(text) - consumed > SHORTEST_ROW):
            for completion in self.dumps.read(text, self.offset):
                self.merger.add(completion, self.offset)
        if self.banners.watch_until:
            self.banners.watch(text, self.offset)

    def _read_message(self, text: str, formats: list[Format], at: int, consumed: int) -> int:
        """Read the message around an anchor, and return how much of the line is now used up."""
        start = at - REACH_BEFORE if at - REACH_BEFORE > consumed else consumed
        for entry in formats:
            search = entry.main.regex.search
            match = search(text, start, at + REACH_AFTER)
            # This match is an earlier message in the line, which its format has rejected.
            while match and (end := match.end()) <= at:
                match = search(text, match.end(), at + REACH_AFTER)
            if not match or (begins := match.start()) > at:
                continue
            earliest = begins - REACH_BEFORE if begins - REACH_BEFORE > consumed else consumed
            prefix = text[earliest:begins]
            if not (message := entry.read(match, prefix)):
                continue
            if is_quoted(text, consumed, begins, end):
                return len(text)
            if earliest:
                prefix = prefix_of(text, earliest, begins)
            message.prefix, message.offset = prefix, self.offset
            message.line, message.written = self.line, self.dates.latest
            message.time, message.timestamp = self.dates.of(prefix)
            if type(message) is PendingCompletion:
                self._take_completion(message)
            else:
                self._take_other(message)
            return end
        return consumed

    def _take_other(self, message: Message) -> None:
        if type(message) is Dump:
            self.dumps.start(message)
            if completion := message.completion:
                completion.place_at(message)
                self._take_completion(completion)
        elif type(message) is PendingEvent:
            if not self._is_echo(message):
                message.count = self.repeats
                self.events.add(message)
        elif type(message) is Detail:
            self.merger.amend(message)
        elif type(message) is ContextLine:
            self._take_context_line(message)

    def _take_completion(self, completion: PendingCompletion) -> None:
        if self._is_echo(completion):
            return
        if self.repeats > 1:
            completion.count, completion.role, completion.partners = self.repeats, roles.ALONE, 0
        error = self.merger.add(completion, self.offset)
        if completion.awaits_banner:
            self.banners.failure(error, completion.prefix, self.offset)

    def _is_echo(self, message: Message) -> bool:
        """Note a message, and tell whether its fault has been reported before."""
        if message.digest is None:
            return False
        sibling = self.sibling
        if self.echoes.absorbs(message, message.digest, sibling.echoes if sibling else None):
            if message.is_original and not self._name_echo(message) and sibling:
                sibling._name_echo(message)
            return True
        if self.echoes.has_forgotten and not message.is_original:
            self.found.append(Gap("forgotten", self.line))
        return False

    def _name_echo(self, original: Message) -> bool:
        """An echo names no host. If it came first and is not yet counted, its original names it."""
        is_completion = type(original) is PendingCompletion
        latest = reversed(self.merger.pending) if is_completion else self.events.latest_first()
        for echo in islice(latest, MAX_MERGE_CANDIDATES):
            if echo.digest == original.digest and not (echo.released or echo.origin.name):
                before = echo.origin
                echo.prefix, echo.parsed_prefix = original.prefix, original.origin
                if type(echo) is PendingEvent:
                    self.events.change_process(echo, before)
                return True
        return False

    def _take_context_line(self, context_line: ContextLine) -> None:
        if context_line.kind == "banner":
            self.banners.banner(context_line, self.merger.pending)
        elif context_line.kind == "heading":
            self.banners.heading(context_line)
        elif context_line.kind == "rdma_off":
            self.events.switch_off(context_line)
        else:
            self.echoes.announced_at = context_line.offset
