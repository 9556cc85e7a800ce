"""Parses what `scontrol show job` and `sacct` print of a job, and `sinfo` of nodes.

scontrol prints a job's name, comment and paths as its user gave them, with any newlines. So a
user can add lines that look like Slurm's own:

    JobId=7 JobName=train
       UserId=root(0)            <- still the name
       UserId=alice(1000) GroupId=alice(1000)

Root may act on the owner and the nodes. So only the start of a line counts, and a record in which
one of Slurm's own lines occurs twice is refused.

For an array or a heterogeneous job, scontrol prints several records. A name that holds a line
`JobId=...` then looks just like the start of one more, so such an answer cannot be fully trusted:
see `SlurmJob.is_certain`.
"""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from mlx_exporter.runtime.hostlists import HOST_LIST, is_name, unfold

is_job_id = re.compile(r"[1-9]\d{0,9}(?:_(?:0|[1-9]\d{0,9}))?", re.ASCII).fullmatch
# None of these holds a user's text.
SACCT_COLUMNS = "JobID", "JobIDRaw", "State", "ExitCode", "Start", "End", "NodeList", "UID", "User"
# Older releases lack some of these.
SACCT_DETAILS = "JobName", "WorkDir", "StdOut", "StdErr", "SubmitLine", "FailedNode"

_HEADER = re.compile(
    r"^JobId=(?P<id>\d{1,10})\b(?: ArrayJobId=(?P<array>\d{1,10}) ArrayTaskId=(?P<task>\S+))?"
    r"(?: ArrayTaskThrottle=\d+)?(?: HetJobId=(?P<leader>\d+))?(?:.*? JobName=(?P<name>.*))?",
    re.ASCII | re.MULTILINE,
)
_OWNER = re.compile(r"^ +UserId=(?P<user>[^\n(]*)\((?P<uid>\d{1,10})\)", re.ASCII | re.MULTILINE)
# The first words of the lines that every record has, and whose fields are read.
_OWN_LINES = "JobState", "Requeue", "StartTime", "NodeList"
_NOT_STARTED = "PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED"
_NOT_ENDED = *_NOT_STARTED, "RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED", "RESIZING"
# While its Epilog runs a job is COMPLETING, and its reason tells which state will follow.
_STATE_OF_REASON = {
    "NonZeroExitCode": "FAILED",
    "RaisedSignal": "FAILED",
    "JobLaunchFailure": "FAILED",
    "TimeLimit": "TIMEOUT",
    "OutOfMemory": "OUT_OF_MEMORY",
    "NodeDown": "NODE_FAIL",
}
# SIGTERM and SIGKILL, also as a shell passes them on. A job that fails by itself has a reason.
_STATE_OF_EXIT_CODE = {
    "0:0": "COMPLETED",
    "0:125": "OUT_OF_MEMORY",
    **dict.fromkeys(("0:15", "0:9", "143:0", "137:0"), "CANCELLED"),
}
_FORGED = "the job's name, comment or command imitates Slurm's own lines"
# What Slurm puts for `%a` in a job that is no array's task: its constant NO_VAL.
_NO_TASK = 0xFFFFFFFE
# The options of sbatch and srun that take no value, or take one only in the same word.
_OPTIONS_WITHOUT_VALUE = frozenset(
    "-E -H -I -K -O -Q -W -X -Z -k -l -s -u -v --contiguous --exact --exclusive --get-user-env "
    "--hold --ignore-pbs --kill-on-bad-exit --label --nice --no-kill --no-requeue --overcommit "
    "--overlap --oversubscribe --parsable --propagate --pty --quiet --reboot --requeue "
    "--spread-job --unbuffered --use-min-nodes --verbose --wait".split()
)
_SHORT_OPTIONS = {"-o": "--output", "-e": "--error"}


