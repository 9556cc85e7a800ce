"""Decides which evidence belongs to the failure that is being judged."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.evidence import (
    BACKGROUND,
    HARDWARE,
    Evidence,
    JobRecord,
)
from mlx_exporter.postmortem.names import HostNames

# A "sign" is a line with a time that shows that the job failed. A cause comes at most this long
# before the first sign, or before the start of the wait that a watchdog's timeout reports.
_LEAD_SECONDS = 900
# A cause can be logged this long after the first sign, since clocks differ and drivers poll.
SKEW_SECONDS = 120
# Signs further apart than this belong to different failures.
_APART_SECONDS = 3600
_BOOT_SECONDS = 180
# Every boot logs these events, so they are no evidence unless they have a time.
_ALSO_LOGGED_AT_BOOT = ("cable_unplugged", "link_down")
# Undated lines of these kinds belong to the failure above them in the log. Others belong to the
# failure below them.
_LATE_KINDS = ("exit", "node_failure", "out_of_memory", "peer_left")
_YEAR = 365 * 86_400
LONG_BEFORE = "from long before the failure"
_LONGEST_HANG_SECONDS = 86_400
# A job logs these when it starts, however long before its failure.
_OF_THE_START = ("identity", "network", "no_rdma", "launcher", "slow", "path")
_OF_NCCL = ("", "nccl_info", "communicator")


def case_of(
    evidence: Sequence[Evidence],
    names: HostNames,
    jobs: Sequence[str],
    record: JobRecord | None,
    *,
    is_bounded: bool,
) -> Case:
    """The job's last failure. `is_bounded` says that the user has limited `evidence` by time."""
    devices: dict[tuple[str | None, str | None], str] = {
        (e.host, own): e.device
        for e in evidence
        if e.device
        for own in (e.pci_address, e.netdev)
        if own
    }
    evidence = sorted(_in_one_year(_without_boot_messages(evidence)), key=lambda e: e.order)
    own = [e for e in evidence if not e.is_system]
    failures = _failures(e for e in own if not e.is_of_record)
    jobs = jobs or _jobs_by_time(failures)
    members = {e.host for e in own if e.host} - names.shared_names
    members |= {e.peer for e in own if e.peer} | set(
        map(names.canonical, record.nodes if record else ())
    )
    members |= {
        e.host for e in evidence if e.kind == "node_failure" and e.host and str(e.number) in jobs
    }
    is_slurms = any(e.is_slurms or e.tasks or "slurm-" in e.file.rpartition("/")[2] for e in own)
    case = Case(
        [],
        members,
        jobs,
        earlier_failures=max(len(failures) - 1, 0),
        has_job=bool(own),
        has_record=bool(record),
        is_bounded=is_bounded,
        launchers={e.code for e in own if e.kind == "launcher"}
        | ({"slurm"} if is_slurms else set()),
        has_nccl=any(
            e.kind in ("network", "timeout") or (e.kind == "identity" and e.code in _OF_NCCL)
            for e in own
        ),
        has_nccl_info=any(
            e.kind == "network" or e.code in ("nccl_info", "communicator") for e in own
        ),
        has_labels=any(e.task is not None for e in own),
        addresses=names.addresses,
        nodes_of_pods=set(names.nodes_of_pods.values()),
        hosts_read=names.hosts_with_kernel_logs
        | {
            e.host
            for e in evidence
            if e.is_system
            and e.host
            and e.kind != "node_failure"
            and not e.is_of_exporter
            and e.kind != "silent"
        },
        devices=devices,
    )
    ends = [e for e in own if e.kind == "cancelled"]
    window = _window(failures, own, record)
    restarts = _restarts(evidence)
    for item in evidence:
        if why := _why_not(item, case, window, restarts, names):
            case.set_aside += [(item, why)] if item.is_host_fault else []
        elif not item.is_system or (item.time and (window or is_bounded)):
            case.evidence.append(item)
        elif item.code not in _ALSO_LOGGED_AT_BOOT:
            case.undated[item] = None
    case.evidence = _without_effects_of_cancellation(case.evidence, ends)
    return case


class _Window(NamedTuple):
    """Between these times an event may be the cause of the failure."""

    start: float
    end: float
    # Whether the job's own errors date it, and not only its end.
    is_of_errors: bool


def _why_not(
    item: Evidence,
    case: Case,
    window: _Window | None,
    restarts: Mapping[str | None, float],
    names: HostNames,
) -> str | None:
    """Why the line does not belong to this failure."""
    start, end, is_of_errors = window or (-math.inf, math.inf, False)
    if item.kind in _OF_THE_START and not case.earlier_failures:
        return None
    if item.is_failure and not is_of_errors:
        return None  # The job may have hung from then until it was cancelled.
    is_late = case.earlier_failures and item.kind in _LATE_KINDS
    if (item.earliest if is_late else item.latest) < start:
        return LONG_BEFORE
    if not item.is_system:
        return None
    # Slurm takes minutes to declare a node failed, and a node takes minutes to boot.
    if item.earliest > end + (_LEAD_SECONDS if item.kind in ("node_failure", "boot") else 0):
        return "from after the failure"
    if item.time and item.latest < restarts.get(item.host, -math.inf):
        return "from before its host was last started"
    if case.has_job and not _is_of_the_job(item, case, names):
        return "on hosts that are not known to be the job's"
    return None


