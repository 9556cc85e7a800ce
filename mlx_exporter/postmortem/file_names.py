"""What the name of a log tells: its host, its job, and whether it is the system's."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

_SYSTEM = r"(?:dmesg|kern(?:el)?|kmsg|messages|syslog|journal(?:ctl)?|slurm(?:ctl)?d)"
_PACKING = re.compile(r"(?>(?:\.(?:gz|bz2|xz|zst|tgz|tar|log|txt|out|err|\d{1,3})|-\d{8})+)$")
_is_system = re.compile(rf"(?:^|[._-]){_SYSTEM}(?:$|[._-])", re.IGNORECASE).search
_NUMBERED = r"([a-z][a-z0-9-]*\d[a-z0-9-]*)"
_SAYS_ITS_HOST = [
    re.compile(pattern, re.IGNORECASE).fullmatch
    for pattern in (
        rf"([a-z][\w-]*)(?:\.[\w.-]+)?\.{_SYSTEM}",
        rf"{_NUMBERED}[_-]{_SYSTEM}",
        rf"{_SYSTEM}[._-]{_NUMBERED}",
        _NUMBERED,
    )
]
_SOSREPORT = re.compile(r"sosreport-([a-z][\w-]*?)(?:-\d{5,})?-\d{4}-\d\d-\d\d-", re.IGNORECASE)
_JOB = re.compile(r"slurm-(\d{1,9})\.(?:out|err|log)\b")
_WORD = re.compile(r"[a-z0-9]+")
_MAX_WORDS = 12


def is_system_log(file: str) -> bool:
    """A job's own output may be named after its subject, which may be a kernel."""
    name = file.rpartition("/")[2]
    return bool(_is_system(name)) and not re.search(r"\.(?:out|err)\b", name)


def job_of(file: str) -> int | None:
    match = _JOB.match(file.rpartition("/")[2])
    return int(match[1]) if match else None


def known_host(file: str, known: Container[str]) -> str | None:
    """The one known host that the innermost part of the path names."""
    for part in reversed(file.lower().split("/")):
        spans = [span for span in _spans(part) if part[slice(*span)] in known]
        longest = {
            part[start:end]
            for start, end in spans
            if not any(a <= start and end <= b and (a, b) != (start, end) for a, b in spans)
        }
        if longest:
            return longest.pop() if len(longest) == 1 else None
    return None


def kernel_hosts(files: Iterable[str], known: Container[str]) -> dict[str, str]:
    """The hosts of the logs that hold kernel messages, where their paths tell."""
    paths = {file: ["", *(_PACKING.sub("", part) for part in file.split("/"))] for file in files}
    namesakes = Counter(parts[-1] for parts in paths.values())
    hosts = {}
    for file, (*_, folder, name) in paths.items():
        said = next(filter(None, (says(name) for says in _SAYS_ITS_HOST)), None)
        said = said or _SOSREPORT.search(file)
        # A folder may as well be named after the incident, unless its like stands beside it.
        if not said and namesakes[name] > 1:
            said = re.fullmatch(_NUMBERED, folder.partition(".")[0], re.IGNORECASE)
        if host := known_host(name, known) or (said and said[1]) or known_host(file, known):
            hosts[file] = host
    return hosts


def _spans(part: str) -> Iterator[tuple[int, int]]:
    words = list(_WORD.finditer(part))
    for index, first in enumerate(words):
        for last in words[index : index + _MAX_WORDS]:
            yield first.start(), last.end()
