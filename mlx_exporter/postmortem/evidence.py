"""What one log line contributes to a post-mortem."""

import math
from datetime import datetime
from typing import Literal

import msgspec

Kind = Literal[
    # Background, which identifies hosts and dates other lines, and shows no fault.
    "identity",
    "boot",
    "clock",
    "deduplicated",
    "network",
    "port_active",
    "progress",
    "restart",
    # The job's work is done. Without that, `running` is its last word that all was well.
    "finished",
    "running",
    # What runs the job. The code is `slurm`, `lsf`, `mpi` or `pod`.
    "launcher",
    # What makes a job slow. The code is `gpudirect_unavailable` or `mixed_link_layers`.
    "slow",
    # How NCCL connects its ranks. The codes are those of `nccl_paths`.
    "path",
    # The host's exporter does not answer.
    "silent",
    # What a host, or the program that manages it, reports about that host.
    "node_failure",
    "gpu_fault",
    "adapter_fault",
    "port_down",
    "gid_change",
    "gpu_peer_fault",
    "gpu_unclear",
    "daemon_lost",
    "no_rdma",
    "local_failure",
    "warning",
    # The application's own errors.
    "out_of_memory",
    "exception",
    "bad_request",
    # A queue pair failed in a way that the program, a setting or the link can cause.
    "queue_error",
    # A host's report that a peer does not answer, or that it is up and refuses a connection.
    "unreachable",
    "refused",
    # Consequences, which follow any kind of failure.
    "flush",
    "timeout",
    "abort",
    "peer_left",
    "exit",
    "cancelled",
]
BACKGROUND = frozenset(
    "identity boot clock deduplicated network port_active progress restart finished running "
    "launcher slow path silent".split()
)
HARDWARE: tuple[Kind, ...] = ("node_failure", "gpu_fault", "adapter_fault", "port_down")
# The kinds that show a possible fault of a host. Those in `HARDWARE` can get it drained.
HOST_FAULTS: tuple[Kind, ...] = (*HARDWARE, "gpu_peer_fault", "gpu_unclear", "warning")
# These kinds do not show that the job failed: it can survive them.
_SURVIVABLE = frozenset({"port_down", "gid_change", "no_rdma", "warning", "refused"})
_REQUEUES = ("job requeue", "preemption", "node failure")
# How srun names the signals that end a process without a word of its own.
_SUDDEN_ENDS = ("Killed", "Segmentation fault", "Bus error")
# The `device` of a TCP connection. No RDMA device that a log names can be spelled this way.
SOCKET = "(socket)"


class Evidence(msgspec.Struct, frozen=True, gc=False):
    """None means unknown."""

    kind: Kind
    # A fault's code, or a word of the same sort, such as `xid_79`.
    code: str = ""
    # The host that the line is about. After `HostNames.joined`, its one name or else its address.
    host: str | None = None
    # The host in the prefix that syslog, pdsh or Ray added. A progress bar's title looks the same.
    wrapper: str | None = None
    # Slurm's task, the job's rank, and that rank's place on its host.
    task: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    # The log's format says which of these a word is, so its spelling never matters.
    device: str | None = None
    netdev: str | None = None
    pci_address: str | None = None
    # The host's own address, and the name or address of the other end.
    address: str | None = None
    peer: str | None = None
    peer_gid: str | None = None
    errno: str | None = None
    # For a new communicator, its size. For `progress`, the last collective that began. For a
    # `timeout`, the seconds waited. For `cancelled` and `node_failure`, the job's id.
    number: int | None = None
    # For `progress`, the collective that the rank waits in. None if it waits in none.
    waits_in: int | None = None
    # The tasks whose end srun reports in this line.
    tasks: tuple[int, ...] = ()
    # The kernel or a daemon wrote the line, so it may be unrelated to this job.
    is_system: bool = False
    # Slurm dated it, by its host's clock and not by that of the job's container.
    is_slurms: bool = False
    # From an exporter: the switch port and cable in words, and whether this job used the device.
    cabling: str | None = None
    is_used: bool = False
    file: str = ""
    line: int = 0
    count: int = 1
    time: datetime | None = None
    # In Unix seconds: the line's time, or else the times of the dated lines before and after it.
    earliest: float = -math.inf
    latest: float = math.inf

    @property
    def is_failure(self) -> bool:
        """Whether the line shows that the job itself failed."""
        if self.kind == "cancelled":
            return self.code.startswith("node failure")
        return not (self.is_system or self.kind in BACKGROUND or self.kind in _SURVIVABLE)

    @property
    def may_requeue(self) -> bool:
        """Whether Slurm can start the job again after this line, on any hosts."""
        return self.kind == "cancelled" and self.code.startswith(_REQUEUES)

    @property
    def is_of_record(self) -> bool:
        """Whether Slurm gave it when asked about the job."""
        return self.is_slurms and self.file in ("scontrol", "sacct")

    @property
    def is_of_exporter(self) -> bool:
        return self.file.startswith(("http://", "https://"))

    @property
    def source(self) -> str:
        return self.file if self.is_of_record or self.is_of_exporter else f"{self.file}:{self.line}"

    @property
    def is_host_fault(self) -> bool:
        """A bad request is the program's fault, but the kernel logs it as an adapter's event."""
        return self.kind in HOST_FAULTS or (
            self.kind in ("bad_request", "queue_error") and self.is_system
        )

    @property
    def place(self) -> str | None:
        """The best name that the line gives for the adapter."""
        return None if self.device == SOCKET else self.device or self.netdev or self.pci_address

    @property
    def is_sudden_end(self) -> bool:
        return self.kind == "exit" and self.code in _SUDDEN_ENDS

    @property
    def waited(self) -> int:
        """For how many seconds the job had already been stuck, according to this line."""
        return (self.number or 0) if self.kind == "timeout" else 0

    @property
    def order(self) -> tuple[float, str, int]:
        """A key for sorting by time, which guesses for undated lines. `is_after` never guesses."""
        is_last = self.latest == math.inf and self.earliest > -math.inf
        return self.earliest if is_last else self.latest, self.file, self.line

    def is_after(self, other: "Evidence") -> bool:
        """False if the logs do not show which line came first."""
        # A system log may hold one host's lines after another's.
        if self.file == other.file and (self.host == other.host or not self.is_system):
            return self.line > other.line
        return self.earliest > other.latest


class JobRecord(msgspec.Struct, frozen=True):
    """What Slurm knows of the job to be judged. How it ended is among the evidence."""

    # Every form in which logs can give it, such as `7009` and `7002_7` for an array's task.
    ids: tuple[str, ...]
    nodes: tuple[str, ...]
    # In Unix seconds. `end` is None while the job runs.
    start: float | None
    end: float | None
