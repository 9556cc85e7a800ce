"""What one line tells a post-mortem."""

import math
from datetime import datetime
from typing import Literal

import msgspec

Kind = Literal[
    # Who is who, and when. These are no evidence.
    "identity",
    "boot",
    "clock",
    "deduplicated",
    "network",
    "port_active",
    "progress",
    "restart",
    # A host's own evidence.
    "node_failure",
    "gpu_fault",
    "adapter_fault",
    "port_down",
    "gpu_peer_fault",
    "gpu_unclear",
    "daemon_lost",
    "no_rdma",
    "local_failure",
    # The job's own doing.
    "out_of_memory",
    "exception",
    "bad_request",
    # One host's word against another.
    "unreachable",
    # What follows any failure.
    "flush",
    "timeout",
    "abort",
    "peer_left",
    "exit",
    "cancelled",
]
BACKGROUND = frozenset(
    "identity boot clock deduplicated network port_active progress restart".split()
)
HARDWARE: tuple[Kind, ...] = ("node_failure", "gpu_fault", "adapter_fault", "port_down")
# A job can outlive these, and Slurm also cancels healthy jobs.
_SURVIVABLE = frozenset({"port_down", "no_rdma", "cancelled"})


class Evidence(msgspec.Struct, frozen=True, gc=False):
    """None means unknown."""

    kind: Kind
    # A fault's code, or a word of the same sort, such as `xid_79`.
    code: str = ""
    # The host that it is about. Once names are joined: its one name, or else its address.
    host: str | None = None
    # What a wrapper calls the writer, which can also be a progress bar's title.
    wrapper: str | None = None
    # Slurm's task, the job's rank, and that rank's place on its host.
    task: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    device: str | None = None
    # The host's own address, and the name or address of the other end.
    address: str | None = None
    peer: str | None = None
    peer_gid: str | None = None
    errno: str | None = None
    # Of a communicator that has just been made: its size. Of `progress`: the last collective
    # begun. Of a `timeout`: the seconds waited. Of `cancelled` or `node_failure`: the job.
    number: int | None = None
    # Of an `exit`.
    tasks: tuple[int, ...] = ()
    # Written by the kernel or a daemon, and so perhaps about another job or another week.
    is_system: bool = False
    file: str = ""
    line: int = 0
    count: int = 1
    time: datetime | None = None
    # Its time in Unix seconds, or else those of the dated lines around it.
    earliest: float = -math.inf
    latest: float = math.inf

    @property
    def is_failure(self) -> bool:
        """It shows that the job itself failed."""
        return not (self.is_system or self.kind in BACKGROUND or self.kind in _SURVIVABLE)

    @property
    def is_sudden_end(self) -> bool:
        return self.kind == "exit" and self.code in ("Killed", "Segmentation fault")

    @property
    def waited(self) -> int:
        """The seconds for which it says that the job had already been stuck."""
        return (self.number or 0) if self.kind == "timeout" else 0

    @property
    def order(self) -> tuple[float, str, int]:
        """A best guess, for showing. Reasoning uses `is_after`."""
        is_last = self.latest == math.inf and self.earliest > -math.inf
        return self.earliest if is_last else self.latest, self.file, self.line

    def is_after(self, other: "Evidence") -> bool:
        """False where the logs do not tell."""
        if self.file == other.file:
            return self.line > other.line
        return self.earliest > other.latest
