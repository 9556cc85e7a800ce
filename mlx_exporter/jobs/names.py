"""Finds the job in the path of a cgroup or a log. Only names that match narrow patterns pass."""

import re
from typing import NamedTuple

from mlx_exporter.jobs.usage import Job, Manager

SLUID = r"s[0-9A-HJKMNP-TV-Z]{13}"
_END = r"(?=/|$)"
_PBS_ID = r"\d{1,12}(?:\[\d{1,9}\])?\.[\w.-]{1,100}"
# A static pod has a hash in place of a UID.
_UID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32}"
_NAMESPACE, _POD = r"(?P<namespace>[a-z0-9-]{1,63})", r"(?P<pod>[a-z0-9.-]{1,253})"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII | re.MULTILINE)


# No pattern is anchored at the root, because a reader in its own cgroup namespace sees paths that
# begin with `/../..`.
_CGROUPS: dict[Manager, re.Pattern[str]] = {
    "slurm": _pattern(
        r"(?:/slurm[^/\n]*/uid_\d+|slurmstepd\.scope)/"
        rf"(?:job_(\d{{1,10}})|({SLUID})){_END}"
    ),
    # Under cgroup v2 the folder is `jobs`, and a number takes the place of the server's name. That
    # number is no part of the job's id.
    "pbs": _pattern(
        r"\.service/job(?:id|s)/"
        rf"(?:(\d{{1,12}}(?:\[\d{{1,9}}\])?)(?:\.\d{{1,9}})?|({_PBS_ID})){_END}"
    ),
    "lsf": _pattern(r"/lsf/[^/\n]+/job\.(\d{1,12}(?:\[\d{1,9}\])?)\."),
}
# A runtime that does not use systemd's driver, under a kubelet that does, takes the kubelet's
# `SLICE:RUNTIME:CONTAINER` as one folder's name.
_POD_CGROUP = _pattern(rf"[/-]pod({_UID})(?:\.slice(?::[^/\n]+)?)?{_END}")
# Below this cgroup, a user can create cgroups of any name, so that part of a path is ignored.
_DELEGATED = _pattern(r"/user@\d+\.service/.*")

POD_FOLDER = _pattern(rf"{_NAMESPACE}_{_POD}_(?P<uid>{_UID})")
_LOGS: tuple[tuple[Manager, re.Pattern[str]], ...] = (
    ("kubernetes", _pattern(rf"/{POD_FOLDER.pattern}/[^/]+/[^/]+\Z")),
    ("kubernetes", _pattern(rf"/{_POD}_{_NAMESPACE}_[a-z0-9-]{{1,63}}-[0-9a-f]{{64}}\.log\Z")),
    ("slurm", _pattern(r"/slurm-(?P<hpc_job>\d{1,10}(?:_\d{1,10})?)\.(?:out|err|log)\Z")),
    ("pbs", _pattern(rf"/(?P<hpc_job>{_PBS_ID})\.(?:OU|ER)\Z")),
)


class Cgroup(NamedTuple):
    # From Slurm 26.05 on its `hpc_job` can be a SLUID, from which no job id can be worked out.
    batch_job: Job | None
    pod_uid: str | None


def of_cgroup(text: str) -> Cgroup:
    """Parse /proc/PID/cgroup, which with cgroup v1 has a line for each controller."""
    text = _DELEGATED.sub("", text)
    matches = ((manager, pattern.search(text)) for manager, pattern in _CGROUPS.items())
    jobs = (Job(manager, match[match.lastindex or 1]) for manager, match in matches if match)
    pod = _POD_CGROUP.search(text)
    return Cgroup(next(jobs, None), pod[1].replace("_", "-") if pod else None)


def of_log(path: str) -> Job | None:
    for manager, pattern in _LOGS:
        if match := pattern.search(path):
            return Job(manager, **{k: v for k, v in match.groupdict().items() if k != "uid"})
    return None