class SlurmError(Exception):
    """The message is for the operator.

    `problem` is a key of `jobs.usage.BLIND_SPOTS`, which says what the exporter misses as a result.
    """

    def __init__(self, message: str, problem: str = "job_hidden") -> None:
        super().__init__(message)
        self.problem = problem


@dataclass(frozen=True, slots=True)
class SlurmJob:
    # The program whose answer this is: `scontrol` or `sacct`.
    source: str
    id: int
    # For an array's task, such as `7002_7`.
    task_id: str | None
    # For a job that is completing, the state that will follow. Empty if it is not known.
    state: str
    # In Unix seconds.
    start: float | None
    end: float | None
    nodes: tuple[str, ...]
    uid: int | None = None
    batch_host: str = ""
    failed_node: str | None = None
    # Standard output, and standard error if that is another file. The job's user chose them.
    outputs: tuple[str, ...] = ()
    # The job has ended, and its Epilog still runs. Slurm takes each node out of `nodes` as soon as
    # the Epilog has ended there.
    is_completing: bool = False
    # False if it was among several records, since the job's name could then have supplied its
    # nodes and times. Its owner is certain either way.
    is_certain: bool = True
    # How often it has been requeued.
    restarts: int = 0

    @property
    def ids(self) -> tuple[str, ...]:
        return (str(self.id), self.task_id) if self.task_id else (str(self.id),)


def parse_scontrol(text: str, wanted: str) -> SlurmJob:
    """The job whose id is `wanted`, from an answer that may hold several records.

    Asked for an array's id, scontrol prints the records of all its tasks. The last task to start
    has that same id as its job id, and is the one returned.
    """
    headers = list(_HEADER.finditer(text))
    if not headers:
        raise SlurmError("its answer is not a job's record")
    if not (headers[0]["array"] or headers[0]["leader"]):
        del headers[1:]
    if len(uids := {int(owner["uid"]) for owner in _OWNER.finditer(text)}) > 1:
        raise SlurmError(_FORGED)
    ends = [*(header.start() for header in headers[1:]), len(text)]
    records = [
        (header, text[header.end() : end]) for header, end in zip(headers, ends, strict=True)
    ]
    matching = [
        (header, body)
        for header, body in records
        # Tasks that have not started share one record, which has the array's id.
        if (header["task"] or "0").isdecimal()
        and wanted in (header["id"], f"{header['array']}_{header['task']}")
    ]
    if len(matching) > 1:
        raise SlurmError(_FORGED)
    if not matching:
        raise _no_such_job(wanted, [f"{header['array']}_{header['task']}" for header in headers])
    job = _of_record(*matching[0])
    parts = [_of_record(*record) for record in records if record[0]["leader"] == wanted] or [job]
    nodes = tuple(dict.fromkeys(node for part in parts for node in part.nodes))
    return replace(job, uid=min(uids, default=None), nodes=nodes, is_certain=len(records) == 1)


def _of_record(header: re.Match[str], body: str) -> SlurmJob:
    owners = list(_OWNER.finditer(body))
    if len(owners) > 1:
        raise SlurmError(_FORGED)
    user = owners[0]["user"] if owners else None
    body = body[owners[0].start() if owners else 0 :]  # What comes before is the rest of the name.
    fields: dict[str, str] = {}
    for key in _OWN_LINES:
        fields |= _fields_of_line(key, body)
    # Slurm prints the paths after the name and the comment.
    paths = dict(re.findall(r"^ +(WorkDir|StdOut|StdErr)=(.*)", body, re.MULTILINE))
    state = fields.get("JobState", "")
    if is_completing := state == "COMPLETING":
        reason = re.split(r"\W", fields.get("Reason", ""))[0]
        by_exit_code = _STATE_OF_EXIT_CODE.get(fields.get("ExitCode", "0:0"), "FAILED")
        state = (
            "NODE_FAIL" if "FailedNode" in fields else _STATE_OF_REASON.get(reason, by_exit_code)
        )
    # Each component of a heterogeneous job shows a batch host, but only the first runs a script.
    # Slurm prints none before a job starts, so such a line would be the user's.
    runs_script = header["leader"] in (None, header["id"]) and state not in _NOT_STARTED
    batch_host = _fields_of_line("BatchHost", body).get("BatchHost", "")
    restarts = fields.get("Restarts", "")
    job = SlurmJob(
        "scontrol",
        int(header["id"]),
        header["array"] and f"{header['array']}_{header['task']}",
        state,
        *_times(state, fields.get("StartTime", ""), fields.get("EndTime", "")),
        nodes=node_names(fields.get("NodeList", "")),
        failed_node=next(iter(node_names(fields.get("FailedNode", ""))), None),
        is_completing=is_completing,
        restarts=int(restarts) if re.fullmatch(r"[0-9]{1,10}", restarts) else 0,
        batch_host=batch_host if runs_script else "",
    )
    if fields.get("BatchFlag") == "0":
        return job
    return _with_outputs(job, paths | {"JobName": header["name"] or ""}, user)


