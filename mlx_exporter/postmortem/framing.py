"""What a log's path and first lines say about all of it: who wrote it, and what ran the job.

A kernel's lines seldom name their host. A support bundle names it once, in its own name or header.
`pdsh dmesg | dshbak -c` names it in a heading above each host's lines, and puts the hosts whose
lines are identical under one heading:

    ----------------
    gpu[001-003]
    ----------------
"""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES
from mlx_exporter.logs.parse.scanner import has_control_bytes, without_control_bytes
from mlx_exporter.postmortem.file_names import bundle_host, is_system_log
from mlx_exporter.runtime.hostlists import HOST_LIST, unfold

_HEAD_BYTES = 4096
_MAX_HEADINGS = 100_000
# Mail and web pages can put a blank line after each line.
_LINE_END = r"(?>(?:[ \r]*+\n){1,2})"
# Other programs set titles between rules too. Those of dshbak and clubak have 16 and 15 dashes, so
# between shorter or longer ones a name must have a digit. clubak adds the number of hosts.
_HEADING = re.compile(
    rf"\n-----(?:-{{10,11}}{_LINE_END}|-*+{_LINE_END}(?=\S*\d))"
    rf"({HOST_LIST})(?: \(\d++\))?{_LINE_END}-{{5,}}+[ \r]*+(?=\n)".encode()
)
_HEADING_LINES = 5
_BUG_REPORT = re.compile(
    rb"\nStart of NVIDIA bug report log file(?:.*?\nuname: Linux ([\w.-]++))?", re.DOTALL
)
_LAUNCHER_BY_PATH = {
    "pod": re.compile(r"(?:^|/)var/log/(?:pods|containers)/"),
    "slurm": re.compile(r"(?:^|/)slurm-\d[\d_]*+\.(?:out|err)\b", re.IGNORECASE),
}
_LAUNCHER_BY_PREFIX = {
    # CRI, and `kubectl logs` with --timestamps or --prefix.
    "pod": re.compile(
        rb"\n(?:\d{4}-\d\d-\d\dT[\d:]{8}(?:\S{1,20} std(?:out|err) [PF] |\.\d{9}[Z+-])|\[pod/)"
    ),
    # mpirun with --tag-output.
    "mpi": re.compile(rb"\n\[[^\[\],]{1,64},\d++\]<std(?:out|err)>:"),
}
_unfold = lru_cache(maxsize=1)(unfold)


class Framing:
    """Read the log through `chunks`, since its headings are found on the way."""

    def __init__(self, file: str, chunks: Iterable[bytes]) -> None:
        rest, start = iter(chunks), b""
        while len(start) < _HEAD_BYTES and (chunk := next(rest, None)) is not None:
            start += chunk
        start = start.removeprefix(BOM_UTF8)
        head = b"\n" + without_control_bytes(start[:_HEAD_BYTES])
        report = _BUG_REPORT.search(head)
        self.is_system = bool(report) or is_system_log(file)
        self.is_script = start.startswith(b"#!")
        # How far apart the lines are: 2 if every other line is blank.
        rows = [row.strip() for row in head.strip().split(b"\n")]
        self.spacing = 1 if len(rows) == 1 or any(rows[1::2]) else 2
        self.launchers = sorted(
            {name for name, path in _LAUNCHER_BY_PATH.items() if path.search(file)}
            | {name for name, prefix in _LAUNCHER_BY_PREFIX.items() if prefix.search(head)}
        )
        # The first line of each part of the log, and the list of that part's hosts.
        self._firsts = [0]
        self._hosts = [report[1].decode() if report and report[1] else bundle_host(file)]
        self.chunks: Iterator[bytes] = chain([start], rest)
        if not (report or self._hosts[0]) and _HEADING.search(head):
            self.chunks = self._noting_headings(self.chunks)

    def hosts_at(self, line: int) -> list[str]:
        """The hosts whose kernel or daemons wrote that line. Empty if they are unknown."""
        hosts = self._hosts[bisect_right(self._firsts, line) - 1]
        return _unfold(hosts) if hosts else []

    def _noting_headings(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        data, line = b"\n", 0
        for chunk in chunks:
            data, counted = data + chunk, 0
            if has_control_bytes(data):  # clubak colours its headings.
                data = without_control_bytes(data)
            for heading in _HEADING.finditer(data):
                line += data.count(b"\n", counted, heading.start())
                counted = heading.start()
                if line >= self._firsts[-1] and len(self._firsts) <= _MAX_HEADINGS:
                    is_last = len(self._firsts) == _MAX_HEADINGS
                    self._firsts.append(line + 1)
                    self._hosts.append(None if is_last else heading[1].decode())
            # The next chunk may complete a heading that began in the last lines.
            kept = len(data)
            for _ in range(_HEADING_LINES):
                kept = max(data.rfind(b"\n", 0, kept), 0)
            kept = max(kept, counted, len(data) - MAX_LINE_BYTES)
            line += data.count(b"\n", counted, kept)
            data = data[kept:]
            yield chunk
