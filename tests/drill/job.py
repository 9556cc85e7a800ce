"""A stand-in for one Slurm job: its cgroup, its output file and what `scontrol` says of it."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.drill.cells import CLIENT, JOB_ID, SERVER
from tests.support import slurm
from tests.support.tools import run
from tests.support.waiting import wait_for

_CGROUPS = Path("/sys/fs/cgroup")
_BATCH_STEP = _CGROUPS / f"system.slice/slurmstepd.scope/job_{JOB_ID}/step_batch"
_COMMANDS = Path("/run/slurm-commands")


def become_a_slurm_node():
    socket.sethostname(CLIENT)
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost {CLIENT}\n")
    run("mount", "-t", "cgroup2", "none", _CGROUPS)
    _BATCH_STEP.parents[1].mkdir(parents=True)
    _COMMANDS.mkdir()
    os.environ["PATH"] = f"{_COMMANDS}:{os.environ['PATH']}"


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%S")


class Job:
    """All its tasks write to one file, with nothing in front of their lines."""

    def __init__(self, folder):
        self.output = folder / "job.out"
        self.output.touch()
        self._folder = folder
        self._start = _now()
        self._record(state="RUNNING Reason=None", code="0:0", end="Unknown")
        _BATCH_STEP.mkdir(parents=True)
        self._script = self._enter(["sleep", "infinity"])
        self._tasks = []

    def on(self, host, command):
        """The command, to be run under that host's name and found again by `kill`."""
        script = f'echo $$ >{self._folder}/$0.pid; echo $0 >/proc/sys/kernel/hostname; exec "$@"'
        return ["unshare", "--uts", "sh", "-c", script, host, *command]

    def start(self, command):
        self._tasks.append(task := self._enter(command))
        return task

    def kill(self, host):
        os.kill(int((self._folder / f"{host}.pid").read_text()), signal.SIGKILL)

    def kill_tasks(self):
        """Only the batch script is left, so the job still runs."""

        def are_gone():
            pids = {*map(int, (_BATCH_STEP / "cgroup.procs").read_text().split())}
            for pid in (tasks := pids - {self._script.pid}):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not tasks

        wait_for(are_gone, "the job's tasks to end")

    def end(self):
        """True if the job failed: one of its tasks did, or had to be killed."""
        has_failed = {task.wait() for task in self._tasks} != {0}
        self._script.kill()
        self._script.wait()
        outcome = {} if has_failed else {"state": "COMPLETED Reason=None", "code": "0:0"}
        self._record(end=_now(), **outcome)
        wait_for(lambda: "populated 0" in (_BATCH_STEP / "cgroup.events").read_text())
        _BATCH_STEP.rmdir()
        _BATCH_STEP.parent.rmdir()
        return has_failed

    def _enter(self, command):
        enter = "sh", "-c", f'echo $$ >{_BATCH_STEP}/cgroup.procs && exec "$@"', "sh"
        with self.output.open("ab") as output:
            return subprocess.Popen([*enter, *command], stdout=output, stderr=output)

    def _record(self, **keys):
        keys |= {"start": self._start, "nodes": f"{CLIENT},{SERVER}", "batch_host": CLIENT}
        record = slurm.record(JOB_ID, uid=os.getuid(), out=self.output, **keys)
        # The exporter may run `scontrol` at any moment, so the file is replaced whole.
        slurm.answering(self._folder, "scontrol", {f"*show?job?{JOB_ID}": record})
        (self._folder / "scontrol").replace(_COMMANDS / "scontrol")
