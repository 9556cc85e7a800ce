"""Decides which evidence belongs to the failure that is being judged, and to its attempt."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.postmortem.evidence import BACKGROUND, HARDWARE, HOST_FAULTS, Evidence, Kind
from mlx_exporter.postmortem.names import HostNames, job_of

# A "sign" is a line with a time that shows that the job failed. A cause comes at most this long
# before the first sign, or before the start of the wait that a watchdog's timeout reports.
_LEAD_SECONDS = 900
# A cause can be logged this long after the first sign, since clocks differ and drivers poll.
_SKEW_SECONDS = 120
# Less is allowed if the first sign is the program's own exception, which hardware rarely causes.
_SKEW_AFTER_EXCEPTION = 30
# Signs further apart than this belong to different failures.
_APART_SECONDS = 3600
_BOOT_SECONDS = 180
# Every boot logs these events, so they are no evidence unless they have a time.
_ALSO_LOGGED_AT_BOOT = ("cable_unplugged", "link_down")
# Undated lines of these kinds belong to the failure above them in the log. Others belong to the
# failure below them.
_LATE_KINDS = ("exit", "node_failure", "out_of_memory", "peer_left")
_YEAR = 365 * 86_400
_LEAST_TASKS = 3
LONG_BEFORE = "from long before the failure"

# The last ranks of one attempt still print these after the first ranks of the next have started.
_SHUTDOWN_KINDS = ("exit", "abort", "peer_left", "flush")


@dataclass
class Case:
    """One failure of one job."""

    # Earliest first.
    evidence: list[Evidence]
    # The job's hosts, as far as its logs name them.
    members: set[str]
    # Hosts' faults that do not belong to this failure, each with the reason.
    set_aside: list[tuple[Evidence, str]] = field(default_factory=list)
    # Events from system logs that cannot be placed, because they or the failure have no time.
    undated: list[Evidence] = field(default_factory=list)
    # Faults from any time or attempt whose host is certain. Earliest first.
    recorded_faults: list[Evidence] = field(default_factory=list)
    earlier_failures: int = 0
    # The jobs that the logs are from. If there is more than one, there is no verdict.
    jobs: Sequence[str] = ()

    def of(self, *kinds: Kind) -> list[Evidence]:
        return [item for item in self.evidence if item.kind in kinds]

    def faults_of(self, host: str) -> list[Evidence]:
        """Every fault that the host has on record, whether or not it belongs to this failure."""
        return [e for e in (*self.recorded_faults, *self.of(*HOST_FAULTS)) if e.host == host]

    @property
    def has_failed(self) -> bool:
        return any(item.is_failure for item in self.evidence)

    @property
    def silent_task(self) -> int | None:
        """The one task whose end srun does not report, as when its node has died."""
        ended = {task for item in self.evidence for task in item.tasks}
        if len(ended) < _LEAST_TASKS or max(ended) != len(ended):
            return None
        return min(set(range(len(ended))) - ended)


def case_of(evidence: Sequence[Evidence], names: HostNames, *, is_bounded: bool) -> Case:
    """The job's last failure. `is_bounded` says that the user has limited `evidence` by time."""
    evidence = sorted(_in_one_year(_without_boot_messages(evidence)), key=lambda e: e.order)
    members = {e.host for e in evidence if e.host and not e.is_system} - names.shared_names
    members |= {e.peer for e in evidence if e.peer and not e.is_system}
    failures = _failures(evidence)
    case = Case([], members, earlier_failures=max(len(failures) - 1, 0))
    case.jobs = _jobs(evidence, failures)
    members |= {
        e.host
        for e in evidence
        if e.kind == "node_failure" and e.host and str(e.number) in case.jobs
    }
    has_job = not all(e.is_system for e in evidence)
    restarts = _restarts(evidence)
    ends = [e for e in evidence if e.kind == "cancelled" and not e.is_system]
    signs = failures[-1] if failures else [e for e in ends if e.time][-1:]
    start, end = _window(signs, evidence)
    for item in evidence:
        why = None
        is_late = case.earlier_failures and item.kind in _LATE_KINDS
        if item.kind in ("identity", "network", "no_rdma") and not case.earlier_failures:
            pass
        elif item.is_failure and not failures:
            pass  # The job may have hung from then until it was cancelled.
        elif (item.earliest if is_late else item.latest) < start:
            why = LONG_BEFORE
        elif item.is_system:
            # Slurm takes minutes to declare a node failed, and a node takes minutes to boot.
            grace = _LEAD_SECONDS if item.kind in ("node_failure", "boot") else 0
            if item.earliest > end + grace:
                why = "from after the failure"
            elif item.time and item.latest < restarts.get(item.host, -math.inf):
                why = "from before its host was last started"
            elif has_job and not _is_of_the_job(item, members, names):
                why = "on hosts that are not known to be the job's"
            elif not (item.time and (signs or is_bounded)):
                case.undated += [item] if item.code not in _ALSO_LOGGED_AT_BOOT else []
                continue
        if not why:
            case.evidence.append(item)
        elif item.is_host_fault:
            case.set_aside.append((item, why))
    case.evidence = _without_effects_of_cancellation(case.evidence, ends)
    return case