def _fields_of_line(key: str, body: str) -> dict[str, str]:
    """The fields of the line that begins with `key`. Refuses a record that has two such lines."""
    lines = re.findall(rf"^ +({key}=.*)", body, re.MULTILINE)
    if len(lines) > 1:
        raise SlurmError(_FORGED)
    return dict(re.findall(r"(?<!\S)(\w+)=(\S*)", "".join(lines)))


def parse_sacct(text: str, wanted: str) -> tuple[dict[str, str], SlurmJob]:
    """Takes rows of `SACCT_COLUMNS`. Gives the job's own row too, for `with_details`."""
    cells = (line.split("|") for line in text.splitlines())
    rows = [dict(zip(SACCT_COLUMNS, c, strict=True)) for c in cells if len(c) == len(SACCT_COLUMNS)]
    rows = [row for row in rows if re.fullmatch(r"[0-9]{1,10}", row["JobIDRaw"])]
    matching = [r for r in rows if wanted in (r["JobID"], r["JobIDRaw"]) and "[" not in r["JobID"]]
    if not matching:
        raise _no_such_job(wanted, [row["JobID"] for row in rows])
    row = matching[-1]
    parts = [part for part in rows if part["JobID"].startswith(f"{wanted}+")] or [row]
    state = row["State"].partition(" ")[0]  # As in `CANCELLED by 1000`.
    return row, SlurmJob(
        "sacct",
        int(row["JobIDRaw"]),
        row["JobID"] if "_" in row["JobID"] and is_job_id(row["JobID"]) else None,
        state,
        *_times(state, row["Start"], row["End"]),
        nodes=tuple(dict.fromkeys(n for part in parts for n in node_names(part["NodeList"]))),
        uid=int(row["UID"]) if re.fullmatch(r"[0-9]{1,10}", row["UID"]) else None,
    )


def with_details(job: SlurmJob, fields: Mapping[str, str]) -> SlurmJob:
    """`fields` has the job's row, and what sacct knows of `SACCT_DETAILS`."""
    line, paths = fields.get("SubmitLine", ""), dict(fields)
    options = _slurm_options(line)
    for key, option in ("StdOut", "--output"), ("StdErr", "--error"):
        paths[key] = fields.get(key) or options.get(option, "")
    is_batch = posixpath.basename(line.partition(" ")[0]) not in ("srun", "salloc")
    if is_batch and not paths["StdOut"]:
        paths["StdOut"] = "slurm-%A_%a.out" if job.task_id else "slurm-%j.out"
    failed_node = next(iter(node_names(fields.get("FailedNode", ""))), None)
    return _with_outputs(replace(job, failed_node=failed_node), paths, fields["User"])


