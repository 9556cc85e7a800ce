"""How well each log source sees. A source's own messages are not shown, as they name files."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mlx_exporter.logs.sources.base import Problem, Source
from mlx_exporter.logs.sources.files.listing import NoFileReason
from mlx_exporter.logs.sources.files.source import FileSource
from mlx_exporter.logs.sources.kmsg import KmsgSource
from mlx_exporter.store.state import DropLabels, Labels, Series

_LACKS: dict[NoFileReason, str] = {
    "absent": "does not exist",
    "folder": "is a folder; name its files, as in *.log",
    "no_match": "matches no file yet",
    "unreadable": "is in a folder that cannot be listed",
}
_PROBLEMS: dict[Problem, str] = {
    "unreadable": "A file or folder cannot be read. The exporter's own log says which.",
    "stalled": "Its file system does not answer.",
    "too_many_files": "Too many files match. Narrow its paths, or raise max_files.",
    "failed": "It failed, and is tried again. The exporter's own log says why.",
}
_OF_KMSG: dict[Problem, str] = {
    "missing": "The kernel log's device does not exist. A container must be given it.",
    "unreadable": "The kernel log cannot be read. That takes root or CAP_SYSLOG.",
}
_OF_JOURNAL: dict[Problem, str] = {
    "missing": "There is no journal, or no journalctl.",
    "unreadable": "The journal cannot be read. Is this user in the group systemd-journal?",
}


class Sight(NamedTuple):
    name: str
    state: str
    tone: str
    reasons: list[str]
    read_bytes: int
    dropped: str


def sight_of(source: Source, counts: Mapping[Labels, Series], *, show_paths: bool) -> Sight:
    problems = source.problems
    if source.is_up:
        state, tone = ("partly blind", "warning") if problems else ("reading", "ok")
    elif problems - {"no_match"}:
        state, tone = "blind", "warning"
    else:
        state, tone = "waiting for a file" if problems else "starting", "info"
    dropped = ", ".join(
        f"{series.count:,} {labels.reason}"
        for labels, series in counts.items()
        if isinstance(labels, DropLabels) and labels.source == source.name
    )
    reasons = list(_reasons(source, problems, show_paths))
    return Sight(source.name, state, tone, reasons, source.read_bytes, dropped)


def _reasons(source: Source, problems: frozenset[Problem], show_paths: bool) -> Iterator[str]:
    sentences = _PROBLEMS
    if isinstance(source, FileSource):
        paths = source.paths
        for number, (path, lack) in enumerate(paths, 1):
            if lack:
                which = f"Path {number} of {len(paths)}" if len(paths) > 1 else "Its path"
                yield f"{which}{f', {path},' if show_paths else ''} {_LACKS[lack]}."
    else:
        sentences = sentences | (_OF_KMSG if isinstance(source, KmsgSource) else _OF_JOURNAL)
    yield from (sentences[problem] for problem in sorted(problems) if problem in sentences)
