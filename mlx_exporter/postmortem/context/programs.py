"""What a job's own processes print: NCCL, CUDA, Python, PyTorch, Gloo, UCX and benchmarks.

`syntax.py` explains how a pattern is written. A match fills the fields of an `Evidence`, two of
which depend on its kind:

    kind        code                       number
    exception   the exception's class
    timeout                                the seconds waited
    progress    the process group's id     the last collective that the rank queued
    identity    which line it is           for `communicator`, how many ranks that has
    network     NCCL's transport
"""

import re

from mlx_exporter.postmortem.context.syntax import (
    HOST,
    NUMBER,
    SIGNAL,
    WRAPPERS,
    Fields,
    before,
    line,
    means,
)
from mlx_exporter.postmortem.evidence import SOCKET, Kind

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
_CUDA_TEXT = rf"(?P<text>{'|'.join(_CUDA)})"
# Exceptions that any rank gets when another has gone, those that report another process's end,
# and those that have a pattern of their own. A short name must begin a word: COMPILE holds MPI.
_is_secondary_exception = re.compile(
    r"Dist\w*Error|Timeout|Connection|Broken ?[Pp]ipe|[Tt]imed out|EOFError"
    r"|TCPStore|[Ss]ocket|[Rr]endezvous|[Tt]ransport|Gloo|(?<![a-z])gloo|nccl|cuDNN|ibv_"
    r"|(?<![A-Z])(?:NCCL|RCCL|[OP]?MPI|UCX|NVSHMEM|RDMA|CUDA|CUBLAS|CUDNN|HIP)"
    r"|ChildFailed|CalledProcess|Process(?:Exited|Raised)|RayActor|(?:Died|Dead)Error|[Ss]ignal"
    r"|OutOfMemory"
).search
# Their messages quote the program's own names, as in `KeyError: 'NCCL_DEBUG'`, so a word in one
# does not show that a library failed.
_MISTAKES_IN_CODE = frozenset(
    "AttributeError KeyError ModuleNotFoundError NameError TypeError UnboundLocalError".split()
)
# Whether all that precedes a match is the prefix of a launcher or logger, such as `[rank3]: `.
_is_only_a_prefix = re.compile(rf"{WRAPPERS}|.*\d\]:\s", re.ASCII).fullmatch
_is_below_error = re.compile(r"Warning|warning:|WARN|INFO|DEBUG|\bW\d{3,4}\s").search
_is_loopback = re.compile(r"127\.|::1$").match

_PEER = r"(?P<peer>[\w.:%-]{1,253}+)<\d"
_GLOO_PEER = r"\[(?P<peer>[\w.:%-]{1,253}+)\]"
_ADDRESS = r"(?P<address>[\w.:%]++)<"
_DEVICE = r"(?P<device>[A-Za-z][\w.-]{0,62}+)"


def _adapters(match: re.Match[str]) -> list[Fields]:
    """NCCL lists the ports that it will use, and then its own address."""
    identity = {"kind": "identity", "code": "nccl_info"}
    if len(set(re.findall(r":\d++/(IB|RoCE)\b", before(match)))) > 1:
        return [identity, {"kind": "slow", "code": "mixed_link_layers", "address": None}]
    return [identity]


def _cuda(match: re.Match[str]) -> list[Fields]:
    # A space in a pattern matches any run of white space, and the table's keys have single spaces.
    kind, code = _CUDA[" ".join(match["text"].split())]
    return [{"kind": kind, "code": code}]


def _exception(match: re.Match[str]) -> list[Fields]:
    """The last line of a traceback begins with the exception. Other lines only quote one."""
    if not _is_only_a_prefix(prefix := before(match)) or _is_below_error(prefix):
        return []
    name = match["name"]
    is_cause = name in _MISTAKES_IN_CODE or not _is_secondary_exception(match.string, match.start())
    return [{"kind": "exception" if is_cause else "abort", "code": name}]


