"""Nodes with a `jobs` source each, stepped by the test. scontrol and the cgroups are stand-ins."""

import os
import shutil
import time
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

from mlx_exporter.config.load import from_flags
from mlx_exporter.config.schema import Config
from mlx_exporter.jobs.usage import Job, Usage
from mlx_exporter.store.state import ErrorLabels
from tests.logs.sources.rig import Rig
from tests.support.exporter import append
from tests.support.netlink import POD_UID
from tests.support.slurm import program, record

V2 = "system.slice/slurmstepd.scope/job_{}"


class Slurm:
    """Keeps each job's record in a file, and notes each call."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        refusal = 'echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1'
        self.script = (
            f'echo "$@" >>{folder}/calls; cat "{folder}/$3" 2>/dev/null || {{ {refusal}; }}'
        )
        self.answer_with(self.script)

    def answer_with(self, script):
        program(self.folder, "scontrol", script)

    def know(self, job, out, *, ago=0, **keys):
        start = datetime.fromtimestamp(time.time() - ago).isoformat(timespec="seconds")
        keys = {"uid": os.getuid(), "state": "RUNNING Reason=None", "nodes": "n[1-4]"} | keys
        text = record(job, out=out, start=start, **keys)
        (self.folder / str(job)).write_bytes(os.fsencode(text))

    @property
    def calls(self):
        calls = self.folder / "calls"
        return calls.read_text().splitlines() if calls.exists() else []


def start_step(sysfs, job, step="batch", layout=V2):
    (folder := sysfs / "fs/cgroup" / layout.format(job) / f"step_{step}").mkdir(parents=True)
    return folder


def end_job(sysfs, job, layout=V2):
    shutil.rmtree(sysfs / "fs/cgroup" / layout.format(job))


class Node(Rig):
    """`logs` are its file sources, as for `Rig`."""

    def __init__(self, folder, name, *logs, **keys):
        self.sysfs = folder / "state" / "no-sysfs"
        self.spool, self.pods = folder / "spool", folder / "pods"
        (self.sysfs / "fs/cgroup/system.slice").mkdir(parents=True)
        self.jobs_name = "jobs"
        keys = {"hostname": name, "jobs": {"pod_directory": str(self.pods)}} | keys
        super().__init__(folder / "state", *logs, **keys)

    @property
    def jobs(self):
        return self.sources[-1]

    def config(self):
        keys = {"type": "jobs", "spool": str(self.spool), "poll_interval": "200ms"}
        own = [{"name": self.jobs_name, **keys}] if self.jobs_name else []
        return from_flags({"logs": [*self.entries(), *own], **self.keys}, Config)

    def reload(self):
        super().reload()
        self.host.jobs = SimpleNamespace(usage=Usage(), look_soon=lambda: None)

    def crash(self):
        for source in self.sources:
            source.close()
        self.run(self.store.close())

    def look(self):
        async def look():
            for source in self.sources[: len(self.logs)]:
                await source.rescan()
                while await source.read_some():
                    pass
            if self.jobs_name:
                await self.jobs.look_at_steps()
                for _ in self.jobs.runs.waiting:
                    await self.jobs.ask_next()
                for follower in list(self.jobs.followers.values()):
                    await follower.look(is_whole=True, seconds=60)
                await self.jobs.look_at_pods()
                await self.jobs.look_at_spool()

        self.run(look())

    def wait(self, seconds):
        """Three looks are what it takes to read a run to its end, forget it, and let go of it."""
        self.look()
        self.clock.step(seconds)
        for _ in range(3):
            self.look()

    def by_host(self):
        self.counts()
        totals = Counter()
        for labels, series in self.published(ErrorLabels).items():
            totals[labels.origin_host or self.keys["hostname"]] += series.count
        return totals

    def named_jobs(self):
        faults = sorted(self.checkpointer.published.faults.values(), key=lambda own: own.number)
        return [str(own.jobs or "") for own in faults]


SYSTEMD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice"
CGROUPFS = "memory/kubepods/besteffort/pod{}"
TRAINER = Job("kubernetes", namespace="research", pod="train-0")


class Pod:
    def __init__(self, node, layout=SYSTEMD):
        uid = POD_UID.replace("-", "_") if layout == SYSTEMD else POD_UID
        self.cgroup = node.sysfs / "fs/cgroup" / layout.format(uid)
        self.folder = node.pods / f"research_train-0_{POD_UID}" / "main"
        self.cgroup.mkdir(parents=True)
        self.folder.mkdir(parents=True)

    def log(self, text, *, minutes_ago=0, start=0):
        at = datetime.fromtimestamp(time.time() - 60 * minutes_ago, UTC)
        append(self.folder / f"{start}.log", f"{at:%Y-%m-%dT%H:%M:%S.%f}Z stderr F {text}\n")