def recorded_faults(evidence: Iterable[Evidence], names: HostNames) -> list[Evidence]:
    """The hosts' faults at any time, except for what ports log at every boot.

    A line that gives only a rank is left out, because the rank may have run on another host then.
    """
    placed = (e for e in evidence if e.is_system or e.host)
    joined = [names.joined(e) for e in placed if e.is_host_fault or e.kind == "boot"]
    faults = (e for e in _without_boot_messages(joined) if e.is_host_fault)
    return sorted(faults, key=lambda e: e.order)


def _window(signs: Sequence[Evidence], evidence: Sequence[Evidence]) -> tuple[float, float]:
    """Between these times an event may be the cause of the failure that `signs` date."""
    if not signs:
        return -math.inf, math.inf
    first = min(sign.latest for sign in signs)
    own = [e for e in evidence if e.is_failure and first <= e.latest < math.inf]
    began = min(map(_began, [*signs, *own]))
    is_exception = bool(own) and own[0].kind == "exception"
    return began - _LEAD_SECONDS, first + (_SKEW_AFTER_EXCEPTION if is_exception else _SKEW_SECONDS)


def _is_of_the_job(item: Evidence, members: set[str], names: HostNames) -> bool:
    """A whole cluster's log has other jobs' hosts too, so only those that the job names count.

    A host with a log file of its own counts as well, since someone fetched that for this job,
    unless the job's output lists all its hosts.
    """
    if item.host is None or item.host in members:
        return True
    return names.has_own_file(item) and not names.is_complete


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
        if not (item.is_system and item.kind == "port_down" and is_of_a_boot(item))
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

    return [replace(e, earliest=moved(e.earliest), latest=moved(e.latest)) for e in evidence]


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


def _jobs(evidence: Sequence[Evidence], failures: list[list[Evidence]]) -> list[str]:
    files = {e.file for e in evidence if not e.is_system}
    cancelled = {e.number for e in evidence if e.kind == "cancelled" and not e.is_system}
    numbers = sorted(filter(None, {*map(job_of, files), *cancelled}))
    if len(numbers) > 1:
        return [str(number) for number in numbers]
    by_failure = [{sign.file for sign in failure} for failure in failures]
    if not numbers and len(by_failure) > 1 and not set.intersection(*by_failure):
        return [min(own) for own in by_failure]
    return [str(number) for number in numbers]


def _without_effects_of_cancellation(
    evidence: list[Evidence], ends: list[Evidence]
) -> list[Evidence]:
    """Drop the errors after Slurm's cancellation: killing ranks makes their peers fail."""
    kept = set(evidence)
    if not (end := next((end for end in ends if end in kept), None)):
        return evidence

    def follows(item: Evidence) -> bool:
        if item.kind in (*HARDWARE, *BACKGROUND, "out_of_memory", "warning"):
            return False
        is_of_a_later_step = end.latest + _LEAD_SECONDS < item.latest < math.inf
        # srun can report the signal before Slurm logs the cancellation that sent it.
        is_signalled = item.kind == "exit" and item.code == "Terminated"
        return is_signalled or (item.is_after(end) and not is_of_a_later_step)

    return [item for item in evidence if not follows(item)]


@dataclass
class _JobAttempt:
    first_line: int = 0
    previous_end: float = -math.inf
    has_failed: bool = False


class OtherAttempts(NamedTuple):
    """The evidence from every attempt except the last one that failed."""

    earlier_failures: int
    evidence: set[Evidence]


def other_attempts(evidence: Sequence[Evidence]) -> OtherAttempts:
    """A restarted job appends to the same log, and its ranks may move to other hosts.

    The evidence from each log must be in the order of its lines.
    """
    spans: dict[str, tuple[int, float]] = {}
    ended, failures = -math.inf, 0
    for file, attempts in _attempts(evidence).items():
        if len(attempts) > 1:
            last = max((n for n, attempt in enumerate(attempts) if attempt.has_failed), default=0)
            stop = attempts[last + 1].first_line if attempts[last + 1 :] else math.inf
            spans[file] = attempts[last].first_line, stop
            ended = max(ended, attempts[last].previous_end)
            # Every host's torchrun logs the same restart, so count only the attempts that failed.
            failures = max(failures, sum(attempt.has_failed for attempt in attempts[:last]))

    def is_of_another(item: Evidence) -> bool:
        if item.file not in spans:
            return item.latest <= ended and item.kind not in BACKGROUND
        first, stop = spans[item.file]
        places_a_rank = item.kind == "identity" and item.rank is not None
        return item.line < first or (item.line >= stop and places_a_rank)

    return OtherAttempts(failures, set(filter(is_of_another, evidence)) if spans else set())


def _attempts(evidence: Sequence[Evidence]) -> dict[str, list[_JobAttempt]]:
    """An attempt begins at torchrun's restart line, or when NCCL starts after a cancellation."""
    by_file: defaultdict[str, list[_JobAttempt]] = defaultdict(lambda: [_JobAttempt()])
    ends: dict[str, Evidence] = {}
    for item in (e for e in evidence if not e.is_system):
        file, attempts = item.file, by_file[item.file]
        is_nccl_start = item.kind == "identity" and item.address
        if item.kind == "cancelled":
            ends[file] = item
        elif item.kind == "restart" or (is_nccl_start and file in ends):
            end = ends.pop(file, item)
            attempts.append(_JobAttempt(item.line, end.latest if end.time else -math.inf))
        elif item.is_failure and item.kind not in _SHUTDOWN_KINDS:
            attempts[-1].has_failed = True
    return by_file