def _timeout(match: re.Match[str]) -> list[Fields]:
    """The exception that ends the process quotes the watchdog's message, and is no new timeout."""
    if re.search(r"exception|what\(\)|Error", before(match)):
        return [{"kind": "abort"}]
    return [{"kind": "timeout", "number": int(match["ms"] or 0) // 1000}]


def _progress(match: re.Match[str]) -> list[Fields]:
    """How far a rank has got in one of PyTorch's process groups.

    Ranks are compared within a group, so the line must name its group in a way that all ranks
    share. `PG GUID` does. The number in `[PG 3]` differs from rank to rank, except for 0, the
    default group. A line about a dump signal is taken to be about the default group.
    """
    prefix = before(match)
    if not (group := re.search(r"PG GUID (\w+)\(|\[PG (0)[ (]", prefix)):
        return []
    code = "0" if "dump signal" in prefix else group[1] or "0"
    waits_in = None
    if stuck := re.search(rf"at (?:NCCL )?work(?: sequence id)?: ({NUMBER})", prefix):
        waits_in = int(stuck[1])
    # Collectives count from 1, and the last completed one is -1 until there is one.
    elif match["completed"]:
        completed = max(int(match["completed"]), 0)
        waits_in = completed + 1 if completed < int(match["number"]) else None
    return [{"kind": "progress", "code": code, "waits_in": waits_in}]


def _refused(match: re.Match[str]) -> list[Fields]:
    """Evidence that a peer refused a connection.

    A loopback address gives none: it shows a mistake in the job's settings, and names no peer.
    """
    is_known = match["peer"] and not _is_loopback(match["peer"])
    return [{"kind": "refused", "code": "refused", "device": SOCKET}] if is_known else []


def _failed_connection(match: re.Match[str]) -> list[Fields]:
    """Only the final attempt counts. NCCL and Gloo log the earlier ones in similar words."""
    if re.search(r"NCCL INFO|retrying|willRetry=1", match.string):
        return []
    if match["peer"] and "No route to host" in match.string:
        return [{"kind": "unreachable", "code": "no_route", "device": SOCKET}]
    refusal = _refused(match) if "Connection refused" in match.string else []
    return [*refusal, {"kind": "abort", "peer": None}]


# Every rank of a host prints these lines alike, so only the first copy from each host is read.
READ_ONCE_PER_HOST = (
    line("; OOB ", rf"; OOB \S+?:{_ADDRESS}", _adapters),
    line("Using network ", r"Using network (?P<code>\w{1,20})", means("network")),
)
# Lines that only identify hosts and ranks, of which healthy logs are full.
IDENTITIES = (
    *READ_ONCE_PER_HOST,
    # Every copy of this one is read, because srun's label on it connects a task with the host.
    line("Bootstrap", rf"Bootstrap\s*+: Using \S+?:{_ADDRESS}", means("identity", "nccl_info")),
    line("NCCL WARN", r"NCCL WARN", means("identity")),
    line(
        "- Init COMPLETE",
        rf"comm 0x\w++ rank (?P<rank>{NUMBER}) n[rR]anks (?P<number>{NUMBER}) ",
        means("identity", "communicator"),
    ),
)

# A fraction after the name is a metric, such as `MeanSquaredError: 0.02`.
EXCEPTION = line(
    ("Error: ", "Exception: ", "AssertionError", "NotImplementedError", "MemoryError"),
    r"(?<![\w.])(?>(?:[a-z_]\w*+\.)*)(?P<name>[A-Z]\w{0,40}Error|(?:[A-Z]\w{0,40})?Exception)"
    r"(?::\s(?!\s*+\d*+\.\d[\de-]*+(?:$|[\s,]))|$)",
    _exception,
)
# The program carries on after the traceback that begins here. The line gives no evidence itself:
# `context_reader` notes that this pattern matched, and ignores the exception that follows.
HARMLESS_TRACEBACK = line(
    ("Exception ignored ", "--- Logging error", "Traceback (most recent"),
    r"Exception ignored (?:in|on|while)|--- Logging error|(?:Warning|WARN).{0,300}?Traceback \(",
    lambda _match: [],
)

PATTERNS = (
    # Python, PyTorch and CUDA
    EXCEPTION,
    HARMLESS_TRACEBACK,
    line("Fatal Python error: ", rf"Fatal Python error: {SIGNAL}$", means("exit")),
    line(
        ") is killed by signal",
        rf"worker \(pid \d++\) is killed by signal: {SIGNAL}",
        means("exit"),
    ),
    line("CUDA error: ", rf"CUDA error: {_CUDA_TEXT}", _cuda),
    line("Cuda failure", rf"Cuda failure (?:\d++ )?'{_CUDA_TEXT}", _cuda),
    line("CUDA out of memory", r"CUDA out of memory", means("out_of_memory", "gpu_out_of_memory")),
    line(
        "Watchdog caught",
        r"Watchdog caught collective operation timeout(?:.{0,300}? ran for (?P<ms>\d{1,10}) )?",
        _timeout,
    ),
    line("terminated with exception", r"terminated with exception", means("abort")),
    line("following async exception", r"following async exception", means("abort")),
    line(
        "last enqueued",
        rf"[Ll]ast enqueued (?:NCCL )?work: (?P<number>{NUMBER})"
        rf"(?:.{{0,60}}?last completed (?:NCCL )?work: (?P<completed>-?{NUMBER}))?",
        _progress,
    ),
    # Ray prints only one copy of a line that many processes wrote, on any hosts.
    line(
        "x across cluster]",
        r"(?:Got [\w\s-]{0,20}event|async fatal|ECC|(?i:nvlink)).{0,300}?\[repeated \d++x across",
        means("deduplicated"),
    ),
    # NCCL and UCX
    line(
        ": port active",
        rf"(?:NET/IB\w*+\s*+: {_DEVICE}:\d++ Got [\w\s-]{{0,20}})?event\s*+: port active",
        means("port_active"),
    ),
    line("port active on port", rf"event on {_DEVICE}: port active", means("port_active")),
    line(
        "collective mismatch error",
        r"> collective mismatch error",
        means("exception", "collective_mismatch"),
    ),
    line(
        "Duplicate GPU detected",
        r"Duplicate GPU detected\s*+: rank \d",
        means("exception", "duplicate_gpu"),
    ),
    line("Caught signal ", rf"(?<=\]\s)Caught signal \d++ \({SIGNAL}", means("exit")),
    # The sockets of NCCL, Gloo and Mooncake
    line(
        ("> failed", "> returned", "Connect: connect returned", "Connect: exceeded "),
        rf"[Cc]onnect to {_PEER}\d*+> (?:failed|returned)|Connect: (?:connect returned|exceeded)",
        _failed_connection,
    ),
    line("closed by remote peer", rf"closed by remote peer(?: {_PEER})?", means("peer_left")),
    line("reset by peer", rf"Call to recv from {_PEER}.{{0,40}}reset by peer", means("peer_left")),
    line(
        "RAS declaring peer",
        rf"RAS declaring peer {_PEER}\d*+> as DEAD",
        means("unreachable", "ras_dead", device=SOCKET),
    ),
    line(
        "gloo/transport/",
        rf"\.cc:\d++\] (?:Connection closed by peer|Read error|writev) {_GLOO_PEER}",
        means("peer_left"),
    ),
    line("gloo/transport/", r"\.cc:\d++\] Timed out waiting \d++ms for", means("abort")),
    line(
        "gloo/transport/",
        rf"\.cc:\d++\] (?:connect |timed out connecting:.{{0,80}}?remote=){_GLOO_PEER}",
        _failed_connection,
    ),
    line(
        "SocketHandShakePlugin: connect()",
        r"connect\(\)\[?(?P<peer>[\w.:%-]{1,253}?)\]?:\d{1,5}: Connection refused",
        _refused,
    ),
    # nccl-tests and MLPerf
    line(
        (": Test NCCL failure", ": Test CUDA failure"),
        rf"(?<![\w.-]){HOST}: Test (?:NCCL|CUDA) failure \S++(?<=\d)",
        means("abort"),
    ),
    line("Out of bounds values", r"# Out of bounds values : \d++ FAILED", means("abort")),
    line("Avg bus bandwidth", r"# Avg bus bandwidth : \d", means("finished")),
    # The code `run` says that the whole run succeeded, whatever a helper step did before or after.
    line(
        "run_stop", r':::MLL.{0,200}?run_stop.{0,500}?"status": "success"', means("finished", "run")
    ),
    line("ENDING TIMING RUN AT", r"ENDING TIMING RUN AT \d", means("finished", "run")),
)