def _slurm_options(submit_line: str) -> dict[str, str]:
    """The values of the options that precede the script. Later words are the script's arguments.

    sacct prints the line without its quotes, so the command of `--wrap` has no visible end, and
    nothing after it is read.
    """
    values: dict[str, str] = {}
    awaits_value = None
    for word in submit_line.split()[1:]:
        if word.startswith("-"):
            if word.startswith("--"):
                name, _, value = word.partition("=")
            else:
                name, value = word[:2], word[2:]
            if name in ("--", "--wrap"):
                break
            name = _SHORT_OPTIONS.get(name, name)
            values[name] = value
            awaits_value = None if value or name in _OPTIONS_WITHOUT_VALUE else name
        elif awaits_value:
            values[awaits_value], awaits_value = word, None
        else:
            break
    return values


class NodeState(NamedTuple):
    # As sinfo gives it, such as `drained*`.
    state: str
    reason: str

    @property
    def is_powered_down(self) -> bool:
        return self.state.endswith(("~", "#", "%")) or self.state.startswith("future")

    @property
    def is_out(self) -> bool:
        return self.state.startswith(("down", "drain", "fail"))

    @property
    def is_drained_by_us(self) -> bool:
        return self.state.startswith("drain") and "[mlx-exporter " in self.reason


def parse_sinfo(text: str) -> dict[str, NodeState]:
    """Takes lines of `NODES|STATE|REASON`."""
    rows = ([*line.strip().split("|", 2), "", ""] for line in text.split("\n"))
    return {node: NodeState(row[1], row[2]) for row in rows for node in node_names(row[0])}


def node_names(text: str) -> tuple[str, ...]:
    """Expands a list such as `n[1-2]`. Slurm's `(null)` and `None assigned` give no names."""
    return tuple(filter(is_name, unfold(text))) if re.fullmatch(HOST_LIST, text, re.ASCII) else ()


def _no_such_job(wanted: str, known: list[str]) -> SlurmError:
    if not (tasks := [job_id for job_id in known if job_id.startswith(f"{wanted}_")]):
        return SlurmError("it has no such job")
    example = next(filter(is_job_id, tasks), f"{wanted}_0")
    return SlurmError(f"that is an array; name one of its tasks, such as {example}")


def _times(state: str, start: str, end: str) -> tuple[float | None, float | None]:
    """Until a job has started or ended, Slurm shows when it expects that to happen."""
    began = None if state in _NOT_STARTED else _seconds(start)
    ended = None if state in _NOT_ENDED else _seconds(end)
    if began and ended and ended < began:  # The clocks were put back meanwhile.
        ended = _seconds(end, fold=1)
    return began, ended


def _seconds(local_time: str, fold: int = 0) -> float | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(local_time).replace(fold=fold).timestamp()
    return None


def _with_outputs(job: SlurmJob, fields: Mapping[str, str], user: str | None) -> SlurmJob:
    """Expands sbatch's file name patterns, of which scontrol leaves some and sacct all."""
    array, _, task = (job.task_id or f"{job.id}_{_NO_TASK}").partition("_")
    values = {
        **dict.fromkeys("jJ", str(job.id)),
        **dict.fromkeys("nt", "0"),
        "A": array,
        "a": task,
        "b": task[-1],
        "N": (job.batch_host or next(iter(job.nodes), "")).partition(".")[0],
        "s": "batch",
        "u": user or "",
        "x": fields.get("JobName", ""),
        "%": "%",
    }

    def value(match: re.Match[str]) -> str:
        text = values.get(match[2], match[0])
        return text if match[2] in "Nsux%" else text.zfill(min(int(match[1] or 0), 10))

    def expanded(name: str) -> str:
        """A backslash turns all patterns off."""
        return name.replace("\\", "") if "\\" in name else re.sub(r"%([0-9]{0,4})(.)", value, name)

    names = filter(None, (fields.get("StdOut"), fields.get("StdErr")))
    paths = (posixpath.join(fields.get("WorkDir", ""), expanded(name)) for name in names)
    usable = (path for path in paths if path.startswith("/") and "\0" not in path)
    return replace(job, outputs=tuple(dict.fromkeys(usable)))
