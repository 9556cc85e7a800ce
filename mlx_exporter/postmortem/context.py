"""Patterns for the lines that show whether an RDMA fault was a cause or a consequence.

Only the post-mortem looks for them. Patterns are from each program's source, or from public logs.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mlx_exporter.postmortem.evidence import SOCKET, Kind
from mlx_exporter.runtime.hostlists import HOST_LIST, RANGES, numbers, unfold

# Keyword arguments for `Evidence`.
Fields = dict[str, Any]

# NVIDIA's catalogue prescribes a GPU reset or a reboot for the hardware Xids, and a restart of the
# program for the application's. Xids that are not listed here are harmless, or follow one that is.
_HARDWARE_XIDS = {48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 140, 143, 144, 145, 149}
_APPLICATION_XIDS = {13, 31, 32, 69}
_UNCLEAR_XIDS = {8, 94}
_CUDA: dict[str, tuple[Kind, str]] = {
    "uncorrectable ECC error": ("gpu_fault", "gpu_ecc_error"),
    "uncorrectable NVLink error": ("gpu_peer_fault", "gpu_nvlink_error"),
    "Invalid access of peer GPU memory": ("gpu_peer_fault", "gpu_nvlink_error"),
    "unspecified launch failure": ("gpu_unclear", "cuda_error"),
    "unknown error": ("gpu_unclear", "cuda_error"),
    "an illegal memory access": ("gpu_unclear", "cuda_error"),
    # At start-up, a stuck GPU can cause this. PyTorch's allocator says "CUDA out of memory".
    "out of memory": ("gpu_unclear", "cuda_error"),
    "CUDA-capable device": ("gpu_unclear", "cuda_error"),
    "all CUDA-capable devices": ("gpu_unclear", "cuda_error"),
    "device-side assert": ("exception", "device_assert"),
}
# Exceptions that any rank gets when another has gone, and those that have a pattern of their own.
_is_secondary_exception = re.compile(
    r"Dist\w*Error|Timeout|ChildFailed|SignalException|Connection|Broken ?[Pp]ipe|[Tt]imed out"
    r"|NCCL|nccl|RCCL|[Gg]loo|CUDA|CUBLAS|CUDNN|cuDNN|HIP|TCPStore|[Ss]ocket|[Rr]endezvous|signal"
    r"|OutOfMemory"
).search
_PEER = r"(?P<peer>[\w.:%-]{1,253}+)<\d"
_NAME = r"(?P<host>[A-Za-z0-9][\w.-]{0,252}+)"
_N = r"\d{1,9}+"
_JOB_ID = rf"(?:(?:JobId=|job_id |job )(?P<number>{_N})\S*+)?"


@dataclass(frozen=True, eq=False)
class Pattern:
    anchor: str
    regex: re.Pattern[str]
    # Gives the fields of each item of evidence. Named groups also fill the fields of those names.
    read: Callable[[re.Match[str]], Iterable[Fields]]


def _line(anchor: str, regex: str, read: Callable[[re.Match[str]], Iterable[Fields]]) -> Pattern:
    return Pattern(anchor, re.compile(regex.replace(" ", r"\s++"), re.ASCII), read)


def _as(kind: Kind, code: str = "", **fields: object) -> Callable[[re.Match[str]], list[Fields]]:
    result = [{"kind": kind, **({"code": code} if code else {}), **fields}]
    return lambda _match: result


def _failed_nodes(match: re.Match[str]) -> list[Fields]:
    is_system = not match[0].startswith(("srun", "salloc"))
    fields = {"kind": "node_failure", "code": "node_failure", "is_system": is_system}
    return [{**fields, "host": host} for host in unfold(match["hosts"])]


def _ended_tasks(match: re.Match[str]) -> list[Fields]:
    hosts, how = unfold(match["hosts"]), " ".join(match["how"].split())
    kind = "out_of_memory" if how == "Out Of Memory" else "exit"
    # A line that lists several hosts does not say which of them ran which task.
    if len(hosts) > 1:
        every = {"kind": "identity", "code": "ended", "tasks": numbers(match["list"])}
        return [every, *({"kind": kind, "code": how, "host": host} for host in hosts)]
    return [{"kind": kind, "code": how, "host": h, "tasks": numbers(match["list"])} for h in hosts]


def _worker_ended(match: re.Match[str]) -> list[Fields]:
    """torchrun reports a host's first failed worker. A fatal signal gets srun's name for it."""
    how = {"-9": "Killed", "-11": "Segmentation fault"}.get(match["status"])
    return [{"kind": "exit", "code": how} if how else {"kind": "abort"}]


def _cancelled(match: re.Match[str]) -> list[Fields]:
    """The host in this line is only the one that printed it, so it is left out."""
    return [{"kind": "cancelled", "code": (match["why"] or "").strip().lower(), "wrapper": None}]


def _xid(match: re.Match[str]) -> list[Fields]:
    xid = int(match["xid"])
    kinds = {
        "gpu_fault": xid in _HARDWARE_XIDS and "nonfatal" not in match.string.lower(),
        "exception": xid in _APPLICATION_XIDS,
        "gpu_unclear": xid in _UNCLEAR_XIDS,
    }
    return [
        {"kind": k, "code": f"xid_{xid}", "is_system": True} for k, is_so in kinds.items() if is_so
    ]


def _cuda(match: re.Match[str]) -> list[Fields]:
    kind, code = _CUDA[" ".join(match["text"].split())]
    return [{"kind": kind, "code": code}]


def _exception(match: re.Match[str]) -> list[Fields]:
    is_own = not _is_secondary_exception(match.string, match.start())
    return [{"kind": "exception" if is_own else "abort", "code": match["name"]}]


def _timeout(match: re.Match[str]) -> list[Fields]:
    """The exception that ends the process quotes the watchdog's message, and is no new timeout."""
    if re.search(r"exception|what\(\)|Error", match.string[: match.start()]):
        return [{"kind": "abort"}]
    return [{"kind": "timeout", "number": int(match["ms"] or 0) // 1000}]


def _progress(match: re.Match[str]) -> list[Fields]:
    """A group's number differs from rank to rank, except for the default group's."""
    before = match.string[: match.start()]
    group = re.search(r"PG GUID (\w+)\(|\[PG (0)[ (]", before)
    if not group:
        return []
    return [{"kind": "progress", "code": "0" if "dump signal" in before else group[1] or "0"}]


_CUDA_TEXT = rf"(?P<text>{'|'.join(_CUDA)})"
_SYSTEM_OOM = _as("out_of_memory", "oom_kill", is_system=True)
_PORT_IS_BACK = _as("port_active", is_system=True)

# Lines that only identify hosts and ranks, of which healthy logs are full. Those in `OF_HOSTS` are
# the same for every rank of a host, so one for each host is enough. The Bootstrap line is the same
# too, but each copy is read, because srun's label on it connects a task with the host.
OF_HOSTS = (
    _line("; OOB ", r"; OOB \S+?:(?P<address>[\w.:%]++)<", _as("identity")),
    _line("Using network ", r"Using network (?P<code>\w{1,20})", _as("network")),
)
IDENTITIES = (
    *OF_HOSTS,
    _line("Bootstrap", r"Bootstrap\s*+: Using \S+?:(?P<address>[\w.:%]++)<", _as("identity")),
    _line("NCCL WARN", r"NCCL WARN", _as("identity")),
    _line(
        "- Init COMPLETE",
        rf"comm 0x\w++ rank (?P<rank>{_N}) n[rR]anks (?P<number>{_N}) ",
        _as("identity", "communicator"),
    ),
)
_TORCHRUN_HOST = _line("host      : ", rf"\bhost : {_NAME}", _as("identity", "torchrun"))
_TORCHRUN_RANK = _line(
    "(local_rank: ",
    rf"\brank : (?P<rank>{_N}) \(local_rank: (?P<local_rank>{_N})\)",
    _as("identity", "torchrun"),
)
_HELP_HOST = _line("Local host: ", rf"Local host: {_NAME}", _as("identity", "help"))
_HELP_PORT = _line(
    "(IBV_EVENT_PORT_ERR)", r"number: 10 \(IBV_EVENT_PORT_ERR\)", _as("port_down", "port_error")
)
# In torchrun's report and Open MPI's help texts, another line names the host. For each pattern:
# the pattern of that line, and how many lines above it is.
HOST_ABOVE = {_TORCHRUN_RANK: (_TORCHRUN_HOST, 1), _HELP_PORT: (_HELP_HOST, 2)}

OTHERS = (
    _TORCHRUN_HOST,
    _TORCHRUN_RANK,
    _HELP_HOST,
    _HELP_PORT,
    _line("will restart worker", r"will restart worker group", _as("restart")),
    _line(
        "failed (exitcode: ", r"failed \(exitcode: (?P<status>-?\d{1,3})\) local_", _worker_ended
    ),
    # torchrun's report often has the only timestamp in a log.
    _line("time      : ", r"\btime : (?P<stamp>\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)", _as("abort")),
    _line(": port active", r"event\s*+: port active", _as("port_active")),
    # Ray and Open MPI print only one copy of a line that many processes wrote, on any hosts.
    _line(" / of error event", r"sent help message \S++ / of error event", _as("deduplicated")),
    _line(
        "x across cluster]",
        r"(?:Got [\w\s-]{0,20}event|async fatal|ECC|(?i:nvlink)).{0,300}?\[repeated \d++x across",
        _as("deduplicated"),
    ),
    # Slurm
    _line(
        "Node failure on",
        rf"s(?:run|alloc): error: Node failure on (?P<hosts>{HOST_LIST})",
        _failed_nodes,
    ),
    _line(
        "setting DOWN", rf"Nodes (?P<hosts>{HOST_LIST}) not responding, setting DOWN", _failed_nodes
    ),
    _line("on failed node", rf"{_JOB_ID} on failed node (?P<hosts>{HOST_LIST})", _failed_nodes),
    _line(
        "failure of node",
        rf"{_JOB_ID} due to failure of node (?P<hosts>{HOST_LIST})",
        _failed_nodes,
    ),
    _line(
        "srun: error: ",
        rf"srun: error: (?P<hosts>{HOST_LIST}): tasks? (?P<list>{RANGES}): "
        r"(?P<how>Exited with exit code \d{1,3}|[A-Z][A-Za-z\s]{2,30}[a-z])",
        _ended_tasks,
    ),
    _line(
        " CANCELLED AT ",
        rf"(?:JOB|STEP) (?P<number>{_N})\S*+ ON \S++ CANCELLED AT (?P<stamp>\S++)"
        r"(?: DUE TO (?P<why>[A-Z\s]{1,20}))?",
        _cancelled,
    ),
    _line("kill event", r"Detected \d++ oom[_-]kill event", _as("out_of_memory", "oom_kill")),
    # The kernel
    _line("NVRM: Xid", r"NVRM: Xid \([^)]{1,40}\): (?P<xid>\d{1,4}),", _xid),
    _line(
        "fallen off the bus",
        r"NVRM: (?:GPU \S{1,40} )?(?:GPU has )?fallen off the bus",
        _as("gpu_fault", "gpu_off_the_bus", is_system=True),
    ),
    _line(": Killed process", r"[Oo]ut of memory: Killed process", _SYSTEM_OOM),
    _line(": Link up", r"mlx5_core .{1,40}: Link up", _PORT_IS_BACK),
    _line(" Link ACTIVE", r"Port: \d++ Link ACTIVE", _PORT_IS_BACK),
    _line("Linux version ", r"Linux version \d", _as("boot", "kernel", is_system=True)),
    _line(": firmware version: ", r"mlx5_core \S++ firmware version", _as("boot", is_system=True)),
    # CUDA and PyTorch
    _line("CUDA error: ", rf"CUDA error: {_CUDA_TEXT}", _cuda),
    _line("Cuda failure", rf"Cuda failure (?:\d++ )?'{_CUDA_TEXT}", _cuda),
    _line("CUDA out of memory", r"CUDA out of memory", _as("out_of_memory", "gpu_out_of_memory")),
    _line(
        "Error: ",
        r"(?<=\d\]:)\s(?>(?:[a-z_]\w*+\.)*)(?P<name>[A-Z]\w{0,40}Error): ",
        _exception,
    ),
    _line(
        "Watchdog caught",
        r"Watchdog caught collective operation timeout(?:.{0,300}? ran for (?P<ms>\d{1,10}) )?",
        _timeout,
    ),
    _line("terminated with exception", r"terminated with exception", _as("abort")),
    _line("following async exception", r"following async exception", _as("abort")),
    _line("last enqueued", rf"[Ll]ast enqueued (?:NCCL )?work: (?P<number>{_N})", _progress),
    # NCCL's sockets, UCX, and Open MPI's launcher
    _line("Connect: Connect to ", r"WARN \w++: Connect to \S++ failed", _as("abort")),
    _line(
        "Caught signal ", r"(?<=\]\s)Caught signal \d++ \((?P<code>[A-Za-z\s]{3,30}+)", _as("exit")
    ),
    _line("has lost communication", r"(?:ORTE|PRTE) has lost communication", _as("abort")),
    _line("closed by remote peer", rf"closed by remote peer(?: {_PEER})?", _as("peer_left")),
    _line("reset by peer", rf"Call to recv from {_PEER}.{{0,40}}reset by peer", _as("peer_left")),
    _line(
        "No route to host",
        rf"[cC]onnect to {_PEER}.{{0,40}}No route to host",
        _as("unreachable", "no_route", device=SOCKET),
    ),
    _line(
        "RAS declaring peer",
        rf"RAS declaring peer {_PEER}\d*+> as DEAD",
        _as("unreachable", "ras_dead", device=SOCKET),
    ),
    _line(
        "noticed that process", rf"rank (?P<rank>{_N}) with PID \d++ on node {_NAME}", _as("exit")
    ),
    _line(
        "Remote daemon:", rf"Remote daemon: \S++ on node {_NAME}", _as("daemon_lost", "daemon_lost")
    ),
)
