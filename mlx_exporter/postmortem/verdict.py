"""The verdict, in words and in JSON."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.runtime.hostlists import as_address, fold, is_name

VerdictKind = Literal["host", "shared", "application", "unsure", "none"]

_BY_CODE = {
    "node_failure": "Slurm reports a node failure",
    "daemon_lost": "mpirun lost its daemon",
    "gpu_ecc_error": "uncorrectable ECC error on a GPU",
    "gpu_nvlink_error": "CUDA reports an NVLink or hardware error",
    "gpu_off_the_bus": "GPU error, fallen off the bus",
    "cuda_error": "CUDA error",
    "device_assert": "assertion failed on a GPU",
    "gpu_out_of_memory": "out of GPU memory",
    "unrecognised": "the log ends with an error",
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
    "silent": "its exporter does not answer",
    "refused": "refuses a connection",
    "finished": "the job's work is done",
    "running": "the job is running",
}
_CONSEQUENCES = {
    "flush": ("flush", "flushes"),
    "timeout": ("watchdog timeout", "watchdog timeouts"),
    "peer_left": ("closed connection", "closed connections"),
}


class Mention(NamedTuple):
    """A fault that does not decide the verdict."""

    fault: Evidence
    # Why not. Empty for a rival that is as good as the others.
    why: str


@dataclass(frozen=True)
class Suspect:
    # The host's name, or else its address.
    host: str
    device: str | None
    cause: str
    drain: bool
    evidence: Sequence[Evidence]
    # Its switch port and cable, in words.
    cabling: str | None = None


@dataclass(frozen=True)
class JobVerdict:
    kind: VerdictKind
    # Completes "Drain HOST: ", "Cannot tell: " and the like.
    reason: str
    evidence: Sequence[Evidence] = ()
    next: Sequence[str] = ()
    suspects: Sequence[Suspect] = ()
    victims: Sequence[str] = ()
    consequences: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()
    # The faults that may be the cause as well, and all the other faults that hosts logged.
    rivals: Sequence[Mention] = ()
    other_faults: Sequence[Mention] = ()
    # Input that was not read, each with its name and the rest of a sentence.
    omissions: Sequence[tuple[str, str]] = ()
    # The suspects that are pods, and whose nodes are not known.
    pods: frozenset[str] = frozenset()
    # The address of each suspect whose name and address are both known.
    addresses: dict[str, str] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        if not self.suspects:
            start = {"unsure": "Cannot tell", "none": "No failure"}.get(self.kind, "Drain nobody")
            return f"{start}: {self.reason}"
        first, *others = self.suspects
        who = fold(suspect.host for suspect in self.suspects)
        if not others and first.host in self.addresses:
            who += f" ({self.addresses[first.host]})"
        if not others and first.device:
            who += f", {first.device}"
        if not others and first.cabling:
            who += f" ({first.cabling})"
        if self.pods:
            who = f"the node of pod {who}"
        return f"{'Drain' if first.drain else 'Suspect'} {who}: {self.reason}"

    @property
    def timeline(self) -> list[list[Evidence]]:
        """The evidence, earliest first, grouped into one step for each description."""
        steps: dict[str, list[Evidence]] = {}
        for item in sorted(set(self.evidence), key=lambda e: (e.order, e.host or "", e.kind)):
            steps.setdefault(description(item), []).append(item)
        return list(steps.values())

    def as_json(self) -> dict[str, object]:
        return {
            "verdict": self.kind,
            "summary": self.headline,
            "suspects": [
                {
                    "host": suspect.host if is_name(suspect.host) else None,
                    "address": self.addresses.get(suspect.host, as_address(suspect.host)),
                    "device": suspect.device,
                    "cabling": suspect.cabling,
                    "cause": suspect.cause,
                    "drain": suspect.drain,
                    "evidence": [_cited(step) for step in suspect.evidence],
                }
                for suspect in self.suspects
            ],
            "rivals": list(map(_mentioned, self.rivals)),
            "other_faults": list(map(_mentioned, self.other_faults)),
            "omissions": [{"name": name, "why": why} for name, why in self.omissions],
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


def hosts_of(evidence: Iterable[Evidence]) -> list[str]:
    return sorted({item.host for item in evidence if item.host})


def who(evidence: Sequence[Evidence], width: int = 70) -> str:
    """The hosts of this evidence in words, or its ranks if no host is known."""
    if hosts := hosts_of(evidence):
        return fold(hosts, width)
    ranks = sorted({e.rank for e in evidence if e.rank is not None})
    if not ranks:
        return ""
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"{len(ranks):,} ranks"


def what(item: Evidence) -> str:
    kind, code = item.kind, item.code
    if kind == "cancelled":
        return f"Slurm ends the job: {code}" if code else "the job is cancelled"
    if kind == "exit":
        return f"task ends: {code.lower()}" if code else "process ends"
    if kind == "network":
        return "uses sockets" if code == "Socket" else "uses RDMA"
    if kind == "progress":
        return f"last began collective {item.number}"
    if code.startswith("sxid_"):
        return f"NVSwitch error, SXid {code[5:]}"
    if code.startswith("xid_"):
        return f"GPU error, Xid {code[4:]}"
    words = _BY_CODE.get(code) or _BY_KIND.get(kind)
    words = words or (BY_NAME[code].text if code in BY_NAME else code.replace("_", " "))
    return f"{words} ({item.errno})" if item.errno else words


def description(item: Evidence) -> str:
    """What happened, on which device and towards which peer. It does not name the reporter."""
    is_directed = item.peer and item.kind == "unreachable"
    return " ".join(
        [
            what(item),
            *([f"on {item.place}"] if item.place else []),
            *([f"towards {item.peer}"] if is_directed else []),
        ]
    )


def _cited(item: Evidence) -> dict[str, object]:
    time = item.time and item.time.isoformat()
    return {"time": time, "what": description(item), "file": item.file, "line": item.line}


def _mentioned(mention: Mention) -> dict[str, object]:
    return {"host": mention.fault.host, **_cited(mention.fault), "why": mention.why or None}
