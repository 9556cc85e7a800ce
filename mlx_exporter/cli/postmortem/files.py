"""Reads the paths that the caller gave, and the output that Slurm names for the job."""

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from mlx_exporter.cli.inputs import InputFiles, progress, written
from mlx_exporter.cli.unpacking import InputProblem
from mlx_exporter.config.values import ConfigError
from mlx_exporter.postmortem.gather import JobLogs
from mlx_exporter.postmortem.names import HostsEntry, read_hosts

_MAX_HOSTS_BYTES = 16 * 1024 * 1024


def read_logs(
    logs: JobLogs, paths: Sequence[str], outputs: Sequence[str], owner: int | None
) -> tuple[list[HostsEntry], list[InputProblem]]:
    """Gives the entries of files named `hosts`, and what was not read."""
    hosts: list[HostsEntry] = []
    problems: list[InputProblem] = []
    with ExitStack() as stack:
        opened = _opened(outputs, owner, paths, problems.append, stack)

        def named(name: str) -> str:
            """For an output, or a file inside it, the path that Slurm gave."""
            own = "/".join(name.split("/")[:5])
            return opened[own] + name.removeprefix(own) if own in opened else name

        def report(problem: InputProblem) -> None:
            problems.append(problem._replace(name=named(problem.name)))

        names = [*opened, *paths]
        inputs = InputFiles(report, stack.enter_context(progress(names, is_wanted=True)))
        for name in names:
            for log in inputs.logs(name):
                if name not in opened and Path(log.name).name.partition(".")[0] == "hosts":
                    hosts += _found_hosts(log.name, log.chunks, report)
                else:
                    logs.read(named(log.name), log.chunks, written(log))
    return hosts, problems


def _opened(
    outputs: Sequence[str],
    owner: int | None,
    paths: Sequence[str],
    report: Callable[[InputProblem], None],
    stack: ExitStack,
) -> dict[str, str]:
    """Each output that may be read, by a name that stays with the file that was checked.

    The job's user chose these paths, and can point them anywhere at any time. `O_PATH` finds a file
    without opening it, so that no FIFO or device notices.
    """
    opened, seen = {}, []
    is_own_job = owner == os.geteuid()
    for path in paths:
        with suppress(OSError):
            seen.append(os.stat(path))
    for path in outputs:
        try:
            descriptor = os.open(path, os.O_PATH)
            stack.callback(os.close, descriptor)
            status = os.fstat(descriptor)
        except OSError as error:
            why = f"cannot be read: {error.strerror}; if the output is elsewhere, give its path"
            report(InputProblem(path, why, is_failure=False))
            continue
        if any(os.path.samestat(status, other) for other in seen):
            continue
        seen.append(status)
        if not stat.S_ISREG(status.st_mode):
            report(InputProblem(path, "is not a regular file", is_failure=False))
        elif not is_own_job and status.st_uid != (os.geteuid() if owner is None else owner):
            why = "does not belong to the job's user; to read it anyway, give it as a PATH"
            report(InputProblem(path, why, is_failure=False))
        else:
            opened[f"/proc/self/fd/{descriptor}"] = path
    return opened


def _found_hosts(
    name: str, chunks: Iterable[bytes], report: Callable[[InputProblem], None]
) -> list[HostsEntry]:
    """Read a file named `hosts` among the logs. It may be something else, so skip bad lines."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _MAX_HOSTS_BYTES:
            del data[data.rfind(b"\n") + 1 :]  # A truncated name may be another host's.
            why = f"is over {_MAX_HOSTS_BYTES >> 20} MiB, and the rest was not read"
            report(InputProblem(name, why, is_failure=False))
            break
    return [entry for entry in _entries(bytes(data)) if not isinstance(entry, int)]


def given_hosts(path: Path) -> list[HostsEntry]:
    with path.open("rb") as file:
        data = file.read(_MAX_HOSTS_BYTES + 1)
    if len(data) > _MAX_HOSTS_BYTES:
        raise ConfigError(f"{path} is over {_MAX_HOSTS_BYTES >> 20} MiB")
    entries = []
    for entry in _entries(data):
        if isinstance(entry, int):
            raise ConfigError(
                f"{path}, line {entry}: expected an address and then names, as in /etc/hosts"
            )
        entries.append(entry)
    return entries


def _entries(data: bytes) -> list[HostsEntry | int]:
    return read_hosts(data.decode("utf-8-sig", "ignore"))
