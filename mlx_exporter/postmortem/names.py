"""Joins the names, addresses, ranks and tasks of each host. What is ambiguous stays unknown."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from msgspec.structs import replace

from mlx_exporter.logs.parse.origin import short_name
from mlx_exporter.postmortem import file_names
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.runtime.hostlists import as_address, is_name

K = TypeVar("K", bound=Hashable)
# An address and the names of its host, as in /etc/hosts.
HostsEntry = tuple[str, Sequence[str]]

# A process has one address for its sockets. A name with more stands for several hosts.
_MAX_ADDRESSES = 4
# srun goes on to name every host, as the job comes down.
_FIRST_EXITS = 3
_MAX_RANKS_ON_A_HOST = 16
_INTERFACE = re.compile(r"-(?:ib|hsn|net|eth|rdma|roce|bond|mgmt|data|opa)\d*(?:-\d+)?$")
# Ranks share a log, so a line can begin where another's last number ends: `loss 1.25gpu03:41:43`.
_GLUED = re.compile(r"^[\d.]++(?=[A-Za-z])")
_NO_NAMES = ("localhost", "localhost6", "unknown")


class _Owners(Generic[K]):
    """Whose each key is, as long as only one host claims it."""

    def __init__(self) -> None:
        self.claims: defaultdict[K, set[str]] = defaultdict(set)

    def add(self, key: K | None, host: str | None) -> None:
        if key is not None and host:
            self.claims[key].add(host)

    def get(self, key: K | None) -> str | None:
        hosts = self.claims.get(key, ()) if key is not None else ()
        return next(iter(hosts)) if len(hosts) == 1 else None


class Names:
    def __init__(
        self, sightings: Sequence[Sighting], entries: Iterable[HostsEntry], files: Sequence[str]
    ) -> None:
        self._spellings: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._by_address: _Owners[str] = _Owners()
        self._by_task: _Owners[int] = _Owners()
        self._by_rank: _Owners[int] = _Owners()
        # How peers reach each host's sockets.
        self.addresses: dict[str, str] = {}
        written = {sighting.host for sighting in sightings if sighting.host}
        plain = {name: _GLUED.sub("", name) for name in written}
        self._unglued = {name: own for name, own in plain.items() if own != name and own in written}
        sightings = list(map(self._mended, sightings)) if self._unglued else sightings
        self._learn_names(sightings, list(entries))
        self._by_file = self._hosts_of_files(sightings, files)
        self._learn_addresses(sightings)
        self._learn_ranks([s for s in sightings if not s.is_system])

    def joined(self, sighting: Sighting) -> Sighting:
        """With one name for its host and one for its peer."""
        sighting = self._mended(sighting)
        peers = [self._host(peer) for peer in (sighting.peer, sighting.peer_gid) if peer]
        return replace(
            sighting,
            host=self._writer(sighting) or self._by_numbers(sighting),
            peer=next(
                (peer for peer in peers if peer and is_name(peer)), peers[0] if peers else None
            ),
        )

    def has_own_file(self, sighting: Sighting) -> bool:
        return sighting.host is not None and self._by_file.get(sighting.file) == sighting.host

    def _mended(self, sighting: Sighting) -> Sighting:
        host = self._unglued.get(sighting.host or "")
        return replace(sighting, host=host) if host else sighting

    def _learn_names(self, sightings: Sequence[Sighting], entries: list[HostsEntry]) -> None:
        full = {
            s.host.lower() for s in sightings if s.host and s.code != "torchrun" and "." in s.host
        }
        self._namesakes = {n for n, size in Counter(map(short_name, full)).items() if size > 1}
        # torchrun, like reverse DNS, can give the name of another interface.
        self._know(s.host for s in sightings if s.code != "torchrun")
        self._know(s.wrapper for s in sightings if s.is_system)
        # `word: ` is pdsh's prefix only if several lines have such words, with numbers in them.
        tags = {s.wrapper for s in sightings if s.wrapper and not s.host and not s.is_system}
        numbered = [tag for tag in tags if re.search(r"\d", tag)]
        self._know(numbered if len(numbered) > 1 else ())
        for address, names in entries:
            hosts = [host for name in names if (host := self._host(name))]
            known = [host for host in hosts if host.lower() in self._spellings]
            if host := next(iter(known or hosts), None):
                self._know([host])
                self._by_address.add(address, host)
                self._aliases |= {self._key(n): host for n in names if n not in known}

    def _key(self, name: str) -> str:
        """Without its domain, unless that alone tells hosts apart, as in `n1.rack2`."""
        return name.lower() if (short := short_name(name)) in self._namesakes else short

    def _know(self, names: Iterable[str | None]) -> None:
        for name in sorted({name for name in names if name and is_name(name)}):
            if (short := self._key(name)) not in _NO_NAMES:
                self._spellings.setdefault(short, name[: len(short)])

    def _hosts_of_files(
        self, sightings: Sequence[Sighting], files: Sequence[str]
    ) -> dict[str, str]:
        of_jobs = {s.file for s in sightings if not s.is_system}
        of_system = {s.file for s in sightings} | set(filter(file_names.is_system_log, files))
        kernels = file_names.kernel_hosts(of_system - of_jobs, self._spellings)
        self._know(kernels.values())
        named = {file: file_names.known_host(file, self._spellings) for file in of_jobs}
        # One file with a host in its name may be the batch host's, and hold every rank's lines.
        if len(set(filter(None, named.values()))) < 2:
            named = {}
        for sighting in sightings:
            own = named.get(sighting.file)
            if own and sighting.host and self._host(sighting.host) != self._host(own):
                del named[sighting.file]
        return {f: host for f, name in (kernels | named).items() if (host := self._host(name))}

    def _learn_addresses(self, sightings: Sequence[Sighting]) -> None:
        claimed: defaultdict[str, set[str]] = defaultdict(set)
        for sighting in sightings:
            if not (host := self._host(sighting.host)):
                continue
            address = sighting.address and as_address(sighting.address)
            if address and sighting.kind == "identity":
                claimed[host].add(address)
            else:
                self._by_address.add(address, host)
            self._by_address.add(sighting.wrapper and as_address(sighting.wrapper), host)
        self.doubtful = {host for host, own in claimed.items() if len(own) > _MAX_ADDRESSES}
        for host in claimed.keys() - self.doubtful:
            if len(claimed[host]) == 1:
                self.addresses[host] = min(claimed[host])
            for address in claimed[host]:
                self._by_address.add(address, host)
        # A line that has both tells whose socket address goes with a known GID.
        for sighting in sightings:
            address = sighting.peer and as_address(sighting.peer)
            if address and sighting.peer_gid and address not in self._by_address.claims:
                self._by_address.add(address, self._by_address.get(as_address(sighting.peer_gid)))

    def _learn_ranks(self, sightings: Sequence[Sighting]) -> None:
        self._ranks_are_tasks = any(len(s.tasks) > 1 and s.host for s in sightings) or any(
            s.task and s.task == s.rank for s in sightings
        )
        # Only in the communicator of all ranks is a rank's number the job's.
        world = max((s.number or 0 for s in sightings if s.code == "communicator"), default=0)
        if any(s.rank is not None and s.rank >= world for s in sightings):
            world = 0
        for sighting in sightings:
            for task in (sighting.task, *sighting.tasks):
                self._by_task.add(task, self._writer(sighting))
        for sighting in sightings:
            is_of_job = sighting.code != "communicator" or sighting.number == world
            if is_of_job and sighting.rank is not None:
                host = self._writer(sighting) or self._by_task.get(sighting.task)
                for rank in _ranks_beside(sighting):
                    self._by_rank.add(rank, host)
        self._has_ranks = {host for hosts in self._by_rank.claims.values() for host in hosts}
        # Every host of the job is known.
        self.is_complete = bool(world) and len(self._by_rank.claims) >= world
        pairs = [(s.rank, s.local_rank) for s in sightings if s.local_rank is not None]
        firsts = math.gcd(*(rank - local for rank, local in pairs if rank is not None))
        self._ranks_on_a_host = [
            size
            for size in range(
                max((local for _, local in pairs), default=0) + 1, _MAX_RANKS_ON_A_HOST + 1
            )
            if firsts % size == 0
        ]
        exits = sorted((s for s in sightings if s.kind == "exit" and s.host), key=lambda s: s.order)
        self._first_ended = {s.tasks[0] for s in exits[:_FIRST_EXITS] if len(s.tasks) == 1}

    def _host(self, text: str | None) -> str | None:
        """A name's one spelling, an address's name, or else the address."""
        if not text or text in self._spellings:
            return self._spellings.get(text or "")
        if address := as_address(text):
            return self._by_address.get(address) or address
        if not is_name(text):
            return text if text.startswith("lid:") else None
        if (short := self._key(text)) in _NO_NAMES:
            return None
        plain = self._spellings.get(_INTERFACE.sub("", short))
        return self._spellings.get(short) or self._aliases.get(short) or plain or text[: len(short)]

    def _writer(self, sighting: Sighting) -> str | None:
        wrapper = sighting.wrapper
        is_host = wrapper and (short_name(wrapper) in self._spellings or as_address(wrapper))
        by_file = self._by_file.get(sighting.file) if sighting.kind != "cancelled" else None
        return self._host(sighting.host) or self._host(wrapper if is_host else None) or by_file

    def _by_numbers(self, sighting: Sighting) -> str | None:
        rank, local = sighting.rank, sighting.local_rank
        if host := self._by_task.get(sighting.task) or self._by_rank.get(rank):
            return host
        if rank is None or local is None:
            return self._by_task.get(rank) if self._ranks_are_tasks else None
        siblings = {self._by_rank.get(other) for other in range(rank - local, rank)} - {None}
        # Under torchrun a task is a host. They need not be in the order of the ranks, so the sum
        # counts only if srun saw that very task end among the first, and it has no other ranks.
        tasks = {(rank - local) // size for size in self._ranks_on_a_host} & self._first_ended
        hosts = siblings or {self._by_task.get(task) for task in tasks} - self._has_ranks
        return hosts.pop() if len(hosts) == 1 else None


def _ranks_beside(sighting: Sighting) -> range:
    """Its rank, and those that come before it on the same host."""
    if sighting.rank is None:
        return range(0)
    before = min(sighting.local_rank or 0, _MAX_RANKS_ON_A_HOST)
    return range(sighting.rank - before, sighting.rank + 1)


def read_hosts(text: str) -> list[HostsEntry | int]:
    """The entries of a file like /etc/hosts, and the number of each line that is none."""
    entries: list[HostsEntry | int] = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            address, names = as_address(words[0]), words[1:]
            is_entry = address and names and all(map(is_name, names))
            entries.append((address, names) if address and is_entry else number)
    return entries
