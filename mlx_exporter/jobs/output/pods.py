"""Chooses the pods' logs to follow. Calls block.

A pod that has used an adapter is followed for as long as its logs exist. But a container can fail
before a poll sees it on an adapter, or because it cannot open one. So when any other container has
ended, the errors of its last minutes count too.
"""

import glob
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.sysfs import list_names, read_text
from mlx_exporter.jobs import names
from mlx_exporter.jobs.usage import Job

# NCCL's watchdog ends a job ten minutes after its error.
LAST_MINUTES_SECONDS = 900
_is_log = re.compile(r"(\d{1,9})\.log").fullmatch


class PodLogs(NamedTuple):
    # The folders of the pods that have used an adapter.
    users: frozenset[str]
    # The logs of other containers that have just ended, with the time of each one's last change.
    ended: dict[str, float]
    globs: list[str]


def pod_logs(
    directory: str, sysfs: Path, users: Collection[str], on_adapters: Collection[Job], now: float
) -> PodLogs:
    """`users` are those of the last call, since a pod can let go of its adapter for a while."""
    pods = list(filter(None, map(names.POD_FOLDER.fullmatch, list_names(directory))))
    running = _running_pods(f"{sysfs}/fs/cgroup") if pods else None
    named = {(job.namespace, job.pod) for job in on_adapters}
    kept: set[str] = set()
    ended: dict[str, float] = {}
    for pod in pods:
        folder = os.path.join(directory, pod[0])
        is_running = running is None or pod["uid"] in running
        is_named = not named.isdisjoint([(pod["namespace"], pod["pod"]), ("", pod["uid"])])
        if is_named or pod[0] in users:
            kept.add(pod[0])
        else:
            ended |= dict(_ended_logs(folder, is_running, now - LAST_MINUTES_SECONDS))
    globs = [f"{glob.escape(os.path.join(directory, pod))}/*/*.log" for pod in sorted(kept)]
    resolved = {os.path.realpath(path): changed for path, changed in ended.items()}
    return PodLogs(frozenset(kept), resolved, [*globs, *map(glob.escape, sorted(ended))])


def _ended_logs(pod: str, is_running: bool, since: float) -> Iterator[tuple[str, float]]:
    """Each start of a container has a log, named after its number."""
    for container in list_names(pod):
        logs = filter(None, map(_is_log, list_names(f"{pod}/{container}")))
        numbers = sorted(int(log[1]) for log in logs)
        for number in numbers[:-1] if is_running else numbers:
            with suppress(OSError):
                path = f"{pod}/{container}/{number}.log"
                if (changed := os.stat(path).st_mtime) > since:
                    yield path, changed


def _running_pods(root: str) -> set[str] | None:
    """The UIDs of the pods that have a cgroup with processes. None if the kubelet's is not seen."""
    parents = root, f"{root}/kubelet.slice", f"{root}/memory"
    folders = [f"{own}/{name}" for own in parents for name in list_names(own) if "kubepods" in name]
    if not folders:
        return None
    running = set()
    while folders:
        folder = folders.pop()
        for name in list_names(folder):
            if "pod" in name and (uid := names.of_cgroup(f"/{name}").pod_uid):
                if "populated 0" not in (read_text(f"{folder}/{name}/cgroup.events") or ""):
                    running.add(uid)
            elif "burstable" in name or "besteffort" in name:
                folders.append(f"{folder}/{name}")
    return running
