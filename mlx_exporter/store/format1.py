"""Reads state format 1, which was one JSON file. It has no checksum, so it is read strictly."""

from typing import Annotated, Any

import msgspec

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.catalogue.terms import OWNERS
from mlx_exporter.logs.parse.context import Echoes, message_key
from mlx_exporter.logs.parse.state import ScannerState, pack
from mlx_exporter.logs.sources.claims import KernelMark
from mlx_exporter.logs.sources.positions import (
    GLOBS,
    JOURNAL,
    KMSG,
    Cursor,
    FilesPosition,
    GlobsPosition,
    JournalPosition,
    KmsgPosition,
)
from mlx_exporter.store.database import UnusableError
from mlx_exporter.store.state import (
    DropLabels,
    ErrorLabels,
    EventLabels,
    ExpiredLabels,
    OverflowLabels,
    Series,
    State,
)

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Json = dict[str, Any]


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Series(_Strict):
    labels: list[str]
    count: _Count
    last: float
    counted: float


class _Counts(_Strict):
    errors: list[_Series]
    events: list[_Series]
    expired: dict[str, _Count]
    dropped: dict[str, dict[str, _Count]]
    overflowed: _Count


class _Files(_Strict):
    patterns: tuple[str, ...]
    cursors: list[Cursor]
    old_before: float


class _Source(_Strict):
    file: _Files | None = None
    kmsg: KmsgPosition | None = None
    journal: JournalPosition | None = None
    streams: dict[str, _Json] = {}


class _Kernel(_Strict):
    boot_id: str
    microseconds: int
    source: str


class _Blame(_Strict):
    origin_host: str
    peer: str
    last: float


class _File(_Strict):
    version: int
    counts: _Counts
    sources: dict[str, _Source]
    kernel: _Kernel
    blames: list[_Blame] = []


class _Echoes(_Strict):
    # By digest: each host that printed the message, and whether its original was seen.
    seen: dict[int, list[tuple[str | None, bool]]] = {}
    announced_at: int | None = None


def migrate(data: bytes, now: float) -> State:
    try:
        if (version := msgspec.json.decode(data)["version"]) != 1:
            raise UnusableError(f"has format {version!r}, and only format 1 has this name")
        return _state(msgspec.json.decode(data, type=_File), now)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise UnusableError(f"is damaged ({error})") from None


def _state(old: _File, now: float) -> State:
    state = State(
        sources=dict.fromkeys(old.sources, now),
        peers={(blame.origin_host, blame.peer): blame.last for blame in old.blames},
    )
    if old.kernel.boot_id:
        state.kernel[old.kernel.boot_id] = KernelMark(old.kernel.microseconds, old.kernel.source)
    _add_counts(state, old.counts, now)
    for name, source in old.sources.items():
        if source.kmsg:
            state.positions[name, KMSG] = source.kmsg
        if source.journal:
            state.positions[name, JOURNAL] = source.journal
        if source.file:
            state.positions[name, GLOBS] = GlobsPosition(
                source.file.patterns, source.file.old_before
            )
            by_stream: dict[str, list[Cursor]] = {}
            for cursor in source.file.cursors:
                by_stream.setdefault(cursor.stream, []).append(cursor)
            for stream, cursors in by_stream.items():
                state.positions[name, stream] = FilesPosition(tuple(cursors))
        for stream, scanner in source.streams.items():
            state.memories[name, stream] = pack(_scanner_state(scanner))
    return state


def _add_counts(state: State, old: _Counts, now: float) -> None:
    counts = state.counts
    for series in old.errors:
        error = ErrorLabels(*series.labels)
        if error.status not in BY_NAME or error.owner not in OWNERS:
            raise ValueError(f"no status and owner are called {error.status!r} and {error.owner!r}")
        counts[error] = Series(series.count, series.last, series.counted)
    for series in old.events:
        event = EventLabels(*series.labels)
        if event.event not in EVENTS:
            raise ValueError(f"no event is called {event.event!r}")
        counts[event] = Series(series.count, series.last, series.counted)
    for status, count in old.expired.items():
        counts[ExpiredLabels(BY_NAME[status].name)] = Series(count, counted=now)
    for source, reasons in old.dropped.items():
        for reason, count in reasons.items():
            counts[DropLabels(source, reason)] = Series(count, counted=now)
    if old.overflowed:
        counts[OverflowLabels()] = Series(old.overflowed, counted=now)


def _scanner_state(old: _Json) -> ScannerState:
    context = old.pop("context", {})
    old_echoes = msgspec.convert(context.pop("echoes", {}), _Echoes, str_keys=True)
    context["banners"] = context.pop("runs", {})
    dumps = context.get("dumps", [])
    for record in (
        *context.get("reports", ()),
        *dumps,
        *(d["report"] for d in dumps if "report" in d),
    ):
        # Format 1 kept one time for a message, which was that of its file.
        record["written"] = record["timestamp"] = record.pop("time", 0)
        if "wants" in record:
            record["partners"] = record.pop("wants")
    scanner = msgspec.convert(old | context, ScannerState)
    scanner.echoes = echoes = Echoes(announced_at=old_echoes.announced_at)
    for digest, hosts in old_echoes.seen.items():
        for host, has_original in hosts:
            echoes.has_original[message_key(digest, host)] = has_original
            if host:
                echoes.first_named.setdefault(digest, message_key(digest, host))
    return scanner
