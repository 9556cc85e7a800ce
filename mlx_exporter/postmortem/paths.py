"""Finds the host that explains every path on which requests got no answer."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mlx_exporter.postmortem.evidence import Evidence

# A host whose process has died still answers when a connection is set up.
_SETUP_TIMEOUTS = ("modify_qp_failed", "address_unresolved", "no_route")
# Where every accused host accuses another, each must be tried.
_MAX_TRIED = 256
_AT_ONCE_SECONDS = 3


class FailedPath(NamedTuple):
    """However many lines tell of it."""

    reporter: str
    device: str | None
    peer: str


class FailedPaths:
    def __init__(self, evidence: Iterable[Evidence]) -> None:
        # The first line for each.
        self.lines: dict[FailedPath, Evidence] = {}
        for item in evidence:
            if item.host and item.peer:
                self.lines.setdefault(FailedPath(item.host, item.device, item.peer), item)
        # An echo can lack the device that its original names.
        named = {(path.reporter, path.peer) for path in self.lines if path.device}
        for reporter, peer in named:
            self.lines.pop(FailedPath(reporter, None, peer), None)
        self._by_end: defaultdict[str, list[FailedPath]] = defaultdict(list)
        for path in self.lines:
            for end in {path.reporter, path.peer}:
                self._by_end[end].append(path)
        self.reporters = {path.reporter for path in self.lines}
        self.peers = {path.peer for path in self.lines}

    def touching(self, host: str) -> list[FailedPath]:
        return self._by_end.get(host, [])

    def candidates(self) -> list[str]:
        """The hosts whose failure alone would give these paths. The reporter may be one."""
        # A path that leads nowhere further has the culprit at one of its ends.
        last = next((path for path in self.lines if self._is_primary(path)), None)
        if last:
            ends = {last.reporter, last.peer}
        else:
            ends = set(self._by_end) if len(self._by_end) <= _MAX_TRIED else set()
        return sorted(end for end in ends if self._explains(end) and not self._is_cleared(end))

    def beside(self, host: str) -> set[str]:
        """Who reports paths that this host does not explain, and too early to be its victims."""
        own = [self.lines[path].latest for path in self.touching(host) if self.lines[path].time]
        if not own or self._explains(host):
            return set()
        return {
            path.reporter
            for path, line in self.lines.items()
            if host not in path and line.time and line.latest <= min(own) + _AT_ONCE_SECONDS
        }

    def _is_primary(self, path: FailedPath) -> bool:
        return path.peer not in self.reporters or self.lines[path].code in _SETUP_TIMEOUTS

    def _explains(self, host: str) -> bool:
        """A process that gets an error ends, and then its own peers get one."""
        explained = set(self.touching(host))
        waiting = list({path.reporter for path in explained})
        ended = set(waiting)
        while waiting:
            for path in self.touching(victim := waiting.pop()):
                if path.peer == victim and self.lines[path].code not in _SETUP_TIMEOUTS:
                    explained.add(path)
                    if path.reporter not in ended:
                        ended.add(path.reporter)
                        waiting.append(path.reporter)
        return len(explained) == len(self.lines)

    def _is_cleared(self, host: str) -> bool:
        """It fails through several adapters, and yet only towards one peer, which is silent."""
        own = [path for path in self.touching(host) if path.reporter == host]
        peers = {path.peer for path in own}
        return len(own) > 1 and len(peers) == 1 and not peers & self.reporters