def recorded_faults(evidence: Iterable[Evidence], names: HostNames) -> list[Evidence]:
    """The hosts' faults at any time, except for what ports log at every boot.

    A line that gives only a rank is left out, because the rank may have run on another host then.
    """
    placed = (e for e in evidence if e.is_system or e.host)
    joined = [names.joined(e) for e in placed if e.is_host_fault or e.kind == "boot"]
    faults = (e for e in _without_boot_messages(joined) if e.is_host_fault)
    return sorted(faults, key=lambda e: e.order)


def _window(
    failures: list[list[Evidence]], own: Sequence[Evidence], record: JobRecord | None
) -> _Window | None:
    """None if nothing dates the failure or the job's end."""
    started = (record and record.start) or -math.inf
    if failures:
        first = min(sign.latest for sign in failures[-1])
        signs = (e for e in own if e.is_failure and first <= e.latest < math.inf)
        began = min(map(_began, [*failures[-1], *signs]))
        start = max(began - _LEAD_SECONDS, started if started <= first else -math.inf)
        return _Window(start, first + SKEW_SECONDS, is_of_errors=True)
    ends = [
        e for e in own if e.time and (e.kind == "cancelled" or (e.is_of_record and e.is_failure))
    ]
    if not ends:
        return None
    # A job can hang without a word until Slurm ends it.
    end = ends[-1].latest
    return _Window(
        max(end - _LONGEST_HANG_SECONDS, started), end + SKEW_SECONDS, is_of_errors=False
    )


def _is_of_the_job(item: Evidence, case: Case, names: HostNames) -> bool:
    """A whole cluster's log has other jobs' hosts too, so only those that the job names count.

    A host with a log file of its own counts as well, since someone fetched that for this job,
    unless the job's output or Slurm lists all its hosts.
    """
    if item.host is None or item.host in case.members:
        return True
    return names.has_own_file(item) and not (names.is_complete or case.has_record)


def _restarts(evidence: Sequence[Evidence]) -> dict[str | None, float]:
    """When each host last booted and then went on to run the job. `evidence` is in order."""
    ran = {e.host: e.latest for e in evidence if e.host and e.time and not e.is_system}
    return {
        e.host: e.latest
        for e in evidence
        if e.kind == "boot" and e.code == "kernel" and e.latest < ran.get(e.host or "", -math.inf)
    }


def _without_boot_messages(evidence: Sequence[Evidence]) -> list[Evidence]:
    boots: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for boot in sorted((e for e in evidence if e.kind == "boot" and e.time), key=lambda e: e.order):
        boots[boot.file, boot.host].append(boot.latest)

    def is_of_a_boot(item: Evidence) -> bool:
        times = boots.get((item.file, item.host), [])
        before = bisect_right(times, item.latest)
        return before > 0 and item.latest - times[before - 1] < _BOOT_SECONDS

    return [
        item
        for item in evidence
        if not (
            item.is_system and item.kind == "port_down" and not item.is_used and is_of_a_boot(item)
        )
    ]


def _in_one_year(evidence: list[Evidence]) -> list[Evidence]:
    """Move each time to the year that puts it nearest to the job's last line.

    PyTorch and syslog print no year. It is guessed from the file's date, which copying changes.
    """
    last = max((e.latest for e in evidence if e.time and not e.is_system), default=None)
    if last is None or len({e.time.year for e in evidence if e.time}) < 2:
        return evidence

    def moved(seconds: float) -> float:
        if math.isinf(seconds) or not (years := round((last - seconds) / _YEAR)):
            return seconds
        return seconds + years * _YEAR

    return [
        e
        if e.is_of_exporter or e.is_of_record
        else replace(e, earliest=moved(e.earliest), latest=moved(e.latest))
        for e in evidence
    ]


def _began(sign: Evidence) -> float:
    return sign.latest - sign.waited


def _failures(evidence: Iterable[Evidence]) -> list[list[Evidence]]:
    """The dated signs of each failure. A job that is restarted can write several to one log."""
    signs = sorted((e for e in evidence if e.is_failure and e.time), key=_began)
    failures = [signs[:1]] if signs else []
    for last, sign in pairwise(signs):
        if _began(sign) - last.latest > _APART_SECONDS:
            failures.append([])
        failures[-1].append(sign)
    return failures


def _jobs_by_time(failures: list[list[Evidence]]) -> list[str]:
    """Failures that have no file in common are of different jobs, which go by a file's name."""
    by_failure = [{sign.file for sign in failure} for failure in failures]
    is_several = len(by_failure) > 1 and not set.intersection(*by_failure)
    return [min(own) for own in by_failure] if is_several else []


def _without_effects_of_cancellation(
    evidence: list[Evidence], ends: list[Evidence]
) -> list[Evidence]:
    """Drop the errors after Slurm's cancellation: killing ranks makes their peers fail."""
    kept = set(evidence)
    if not (end := next((end for end in ends if end in kept), None)):
        return evidence

    # srun can report the signal before Slurm logs the cancellation that sent it.
    signalled = next((e for e in evidence if e.kind == "exit" and e.code == "Terminated"), None)

    def follows(item: Evidence) -> bool:
        if item.kind in (*HARDWARE, *BACKGROUND, "out_of_memory", "warning"):
            return False
        is_of_a_later_step = end.latest + _LEAD_SECONDS < item.latest < math.inf
        is_signalled = signalled and (item == signalled or item.is_after(signalled))
        is_after = (
            is_signalled
            or item.is_after(end)
            or (item.kind == "exit" and item.code == "Terminated")
        )
        return is_after and not is_of_a_later_step and item.kind != "cancelled"

    return [item for item in evidence if not follows(item)]
