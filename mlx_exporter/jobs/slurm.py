"""Asks Slurm about a job or its nodes, with limits on the time and the size of each answer."""

import asyncio
import os
import signal
from contextlib import closing, suppress
from subprocess import DEVNULL, PIPE

from mlx_exporter.jobs.slurm_records import (
    SACCT_COLUMNS,
    SACCT_DETAILS,
    NodeState,
    SlurmError,
    SlurmJob,
    is_job_id,
    parse_sacct,
    parse_scontrol,
    parse_sinfo,
    with_details,
)
from mlx_exporter.runtime.processes import start_or_end
from mlx_exporter.runtime.wording import printable

_SECONDS = 10
# The records of an array with 10,000 tasks fit.
_MAX_BYTES = 32 * 2**20
_MAX_MESSAGE = 200
# With these words, the controller has answered.
_REFUSALS = "Invalid job id", "Access/permission denied"


async def find_job(job_id: str) -> SlurmJob:
    """Raises `SlurmError` with what each program said."""
    if not is_job_id(job_id):
        raise SlurmError("give a job's id, such as 7002, or 7002_7 for an array's task")
    failures = []
    for program, ask in ("scontrol", ask_scontrol), ("sacct", _ask_sacct):
        try:
            return await ask(job_id)
        except SlurmError as error:
            failures.append(f"{program}: {error}")
    raise SlurmError(f"Slurm cannot tell of this job. {'. '.join(failures)}")


async def ask_scontrol(job_id: str) -> SlurmJob:
    """The controller forgets a job some minutes after its end. The id must pass `is_job_id`."""
    job = parse_scontrol(await _output("scontrol", "show", "job", job_id), job_id)
    if not job.is_certain and job.task_id not in (None, job_id):
        with suppress(SlurmError):  # Under this id, the task's record comes alone.
            alone = await ask_scontrol(job.task_id or "")
            return alone if alone.id == job.id else job
    return job


async def list_nodes() -> dict[str, NodeState]:
    """The nodes of every partition. Raises `SlurmError`."""
    return parse_sinfo(await _output("sinfo", "--all", "--noheader", "--Node", "--format=%N|%T|%E"))


async def _ask_sacct(job_id: str) -> SlurmJob:
    async def ask(job: str, columns: str) -> str:
        options = "--allocations", "--noheader", "--parsable2", f"--format={columns}"
        return await _output("sacct", "--jobs", job, *options)

    row, job = parse_sacct(await ask(job_id, ",".join(SACCT_COLUMNS)), job_id)
    own_id = row["JobID"] if row["JobID"] == f"{job.id}+0" else job.ids[-1]

    # One column at a time, because a user's text can hold any separator.
    async def add(column: str) -> None:
        with suppress(SlurmError):
            row[column] = (await ask(own_id, column)).removesuffix("\n")

    await asyncio.gather(*map(add, SACCT_DETAILS))
    return with_details(job, row)


async def _output(*command: str) -> str:
    env = {key: value for key, value in os.environ.items() if key != "SLURM_TIME_FORMAT"}
    spawning = asyncio.get_running_loop().subprocess_exec(
        _Answer, *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, process_group=0
    )
    try:
        transport, answer = await start_or_end(spawning, lambda child: _end(*child))
    except FileNotFoundError:
        raise SlurmError("it is not on PATH", "no_scontrol") from None
    except OSError as error:
        raise SlurmError(f"it cannot be started: {error.strerror}", "no_scontrol") from None
    try:
        async with asyncio.timeout(_SECONDS):
            await answer.ended.wait()
    except TimeoutError:
        raise SlurmError(f"it did not answer within {_SECONDS}s", "no_controller") from None
    finally:
        await _end(transport, answer)
    if answer.is_too_large:
        raise SlurmError(f"its answer is larger than {_MAX_BYTES >> 20} MiB")
    stdout, stderr = (os.fsdecode(bytes(answer.streams[fd])) for fd in (1, 2))
    if status := transport.get_returncode():
        message = (stderr or stdout).strip().rpartition("\n")[2][:_MAX_MESSAGE].rstrip(".")
        problem = "job_hidden" if any(own in message for own in _REFUSALS) else "no_controller"
        raise SlurmError(printable(message) or f"it exited with {status}", problem)
    return stdout


class _Answer(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # All of its output is in, or too much.
        self.ended = asyncio.Event()

    @property
    def is_too_large(self) -> bool:
        return sum(map(len, self.streams.values())) > _MAX_BYTES

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if not self.is_too_large:
            self.streams[fd] += data
        if self.is_too_large:
            self.ended.set()

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


async def _end(transport: asyncio.SubprocessTransport, answer: _Answer) -> None:
    with closing(transport):
        if transport.get_returncode() is None:
            with suppress(OSError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            await asyncio.wait([answer.exited], timeout=1)
