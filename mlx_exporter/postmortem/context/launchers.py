"""What Slurm, LSF, MPI's launchers and PyTorch's say about a job's processes and their ends."""

import re

from mlx_exporter.postmortem.context.syntax import HOST, NUMBER, SIGNAL, Fields, line, means
from mlx_exporter.runtime.hostlists import HOST_LIST, RANGES, numbers, unfold

# srun's names for the signals that end a process without a word of its own.
_SIGNALS = {7: "Bus error", 9: "Killed", 11: "Segmentation fault"}
_JOB_ID = rf"(?:(?:JobId=|job_id |job )(?P<number>{NUMBER})\S{{0,40}}+)?(?<!\s)"
_HOSTS = rf"(?P<hosts>{HOST_LIST})"
_STATUS = r"(?P<status>-?\d{1,3})"

# The time with which Slurm's daemons begin a line, as slurmstepd does in a job's output from 25.05.
find_slurms_time = re.compile(
    r"\[(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3})\]\s"
    r"(?:error:\s|s(?:run|alloc):\s|Killing\s|[Rr]equeue\sjob\s|\[\d++\.\w++\]\s)"
).search


def _signal(status: str | None) -> str | None:
    """Python reports a signal as its negative, and a shell as 128 more."""
    number = int(status or 0)
    return _SIGNALS.get(-number if number < 0 else number - 128)


def _ended(match: re.Match[str]) -> list[Fields]:
    how = _signal(match["status"])
    return [{"kind": "exit", "code": how} if how else {"kind": "abort"}]


def _failed_nodes(match: re.Match[str]) -> list[Fields]:
    is_system = not match[0].startswith(("srun", "salloc"))
    fields = {"kind": "node_failure", "code": "node_failure", "is_system": is_system}
    unknown = {**fields, "host": None, "wrapper": None}
    return [{**fields, "host": host} for host in unfold(match["hosts"])] or [unknown]


def _ended_tasks(match: re.Match[str]) -> list[Fields]:
    hosts, tasks = unfold(match["hosts"]), numbers(match["list"])
    how = _signal(match["status"]) or " ".join(match["how"].split())
    fields: Fields = {"kind": "out_of_memory" if how == "Out Of Memory" else "exit", "code": how}
    if len(hosts) == 1:
        return [{**fields, "host": hosts[0], "tasks": tasks}]
    # A line that lists several hosts does not say which of them ran which task.
    ends = [{**fields, "host": host} for host in hosts] or [{**fields, "wrapper": None}]
    return [{"kind": "identity", "code": "ended", "tasks": tasks}, *ends]


def _cancelled(match: re.Match[str]) -> list[Fields]:
    """The host in this line is only the one that printed it, so it is left out."""
    why = " ".join((match["why"] or "").lower().split())
    return [{"kind": "cancelled", "code": why, "wrapper": None, "is_slurms": True}]


_SLURM = (
    line("Node failure on", rf"s(?:run|alloc): error: Node failure on {_HOSTS}", _failed_nodes),
    line("setting DOWN", rf"Nodes {_HOSTS} not responding, setting DOWN", _failed_nodes),
    line("on failed node", rf"{_JOB_ID} on failed node {_HOSTS}", _failed_nodes),
    line("failure of node", rf"{_JOB_ID} due to failure of node {_HOSTS}", _failed_nodes),
    line(
        "srun: error: ",
        rf"srun: error: {_HOSTS}: tasks? (?P<list>{RANGES}): "
        rf"(?P<how>Exited with exit code {_STATUS}|[A-Z][A-Za-z\s]{{2,30}}[a-z])",
        _ended_tasks,
    ),
    line(
        " CANCELLED AT ",
        rf"(?:JOB|STEP) (?P<number>{NUMBER})\S*+ ON \S++ CANCELLED AT (?P<stamp>\S++)"
        r"(?: DUE (?:TO|to) (?P<why>SIGNAL [A-Za-z\s]{1,30}|[A-Z\s]{1,20}))?",
        _cancelled,
    ),
    line(
        "kill event",
        rf"Detected \d++ oom[_-]kill event(?:\S*+ in (?:StepId=|step )(?P<number>{NUMBER}))?",
        means("out_of_memory", "oom_kill"),
    ),
)

