"""Limits on locked memory: those of the daemons that start jobs, and this process's own."""

import os
import re
import resource
from math import inf
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.sysfs import NO_PROCFS, is_live, list_numbers, read_text

# k3s and RKE2 run a containerd of their own, and Docker's containers are children of containerd.
_LAUNCHERS = ("slurmd", "containerd", "crio")
_KUBELETS = ("kubelet", "k3s-server", "k3s-agent")
_NAMES = (*_LAUNCHERS, *_KUBELETS, "dockerd")
_LIMIT = re.compile(r"^Max locked memory\s+(\d{1,20}|unlimited)\s+(\d{1,20}|unlimited)\s", re.M)
_REAL_UID = re.compile(r"^Uid:\s+(\d{1,10})", re.M)
_UNIT = re.compile(r":/system\.slice/(\w[\w.@-]{0,63})\.service$", re.M | re.ASCII)
_CAP_IPC_LOCK = 1 << 14
_HOSTS_USER_NAMESPACE = "user:[4026531837]"  # PROC_USER_INIT_INO


class Limit(NamedTuple):
    """In bytes, or infinite. The soft one applies, and a process may raise it to the hard one."""

    soft: float
    hard: float


class Launcher(NamedTuple):
    """A daemon whose jobs inherit its limit."""

    name: str
    pid: int
    unit: str
    limit: Limit | None


class Launchers(NamedTuple):
    found: tuple[Launcher, ...] = ()
    # Docker runs, and Kubernetes does not.
    is_docker_host: bool = False
    unknown_because: str = ""


def read_launchers(procfs: Path | None) -> Launchers:
    if not procfs:
        return Launchers(unknown_because=NO_PROCFS)
    pids = list_numbers(procfs)
    names = {
        pid: name
        for pid in pids
        if (name := read_text(f"{procfs}/{pid}/comm")) in _NAMES and _is_trusted(procfs, pid)
    }
    found = [_launcher(procfs, pid, name) for pid, name in names.items() if name in _LAUNCHERS]
    # Both hidepid and a PID namespace hide the kernel's threads.
    sees_all = read_text(procfs / "2/comm") == "kthreadd" if is_live(procfs) else bool(pids)
    if not (found or sees_all):
        because = "procfs does not show the host's processes, as with hidepid or without hostPID"
        return Launchers(unknown_because=because)
    running = set(names.values())
    return Launchers(tuple(found), "dockerd" in running and running.isdisjoint(_KUBELETS))


def _is_trusted(procfs: Path, pid: int) -> bool:
    """Any user can name a program slurmd, so only root's and the reader's own count."""
    if uid := _REAL_UID.search(read_text(f"{procfs}/{pid}/status") or ""):
        return int(uid[1]) in (0, os.getuid())
    return not is_live(procfs)


def _launcher(procfs: Path, pid: int, name: str) -> Launcher:
    unit = _UNIT.search(read_text(f"{procfs}/{pid}/cgroup") or "")
    line = _LIMIT.search(f"{read_text(f'{procfs}/{pid}/limits')}\n")
    limit = Limit(*(inf if v == "unlimited" else int(v) for v in line.groups())) if line else None
    return Launcher(name, pid, unit[1] if unit else name, limit)


def own_limit() -> Limit:
    return Limit(*(inf if v < 0 else v for v in resource.getrlimit(resource.RLIMIT_MEMLOCK)))


def has_ipc_lock() -> bool:
    """Whether CAP_IPC_LOCK lifts this process's limit. In a user namespace it does not."""
    status = read_text("/proc/self/status") or ""
    if not int(status.partition("CapEff:")[2].partition("\n")[0] or "0", 16) & _CAP_IPC_LOCK:
        return False
    try:
        return os.readlink("/proc/self/ns/user") == _HOSTS_USER_NAMESPACE
    except FileNotFoundError:  # A kernel without user namespaces.
        return True


def in_words(limit: float) -> str:
    return f"{limit / 2**20:,.0f} MiB" if limit >= 2**20 else f"{limit / 2**10:,.0f} KiB"
