"""What a file's path says: whether it is a system log, and which host wrote it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

_SYSTEM = r"(?:dmesg|kern(?:el)?|kmsg|messages|syslog|journal(?:ctl)?|slurm(?:ctl)?d)"
_SUFFIXES = re.compile(
    r"(?>(?:\.(?:gz|bz2|xz|zst|tgz|tar|log|txt|out|err|(?<!\.\.)\d{1,3})|-\d{8})+)$",
    re.IGNORECASE,
)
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
_BUNDLE = re.compile(
    r"sosreport-([a-z][\w-]*?)(?:-\d{5,})?-\d{4}-\d\d-\d\d-"
    r"|sysinfo-snapshot-v[\d.]++-([a-z][\w.-]*?)-\d{8}-\d{4}"
    # These are bundles too, but do not give a host that can be relied on.
    r"|(?:sosreport|sysinfo-snapshot)-[^/]*\d{8}|nvidia-bug-report[^/]*\.log",
    re.IGNORECASE,
)
# `gpu[001-016]`, `gpu001-016` or `gpu001-gpu016`. Neither `ip-10-20-3-5` nor a date is one.
_RANGE = re.compile(
    r"\[\d|(?<![a-z])([a-z]++-?)(\d{1,7})(?:-|\.\.|,|-?to-?)\1?(\d{1,7})(?![a-z\d]|-\d)"
)
_WORD = re.compile(r"[a-z0-9]+")
_MAX_WORDS = 12


def is_system_log(file: str) -> bool:
    """Files that end in .out or .err are a job's, even with a name such as `kernel-test.out`."""
    name = file.rpartition("/")[2]
    return is_in_bundle(file) or (
        bool(_is_system(name)) and not re.search(r"\.(?:out|err)\b", name, re.IGNORECASE)
    )


def is_in_bundle(file: str) -> bool:
    """Whether it is part of a sosreport, a sysinfo-snapshot or an nvidia-bug-report."""
    return bool(_BUNDLE.search(file))


def bundle_host(file: str) -> str | None:
    """The host in the name of the innermost bundle that gives one."""
    hosts = [host for names in _BUNDLE.findall(file) for host in names if host]
    return hosts[-1] if hosts else None


def known_host(file: str, known: Container[str]) -> str | None:
    """The one known host that the innermost part of the path names."""
    for part in reversed(file.lower().split("/")):
        spans = [span for span in _spans(part) if part[slice(*span)] in known]
        longest = {
            part[start:end]
            for start, end in spans
            if not any(a <= start and end <= b and (a, b) != (start, end) for a, b in spans)
        }
        if any(not any(a <= at < b for a, b in spans) for at in _range_ends(part)):
            return None
        if longest:
            return longest.pop() if len(longest) == 1 else None
    return None


def kernel_hosts(files: Iterable[str], known: Container[str]) -> dict[str, str]:
    """The host of each kernel log whose path names one."""
    paths = {file: ["", *(_SUFFIXES.sub("", part) for part in file.split("/"))] for file in files}
    name_counts = Counter(parts[-1] for parts in paths.values())
    # Two ranges do not begin at the same host, so `r1-2` beside `r1-3` is a host.
    ranges = Counter(name[:at] for name in name_counts for at in _range_ends(name.lower()))
    hosts = {}
    for file, (*_, folder, name) in paths.items():
        said = next(filter(None, (says(name) for says in _HOST_IN_NAME)), None)
        # A folder such as `incident42` is no host. Trust a folder's name only if another folder has
        # a file of the same name.
        if not said and name_counts[name] > 1 and ".." not in folder:
            said = re.fullmatch(_NUMBERED, folder.partition(".")[0], re.IGNORECASE)
        if said and any(ranges[said.string[:at]] < 2 for at in _range_ends(said.string.lower())):
            said = None
        own = known_host(name, known) or (said and said[1])
        if host := bundle_host(file) or own or known_host(file, known):
            hosts[file] = host
    return hosts


def _range_ends(part: str) -> Iterator[int]:
    """For each range of hosts in a name, where its last number begins."""
    for match in _RANGE.finditer(part):
        first, last = match[2], match[3]
        if not first:
            yield match.end()
        elif int(first) < int(last) and len(last) <= max(len(first), 0 if first[0] == "0" else 3):
            yield match.start(3)


def _spans(part: str) -> Iterator[tuple[int, int]]:
    words = list(_WORD.finditer(part))
    for index, first in enumerate(words):
        for last in words[index : index + _MAX_WORDS]:
            yield first.start(), last.end()
