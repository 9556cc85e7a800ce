"""Finds the host that explains every path on which requests got no answer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from mlx_exporter.postmortem.evidence import Evidence

# These failures never follow from a process's exit, because its host would still answer.
_SETUP_TIMEOUTS = ("modify_qp_failed", "address_unresolved", "no_route")
# If every accused host accuses another, each is tried as the culprit, up to this many.
_MAX_TRIED = 256
_AT_ONCE_SECONDS = 3


class FailedPath(NamedTuple):
    """A host, its device, and a peer that did not answer. Many lines can report one path."""

    reporter: str
    device: str | None
    peer: str


class FailedPaths:
    def __init__(self, evidence: Iterable[Evidence]) -> None:
        # The first line that reports each path.
        self.lines: dict[FailedPath, Evidence] = {}
        for item in evidence:
            if item.host and item.peer:
                self.lines.setdefault(FailedPath(item.host, item.device, item.peer), item)
        # PyTorch repeats NCCL's error, sometimes without the device. That is not a second path.
        named = {(path.reporter, path.peer) for path in self.lines if path.device}
        for reporter, peer in named:
            self.lines.pop(FailedPath(reporter, None, peer), None)
        self._by_end: defaultdict[str, list[FailedPath]] = defaultdict(list)
        for path in self.lines:
            for end in {path.reporter, path.peer}:
                self._by_end[end].append(path)
        self._explained_by = lru_cache(_MAX_TRIED)(self._find_explained)
        self.reporters = {path.reporter for path in self.lines}
        self.peers = {path.peer for path in self.lines}

    def touching(self, host: str) -> list[FailedPath]:
        return self._by_end.get(host, [])

    def candidates(self) -> list[str]:
        """The hosts whose failure alone would give these paths. The reporter may be one."""
        # A path that cannot be the consequence of another has the culprit at one of its ends.
        last = next((path for path in self.lines if self._is_primary(path)), None)
        if last:
            ends = {last.reporter, last.peer}
        else:
            ends = set(self._by_end) if len(self._by_end) <= _MAX_TRIED else set()
        return sorted(end for end in ends if self._explains(end) and not self._is_cleared(end))

    def explaining_more(self, hosts: Sequence[str]) -> list[str]:
        """The other hosts that explain all the paths that these do, and more."""
        own = self._explained_by(*hosts)
        ends = {end for path in self.lines.keys() - own for end in (path.reporter, path.peer)}
        tried = ends if len(ends) <= _MAX_TRIED else self.candidates()
        return sorted(
            end for end in tried if self._explained_by(end) > own and not self._is_cleared(end)
        )

    def reporters_elsewhere(self, hosts: Sequence[str]) -> set[str]:
        """The reporters of paths between other hosts that failed too early to be a consequence."""
        own = {path for host in hosts for path in self.touching(host)}
        times = [self.lines[path].latest for path in own if self.lines[path].time]
        if not times or self._explains(*hosts):
            return set()
        too_early = min(times) + _AT_ONCE_SECONDS
        return {
            path.reporter
            for path, line in self.lines.items()
            if path not in own and line.time and line.latest <= too_early
        }

    def _is_primary(self, path: FailedPath) -> bool:
        """Whether the path cannot have failed just because its peer got an error and exited."""
        return path.peer not in self.reporters or self.lines[path].code in _SETUP_TIMEOUTS

    def _explains(self, *hosts: str) -> bool:
        return len(self._explained_by(*hosts)) == len(self.lines)

    def _find_explained(self, *hosts: str) -> set[FailedPath]:
        """The paths that touch these hosts, or lead to one of their victims.

        A process that gets an error exits, so its own peers then time out on it, and so on.
        """
        explained = {path for host in hosts for path in self.touching(host)}
        waiting = list({path.reporter for path in explained})
        ended = set(waiting)
        while waiting:
            for path in self.touching(victim := waiting.pop()):
                if path.peer == victim and self.lines[path].code not in _SETUP_TIMEOUTS:
                    explained.add(path)
                    if path.reporter not in ended:
                        ended.add(path.reporter)
                        waiting.append(path.reporter)
        return explained

    def _is_cleared(self, host: str) -> bool:
        """A host is cleared if several of its adapters fail towards only one, silent, peer."""
        own = [path for path in self.touching(host) if path.reporter == host]
        peers = {path.peer for path in own}
        return len(own) > 1 and len(peers) == 1 and not peers & self.reporters
