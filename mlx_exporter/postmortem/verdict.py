"""The answer, and how it is put in words and in JSON."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.runtime.hostlists import as_address, fold, is_name

Word = Literal["host", "shared", "application", "unsure", "none"]

_BY_CODE = {
    "node_failure": "Slurm reports a node failure",
    "daemon_lost": "mpirun lost its daemon",
    "gpu_ecc_error": "uncorrectable ECC error on a GPU",
    "gpu_nvlink_error": "CUDA reports an NVLink or hardware error",
    "gpu_off_the_bus": "GPU error, fallen off the bus",
    "cuda_error": "CUDA error",
    "device_assert": "assertion failed on a GPU",
    "gpu_out_of_memory": "out of GPU memory",
    "no_route": "no route",
    "ras_dead": "NCCL's keep-alives go unanswered",
    "retry_exc_err": "requests time out",
    "modify_qp_failed": "cannot connect a queue pair",
    "reg_mr_failed": "cannot register memory",
    "create_queue_failed": "cannot create a queue",
    "memlock_limit": "may not lock enough memory",
    "no_device": "finds no RDMA device",
    "open_device_failed": "cannot open its device",
    "verbs_library_missing": "has no verbs library",
}
_BY_KIND = {
    "out_of_memory": "killed, out of memory",
    "flush": "requests are flushed",
    "timeout": "watchdog timeout",
    "abort": "process aborts",
    "peer_left": "connection closed by the peer",
    "port_active": "port is back",
    "boot": "boots",
}
_CONSEQUENCES = {
    "flush": ("flush", "flushes"),
    "timeout": ("watchdog timeout", "watchdog timeouts"),
    "peer_left": ("closed connection", "closed connections"),
}


@dataclass(frozen=True)
class Suspect:
    # Its name, or else its address.
    host: str
    device: str | None
    cause: str
    drain: bool
    evidence: Sequence[Sighting]


@dataclass(frozen=True)
class Verdict:
    word: Word
    # Completes "Drain HOST: ", "Cannot tell: " and the like.
    reason: str
    evidence: Sequence[Sighting] = ()
    next: Sequence[str] = ()
    suspects: Sequence[Suspect] = ()
    victims: Sequence[str] = ()
    consequences: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()
    # Of the suspects that have both a name and an address.
    addresses: dict[str, str] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        if not self.suspects:
            start = {"unsure": "Cannot tell", "none": "No failure"}.get(self.word, "Drain nobody")
            return f"{start}: {self.reason}"
        first, *others = self.suspects
        who = fold(suspect.host for suspect in self.suspects)
        if not others and first.host in self.addresses:
            who += f" ({self.addresses[first.host]})"
        if not others and first.device:
            who += f", {first.device}"
        return f"{'Drain' if first.drain else 'Suspect'} {who}: {self.reason}"

    @property
    def timeline(self) -> list[list[Sighting]]:
        """The evidence, earliest first, with the lines that say the same as one step."""
        steps: dict[str, list[Sighting]] = {}
        for sighting in sorted(set(self.evidence), key=lambda s: (s.order, s.host or "", s.kind)):
            steps.setdefault(told(sighting), []).append(sighting)
        return list(steps.values())

    def as_json(self) -> dict[str, object]:
        return {
            "verdict": self.word,
            "summary": self.headline,
            "suspects": [
                {
                    "host": suspect.host if is_name(suspect.host) else None,
                    "address": self.addresses.get(suspect.host, as_address(suspect.host)),
                    "device": suspect.device,
                    "cause": suspect.cause,
                    "drain": suspect.drain,
                    "evidence": [_cited(step) for step in suspect.evidence],
                }
                for suspect in self.suspects
            ],
            "victims": list(self.victims),
            "timeline": [{**_cited(step[0]), "hosts": hosts_of(step)} for step in self.timeline],
            "consequences": {kind: self.consequences[kind] for kind in _CONSEQUENCES},
            "next": list(self.next),
            "notes": list(self.notes),
        }

    @property
    def consequences_in_words(self) -> str:
        counts = [(self.consequences[kind], nouns) for kind, nouns in _CONSEQUENCES.items()]
        return ", ".join(f"{count:,} {nouns[count > 1]}" for count, nouns in counts if count)


def hosts_of(sightings: Iterable[Sighting]) -> list[str]:
    return sorted({sighting.host for sighting in sightings if sighting.host})


def who(sightings: Sequence[Sighting], width: int = 70) -> str:
    """Their hosts, or failing that a rank."""
    if hosts := hosts_of(sightings):
        return fold(hosts, width)
    ranks = sorted({s.rank for s in sightings if s.rank is not None})
    if not ranks:
        return ""
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"{len(ranks):,} ranks"


def what(sighting: Sighting) -> str:
    kind, code = sighting.kind, sighting.code
    if kind == "cancelled":
        return f"Slurm ends the job: {code}" if code else "the job is cancelled"
    if kind == "exit":
        return f"task ends: {code.lower()}" if code else "process ends"
    if kind == "network":
        return "uses sockets" if code == "Socket" else "uses RDMA"
    if kind == "progress":
        return f"last began collective {sighting.number}"
    if code.startswith("xid_"):
        return f"GPU error, Xid {code[4:]}"
    words = _BY_CODE.get(code) or _BY_KIND.get(kind)
    words = words or (BY_NAME[code].text if code in BY_NAME else code.replace("_", " "))
    return f"{words} ({sighting.errno})" if sighting.errno else words


def told(sighting: Sighting) -> str:
    """What happened and where, without who says so."""
    is_directed = sighting.peer and sighting.kind == "unreachable"
    device = sighting.device if sighting.device != "socket" else None
    return " ".join(
        [
            what(sighting),
            *([f"on {device}"] if device else []),
            *([f"towards {sighting.peer}"] if is_directed else []),
        ]
    )


def _cited(sighting: Sighting) -> dict[str, object]:
    time = sighting.time and sighting.time.isoformat()
    return {"time": time, "what": told(sighting), "file": sighting.file, "line": sighting.line}
