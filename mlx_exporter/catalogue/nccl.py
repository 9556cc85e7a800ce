"""What NCCL's calls return, as `ncclResult_t` in nccl.h has it, and what makes its jobs slow."""

import re
from typing import NamedTuple

from mlx_exporter.catalogue.terms import Owner


class Result(NamedTuple):
    name: str
    code: int
    meaning: str
    owner: Owner
    checks: tuple[str, ...] = ()
    # The start of the text from `ncclGetErrorString`, if no other program prints the same words.
    text: str | None = None


_WARNING = "Run with `NCCL_DEBUG=WARN`, and read the first `NCCL WARN` line: it has the cause."
_DECODE = "Look for an RDMA fault before it: `mlx-exporter decode LOG`."
_POSTMORTEM = "Find what failed first, in the logs of all ranks: `mlx-exporter postmortem LOG...`."

RESULTS = (
    Result("ncclSuccess", 0, "The call worked.", "none"),
    Result(
        "ncclUnhandledCudaError",
        1,
        "One of NCCL's calls to CUDA failed.",
        "unknown",
        (_WARNING, "Look for a GPU fault: `sudo dmesg -T | grep Xid`."),
        "unhandled cuda error",
    ),
    Result(
        "ncclSystemError",
        2,
        "One of NCCL's calls to the system failed, such as one to libibverbs or on a socket.",
        "unknown",
        (_WARNING, _DECODE),
        "unhandled system error",
    ),
    Result(
        "ncclInternalError",
        3,
        "A check inside NCCL failed, which points at a bug or at corrupted memory. "
        "A lost peer has also been reported this way.",
        "unknown",
        (_WARNING, _POSTMORTEM),
    ),
    Result("ncclInvalidArgument", 4, "A call was given a bad value.", "application", (_WARNING,)),
    Result(
        "ncclInvalidUsage", 5, "NCCL was used in a way that it forbids.", "application", (_WARNING,)
    ),
    Result(
        "ncclRemoteError",
        6,
        "A peer's process ended early, or the network failed. A failed RDMA completion gives this "
        "too, whoever caused it. The rank that reports it may be only a victim.",
        "unknown",
        (_POSTMORTEM, _WARNING),
        "remote process exited or there was a network error",
    ),
    Result(
        "ncclInProgress",
        7,
        "No error: the operation goes on in the background.",
        "none",
        text="nccl operation in progress",
    ),
    Result(
        "ncclTimeout",
        8,
        "A wait inside NCCL reached its time limit. Older releases do not have this result.",
        "unknown",
        (_POSTMORTEM,),
    ),
)

# Each has a place for the hosts and the line that show it.
SLOW = {
    "sockets": "NCCL uses sockets between hosts, and not RDMA{}. See why: "
    "`mlx-exporter doctor --process`.",
    "gpudirect_unavailable": "GPUDirect RDMA is off{}, so traffic is copied through the host's "
    "memory. It is also off for a GPU that is far from its adapter. See why: "
    "`mlx-exporter doctor --process`.",
    "mixed_link_layers": "NCCL mixes InfiniBand and RoCE ports{}, which slows a job or keeps it "
    "from connecting. Name those of one fabric in `NCCL_IB_HCA`.",
}


def results(query: str) -> list[Result]:
    """Find results by name or text. Numbers are not looked up: they mean a completion's status."""
    text = " ".join(query.lower().split())
    words = re.findall(r"\w+", text)
    return [r for r in RESULTS if r.name.lower() in words or (r.text and r.text in text)]
