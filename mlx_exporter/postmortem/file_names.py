"""What a file's path says: whether it is a system log, and which host wrote it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

_SYSTEM = r"(?:dmesg|kern(?:el)?|kmsg|messages|syslog|journal(?:ctl)?|slurm(?:ctl)?d)"
_SUFFIXES = re.compile(r"(?>(?:\.(?:gz|bz2|xz|zst|tgz|tar|log|txt|out|err|\d{1,3})|-\d{8})+)$")
_is_system = re.compile(rf"(?:^|[._-]){_SYSTEM}(?:$|[._-])", re.IGNORECASE).search
_NUMBERED = r"([a-z][a-z0-9-]*\d[a-z0-9-]*)"
_HOST_IN_NAME = [
    re.compile(pattern, re.IGNORECASE).fullmatch
    for pattern in (
        rf"([a-z][\w-]*)(?:\.[\w.-]+)?\.{_SYSTEM}",
        rf"{_NUMBERED}[_-]{_SYSTEM}",
        rf"{_SYSTEM}[._-]{_NUMBERED}",
        _NUMBERED,
    )
]
_SOSREPORT = re.compile(r"sosreport-([a-z][\w-]*?)(?:-\d{5,})?-\d{4}-\d\d-\d\d-", re.IGNORECASE)
_WORD = re.compile(r"[a-z0-9]+")
_MAX_WORDS = 12


def is_system_log(file: str) -> bool:
    """Files that end in .out or .err are a job's, even with a name such as `kernel-test.out`."""
    name = file.rpartition("/")[2]
    return bool(_is_system(name)) and not re.search(r"\.(?:out|err)\b", name)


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
    """The host of each kernel log whose path names one."""
    paths = {file: ["", *(_SUFFIXES.sub("", part) for part in file.split("/"))] for file in files}
    name_counts = Counter(parts[-1] for parts in paths.values())
    hosts = {}
    for file, (*_, folder, name) in paths.items():
        said = next(filter(None, (says(name) for says in _HOST_IN_NAME)), None)
        said = said or _SOSREPORT.search(file)
        # A folder such as `incident42` is no host. Trust a folder's name only if another folder has
        # a file of the same name.
        if not said and name_counts[name] > 1:
            said = re.fullmatch(_NUMBERED, folder.partition(".")[0], re.IGNORECASE)
        if host := known_host(name, known) or (said and said[1]) or known_host(file, known):
            hosts[file] = host
    return hosts


def _spans(part: str) -> Iterator[tuple[int, int]]:
    words = list(_WORD.finditer(part))
    for index, first in enumerate(words):
        for last in words[index : index + _MAX_WORDS]:
            yield first.start(), last.end()