# The report that LSF adds to a job's output.
_LSF = (
    line("Successfully completed.", r"^Successfully completed\.\s*+$", means("finished")),
    line("Exited with exit code", rf"^Exited with exit code {_STATUS}\.", _ended),
    line("Exited with signal", rf"^Exited with signal termination:(?: {SIGNAL})?", means("exit")),
    line("TERM_MEMLIMIT: job", r"^TERM_MEMLIMIT: job killed", means("out_of_memory", "oom_kill")),
)

_HELP_HOST = line("Local host: ", rf"Local host: {HOST}", means("identity", "help"))
_HELP_PORT = line(
    "(IBV_EVENT_PORT_ERR)", r"number: 10 \(IBV_EVENT_PORT_ERR\)", means("port_down", "port_error")
)
_MPI = (
    # Open MPI
    _HELP_HOST,
    _HELP_PORT,
    # It prints only one copy of a message that many processes wrote, on any hosts.
    line(" / of error event", r"sent help message \S++ / of error event", means("deduplicated")),
    line("has lost communication", r"(?:ORTE|PRTE) has lost communication", means("abort")),
    line(
        "Remote daemon:",
        rf"Remote daemon: \S++ on node {HOST}",
        means("daemon_lost", "daemon_lost"),
    ),
    line(
        "noticed that process",
        rf"rank (?P<rank>{NUMBER}) with PID \d++ on node {HOST}"
        rf"(?: exited on signal \d++ \({SIGNAL})?",
        means("exit"),
    ),
    line("] Signal: ", rf"(?<=\d\]\s)Signal: {SIGNAL} \(\d++\)", means("exit")),
    line(
        "MPI_ABORT was invoked",
        rf"MPI_ABORT was invoked on rank (?:(?P<rank>{NUMBER}) in communicator MPI_COMM_WORLD|\d)",
        means("abort"),
    ),
    line("one or more processes exited", r"detected that one or more processes", means("abort")),
    line("exited due to process rank", r"has exited due to process rank \d", means("abort")),
    line("process returned", r"terminated normally, but \d++ process returned", means("abort")),
    line("An error occurred in MPI_", r"\*\*\* An error occurred in MPI_", means("abort")),
    # MPICH, its launcher Hydra, and MVAPICH. Hydra kills the other ranks when one has failed, and
    # reports them in the same words, so its hosts and signals say nothing.
    line("processes terminated badly", r"one of the processes terminated badly", means("abort")),
    line("BAD TERMINATION OF", r"= BAD TERMINATION OF ONE OF YOUR", means("abort")),
    line("called MPI_Abort(", r"application called MPI_Abort\(", means("abort")),
    line(("error in MPI_", "error in PMPI_"), r"Fatal error in P?MPI_\w++:", means("abort")),
    line("] Caught error: ", rf"Caught error: {SIGNAL} \(signal \d", means("exit")),
)

_TORCHRUN_HOST = line("host      : ", rf"\bhost : {HOST}", means("identity", "torchrun"))
_TORCHRUN_RANK = line(
    "(local_rank: ",
    rf"\brank : (?P<rank>{NUMBER}) \(local_rank: (?P<local_rank>{NUMBER})\)",
    means("identity", "torchrun"),
)
_PYTORCH = (
    _TORCHRUN_HOST,
    _TORCHRUN_RANK,
    line("will restart worker", r"will restart worker group", means("restart")),
    # torchrun reports a host's first failed worker, and DeepSpeed's launcher does the same.
    line("failed (exitcode: ", rf"failed \(exitcode: {_STATUS}\) local_", _ended),
    line("exits with return code", rf"\] exits with return code = (?!0){_STATUS}", _ended),
    # torchrun's report often has the only timestamp in a log.
    line("time      : ", r"\btime : (?P<stamp>\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)", means("abort")),
)

PATTERNS = (*_SLURM, *_LSF, *_MPI, *_PYTORCH)
# What runs a job whose log has a line of that pattern.
LAUNCHER = {
    pattern: name
    for name, patterns in (("slurm", _SLURM), ("lsf", _LSF), ("mpi", _MPI))
    for pattern in patterns
}
# In torchrun's report and Open MPI's help texts, another line names the host. For each pattern:
# the pattern of that line, and how many lines above it is.
HOST_ABOVE = {_TORCHRUN_RANK: (_TORCHRUN_HOST, 1), _HELP_PORT: (_HELP_HOST, 2)}
