"""Finds the host of each name, address, rank, task and file. What is ambiguous stays unknown."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from mlx_exporter.logs.parse.origin import is_a_host, is_container, short_name
from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.postmortem.file_names import is_system_log, kernel_hosts, known_host
from mlx_exporter.postmortem.runs import Section, Sections
from mlx_exporter.runtime.hostlists import as_address, is_name

# An address and the names of its host, as in /etc/hosts.
HostsEntry = tuple[str, Sequence[str]]

# A process has one address for its sockets, so a name with more than this is shared by several
# hosts, as the name of a container can be.
_MAX_ADDRESSES = 4
# Only srun's first reports of ended tasks point to the cause. Later it reports every task.
_FIRST_EXITS = 3
_MAX_RANKS_ON_A_HOST = 16
_INTERFACE = re.compile(r"-(?:ib|hsn|net|eth|rdma|roce|bond|mgmt|data|opa)\d*(?:-\d+)?$")
# Ranks share a log, so a line can begin where another's last number ends: `loss 1.25gpu03:41:43`.
_LEADING_NUMBER = re.compile(r"^[\d.]++(?=[A-Za-z])")
_NO_NAMES = ("localhost", "localhost6", "unknown")


class _Owners:
    """Maps each address to its host, as long as only one host claims it."""

    def __init__(self) -> None:
        self.claims: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, key: str | None, host: str | None) -> None:
        if key is not None and host:
            self.claims[key].add(host)

    def get(self, key: str | None) -> str | None:
        hosts = self.claims.get(key, ()) if key is not None else ()
        return next(iter(hosts)) if len(hosts) == 1 else None


class _Places:
    """Maps each rank or task to its host, by the lines of the same run."""

    def __init__(self, sections: Sections) -> None:
        self._sections = sections
        self.claims: defaultdict[int, set[tuple[str, Section]]] = defaultdict(set)

    def add(self, numbers: Iterable[int], host: str | None, source: Evidence) -> None:
        if host:
            claim = host, self._sections.of(source)
            for number in numbers:
                self.claims[number].add(claim)

    def get(self, number: int | None, line: Evidence) -> str | None:
        if number is None or number not in self.claims:
            return None
        section, can_place = self._sections.of(line), self._sections.can_place
        hosts = {host for host, source in self.claims[number] if can_place(source, section)}
        return hosts.pop() if len(hosts) == 1 else None


class HostNames:
    def __init__(
        self,
        evidence: Sequence[Evidence],
        entries: Iterable[HostsEntry],
        files: Sequence[str],
        nodes: Sequence[str],
    ) -> None:
        """`nodes` are the job's, if Slurm has named them."""
        self._spellings: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._by_address = _Owners()
        sections = Sections(evidence)
        self._by_task, self._by_rank = _Places(sections), _Places(sections)
        self.nodes_of_pods: dict[str, str] = {}
        # The address of each host's sockets, by which NCCL names it in its peers' errors.
        self.addresses: dict[str, str] = {}
        written = {item.host for item in evidence if item.host}
        plain = {name: _LEADING_NUMBER.sub("", name) for name in written}
        self._clean_names = {
            name: own for name, own in plain.items() if own != name and own in written
        }
        self._clean_names |= _hosts_of_containers(evidence)
        evidence = list(map(self._with_clean_host, evidence)) if self._clean_names else evidence
        self._learn_names(evidence, list(entries), nodes)
        self._by_file = self._hosts_of_files(evidence, files)
        self._learn_addresses(evidence)
        self._learn_ranks([e for e in evidence if not e.is_system])

    def joined(self, item: Evidence) -> Evidence:
        """The same evidence, with its host and its peer under their canonical names."""
        item = self._with_clean_host(item)
        peers = [self._host(peer) for peer in (item.peer, item.peer_gid) if peer]
        return replace(
            item,
            host=self._writer(item) or self._by_numbers(item),
            peer=next(
                (peer for peer in peers if peer and is_name(peer)), peers[0] if peers else None
            ),
        )

    def canonical(self, name: str) -> str:
        return self._host(name) or name

    def has_own_file(self, item: Evidence) -> bool:
        return item.is_of_exporter or (
            item.host is not None and self._by_file.get(item.file) == item.host
        )

    @property
    def hosts_with_kernel_logs(self) -> set[str]:
        return {host for file, host in self._by_file.items() if is_system_log(file)}

    def _with_clean_host(self, item: Evidence) -> Evidence:
        host = self._clean_names.get(item.host or "")
        return replace(item, host=host) if host else item

    def _learn_names(
        self, evidence: Sequence[Evidence], entries: list[HostsEntry], nodes: Sequence[str]
    ) -> None:
        full = {
            e.host.lower() for e in evidence if e.host and e.code != "torchrun" and "." in e.host
        }
        self._ambiguous = {n for n, size in Counter(map(short_name, full)).items() if size > 1}
        self._know(nodes)
        # torchrun's names are left out: like reverse DNS, it can give the name of an interface.
        self._know(e.host for e in evidence if e.code != "torchrun")
        self._know(e.wrapper for e in evidence if e.is_system)
        self._learn_tags([e for e in evidence if not e.is_system])
        for address, names in entries:
            hosts = [host for name in names if (host := self._host(name))]
            known = [host for host in hosts if host.lower() in self._spellings]
            if host := next(iter(known or hosts), None):
                self._know([host])
                if as_address(address) or address.startswith("lid:"):
                    self._by_address.add(as_address(address) or address, host)
                else:
                    self.nodes_of_pods[self._key(address)] = host
                self._aliases |= {self._key(n): host for n in names if n not in known}

    def _learn_tags(self, evidence: Sequence[Evidence]) -> None:
        """Take `word: ` for pdsh's prefix only if there are several such words."""
        pairs = {(e.wrapper, e.host and short_name(e.host)) for e in evidence if e.wrapper}
        labels = {tag for tag, own in pairs if not is_a_host(tag, own)}
        tags = {tag for tag, own in pairs if not own} - labels
        self._know(tags if len(tags) > 1 else ())
        # pdsh may reach a host under an alias, as DeepSpeed's `worker-0`. Every rank prints its
        # identity, so those lines show whether a label stands for one host.
        aliases = _one_to_one(e for e in evidence if e.kind == "identity")
        self._by_label = aliases if len(aliases) > 1 else {}

    def _key(self, name: str) -> str:
        """The name without its domain, unless only domains tell hosts apart, as in `n1.rack2`."""
        return name.lower() if (short := short_name(name)) in self._ambiguous else short

    def _know(self, names: Iterable[str | None]) -> None:
        for name in sorted({name for name in names if name and is_name(name)}):
            if (short := self._key(name)) not in _NO_NAMES:
                self._spellings.setdefault(short, name[: len(short)])

    def _hosts_of_files(self, evidence: Sequence[Evidence], files: Sequence[str]) -> dict[str, str]:
        of_jobs = {e.file for e in evidence if not e.is_system}
        of_system = {e.file for e in evidence} | set(filter(is_system_log, files))
        kernels = kernel_hosts(of_system - of_jobs, self._spellings)
        self._know(kernels.values())
        named = {file: known_host(file, self._spellings) for file in of_jobs}
        # A lone file that is named after a host may be the batch host's, with every rank's lines.
        if len(set(filter(None, named.values()))) < 2:
            named = {}
        for item in evidence:
            own = named.get(item.file)
            if own and item.host and self._host(item.host) != self._host(own):
                del named[item.file]
        return {f: host for f, name in (kernels | named).items() if (host := self._host(name))}

    def _learn_addresses(self, evidence: Sequence[Evidence]) -> None:
        claimed: defaultdict[str, set[str]] = defaultdict(set)
        for item in evidence:
            if not (host := self._host(item.host)):
                continue
            address = item.address and as_address(item.address)
            if address and item.kind == "identity":
                claimed[host].add(address)
            else:
                self._by_address.add(address, host)
            self._by_address.add(item.wrapper and as_address(item.wrapper), host)
        self.shared_names = {host for host, own in claimed.items() if len(own) > _MAX_ADDRESSES}
        for host in claimed.keys() - self.shared_names:
            if len(claimed[host]) == 1:
                self.addresses[host] = min(claimed[host])
            for address in claimed[host]:
                self._by_address.add(address, host)
        # If a line gives a peer's socket address and its GID, a known GID identifies the address.
        for item in evidence:
            address = item.peer and as_address(item.peer)
            if address and item.peer_gid and address not in self._by_address.claims:
                self._by_address.add(address, self._by_address.get(as_address(item.peer_gid)))

    def _learn_ranks(self, evidence: Sequence[Evidence]) -> None:
        self._ranks_are_tasks = any(len(e.tasks) > 1 and e.host for e in evidence) or any(
            e.task and e.task == e.rank for e in evidence
        )
        # Each communicator numbers its ranks anew. Only the largest uses the job's numbers.
        world = max((e.number or 0 for e in evidence if e.code == "communicator"), default=0)
        if any(e.rank is not None and e.rank >= world for e in evidence):
            world = 0
        for item in evidence:
            tasks = item.tasks if item.task is None else (item.task, *item.tasks)
            if tasks and (host := self._writer(item)):
                self._by_task.add(tasks, host, item)
        for item in evidence:
            is_of_job = item.code != "communicator" or item.number == world
            if is_of_job and item.rank is not None:
                host = self._writer(item) or self._by_task.get(item.task, item)
                self._by_rank.add(_ranks_on_its_host(item), host, item)
        self._has_ranks = {host for own in self._by_rank.claims.values() for host, _ in own}
        # Whether the host of every rank is known.
        self.is_complete = bool(world) and len(self._by_rank.claims) >= world
        pairs = [(e.rank, e.local_rank) for e in evidence if e.local_rank is not None]
        firsts = math.gcd(*(rank - local for rank, local in pairs if rank is not None))
        self._ranks_on_a_host = [
            size
            for size in range(
                max((local for _, local in pairs), default=0) + 1, _MAX_RANKS_ON_A_HOST + 1
            )
            if firsts % size == 0
        ]
        exits = sorted((e for e in evidence if e.kind == "exit" and e.host), key=lambda e: e.order)
        self._first_ended = {e.tasks[0] for e in exits[:_FIRST_EXITS] if len(e.tasks) == 1}

    def _host(self, text: str | None) -> str | None:
        """The canonical name for a name or address. An unknown address stays as it is."""
        if text and self.nodes_of_pods and (node := self.nodes_of_pods.get(self._key(text))):
            return node
        if not text or text in self._spellings:
            return self._spellings.get(text or "")
        if address := as_address(text):
            return self._by_address.get(address) or address
        if not is_name(text):
            return (self._by_address.get(text) or text) if text.startswith("lid:") else None
        if (short := self._key(text)) in _NO_NAMES:
            return None
        plain = self._spellings.get(_INTERFACE.sub("", short))
        return self._spellings.get(short) or self._aliases.get(short) or plain or text[: len(short)]

    def _writer(self, item: Evidence) -> str | None:
        wrapper = self._by_label.get(item.wrapper or "", item.wrapper)
        is_host = wrapper and (short_name(wrapper) in self._spellings or as_address(wrapper))
        # Slurm writes these about other hosts than the one whose log it is.
        is_of_others = item.kind in ("cancelled", "node_failure")
        by_file = self._by_file.get(item.file) if not is_of_others else None
        return self._host(item.host) or self._host(wrapper if is_host else None) or by_file

    def _by_numbers(self, item: Evidence) -> str | None:
        rank, local = item.rank, item.local_rank
        if host := self._by_task.get(item.task, item) or self._by_rank.get(rank, item):
            return host
        if rank is None or local is None:
            return self._by_task.get(rank, item) if self._ranks_are_tasks else None
        siblings = {self._by_rank.get(other, item) for other in range(rank - local, rank)} - {None}
        # Under torchrun each host runs one task, so a rank's number suggests its task's. Tasks need
        # not be in the order of the ranks, so trust that guess only if the task was among the first
        # to end, and its host is not known to have other ranks.
        tasks = {(rank - local) // size for size in self._ranks_on_a_host} & self._first_ended
        hosts = siblings or {self._by_task.get(task, item) for task in tasks} - self._has_ranks
        return hosts.pop() if len(hosts) == 1 else None


def _one_to_one(evidence: Iterable[Evidence]) -> dict[str, str]:
    """Each wrapper's name with the program's own, where neither comes with any other."""
    pairs = {(e.wrapper, e.host) for e in evidence if e.wrapper and e.host}
    wrappers, hosts = Counter(w for w, _ in pairs), Counter(host for _, host in pairs)
    return {wrapper: host for wrapper, host in pairs if wrappers[wrapper] == hosts[host] == 1}


def _hosts_of_containers(evidence: Iterable[Evidence]) -> dict[str, str]:
    """A wrapper with one container is its host, if there are several. A lone one may relay it."""
    hosts = {
        own: wrapper
        for wrapper, own in _one_to_one(evidence).items()
        if is_container(short_name(own)) and is_name(wrapper) and is_a_host(wrapper)
    }
    return hosts if len(hosts) > 1 else {}


def _ranks_on_its_host(item: Evidence) -> range:
    """The line's rank, and the lower ranks that its local rank shows to be on the same host."""
    if item.rank is None:
        return range(0)
    before = min(item.local_rank or 0, _MAX_RANKS_ON_A_HOST)
    return range(item.rank - before, item.rank + 1)


def read_hosts(text: str) -> list[HostsEntry | int]:
    """The entries of a file like /etc/hosts, with a line number in place of each bad line."""
    entries: list[HostsEntry | int] = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            address, names = as_address(words[0]), words[1:]
            is_entry = address and names and all(map(is_name, names))
            entries.append((address, names) if address and is_entry else number)
    return entries
