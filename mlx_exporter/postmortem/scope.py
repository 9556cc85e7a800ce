"""Decides which sightings belong to the failure that is being judged."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from mlx_exporter.postmortem.file_names import job_of
from mlx_exporter.postmortem.names import Names
from mlx_exporter.postmortem.sighting import BACKGROUND, HARDWARE, Kind, Sighting

# A cause precedes the first sign of it by no more than this, plus any wait that the sign states.
_LEAD_SECONDS = 900
_SKEW_SECONDS = 120
# The kernel can be late in logging a fault, but not one that shows as the program's own exception.
_SKEW_AFTER_EXCEPTION = 30
# Signs further apart than this belong to different failures.
_APART_SECONDS = 3600
_BOOT_SECONDS = 180
# With no time to go by, these cannot be told from what every boot prints.
_AS_AT_BOOT = ("cable_unplugged", "link_down")
# Printed after the dated lines of their failure, where other lines come before them.
_LATE_KINDS = ("exit", "node_failure", "out_of_memory", "peer_left")
_YEAR = 365 * 86_400
_LEAST_TASKS = 3
LONG_BEFORE = "from long before the failure"


@dataclass
class Case:
    """One failure of one job."""

    # Earliest first.
    sightings: list[Sighting]
    # The job's hosts, as far as its logs name them.
    members: set[str]
    # Hardware events that were no evidence, each with the reason.
    set_aside: list[tuple[Sighting, str]] = field(default_factory=list)
    # The system's events that have no time, or no failure with a time to be compared with.
    undated: list[Sighting] = field(default_factory=list)
    earlier_failures: int = 0
    # More than one means that nothing can be judged.
    jobs: Sequence[str] = ()

    def of(self, *kinds: Kind) -> list[Sighting]:
        return [sighting for sighting in self.sightings if sighting.kind in kinds]

    @property
    def has_failed(self) -> bool:
        return any(sighting.is_failure for sighting in self.sightings)

    @property
    def silent_task(self) -> int | None:
        """The one task whose end srun does not report, as when its node has died."""
        ended = {task for sighting in self.sightings for task in sighting.tasks}
        if len(ended) < _LEAST_TASKS or max(ended) != len(ended):
            return None
        return min(set(range(len(ended))) - ended)


def case_of(sightings: Sequence[Sighting], names: Names, *, is_bounded: bool) -> Case:
    """`is_bounded`: the user has chosen the time, and the sightings are of that time."""
    sightings = sorted(_in_one_year(_without_boot_messages(sightings)), key=lambda s: s.order)
    members = {s.host for s in sightings if s.host and not s.is_system} - names.doubtful
    members |= {s.peer for s in sightings if s.peer and not s.is_system}
    failures = _failures(sightings)
    case = Case([], members, earlier_failures=max(len(failures) - 1, 0))
    case.jobs = _jobs(sightings, failures)
    members |= {
        s.host
        for s in sightings
        if s.kind == "node_failure" and s.host and str(s.number) in case.jobs
    }
    has_job = not all(s.is_system for s in sightings)
    restarts = _restarts(sightings)
    ends = [s for s in sightings if s.kind == "cancelled" and not s.is_system]
    signs = failures[-1] if failures else [s for s in ends if s.time][-1:]
    start, end = _window(signs, sightings)
    for sighting in sightings:
        why = None
        is_late = case.earlier_failures and sighting.kind in _LATE_KINDS
        if sighting.kind in ("identity", "network", "no_rdma") and not case.earlier_failures:
            pass
        elif sighting.is_failure and not failures:
            pass  # The job may have hung from then until it was cancelled.
        elif (sighting.earliest if is_late else sighting.latest) < start:
            why = LONG_BEFORE
        elif sighting.is_system:
            # Slurm takes minutes to give a node up, and the node to come back.
            grace = _LEAD_SECONDS if sighting.kind in ("node_failure", "boot") else 0
            if sighting.earliest > end + grace:
                why = "from after the failure"
            elif sighting.time and sighting.latest < restarts.get(sighting.host, -math.inf):
                why = "from before its host was last started"
            elif has_job and not _is_of_the_job(sighting, members, names):
                why = "on hosts that are not known to be the job's"
            elif not (sighting.time and (signs or is_bounded)):
                case.undated += [sighting] if sighting.code not in _AS_AT_BOOT else []
                continue
        if not why:
            case.sightings.append(sighting)
        elif sighting.kind in HARDWARE:
            case.set_aside.append((sighting, why))
    case.sightings = _without_aftermath(case.sightings, ends)
    return case


def _window(signs: Sequence[Sighting], sightings: Sequence[Sighting]) -> tuple[float, float]:
    """Between these times an event may be the cause of the failure that `signs` date."""
    if not signs:
        return -math.inf, math.inf
    first = min(sign.latest for sign in signs)
    own = [s for s in sightings if s.is_failure and first <= s.latest < math.inf]
    began = min(map(_began, [*signs, *own]))
    is_own_doing = bool(own) and own[0].kind == "exception"
    return began - _LEAD_SECONDS, first + (_SKEW_AFTER_EXCEPTION if is_own_doing else _SKEW_SECONDS)


def _is_of_the_job(sighting: Sighting, members: set[str], names: Names) -> bool:
    """Whoever fetched a log of this one host thought so. A cluster's log has other jobs' hosts."""
    if sighting.host is None or sighting.host in members:
        return True
    return names.has_own_file(sighting) and not names.is_complete


def _restarts(sightings: Sequence[Sighting]) -> dict[str | None, float]:
    """When each host last booted and then went on to run the job. `sightings` are in order."""
    ran = {s.host: s.latest for s in sightings if s.host and s.time and not s.is_system}
    return {
        s.host: s.latest
        for s in sightings
        if s.kind == "boot" and s.code == "kernel" and s.latest < ran.get(s.host or "", -math.inf)
    }


def _without_boot_messages(sightings: Sequence[Sighting]) -> list[Sighting]:
    boots: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for boot in sorted(
        (s for s in sightings if s.kind == "boot" and s.time), key=lambda s: s.order
    ):
        boots[boot.file, boot.host].append(boot.latest)

    def is_of_a_boot(sighting: Sighting) -> bool:
        times = boots.get((sighting.file, sighting.host), [])
        before = bisect_right(times, sighting.latest)
        return before > 0 and sighting.latest - times[before - 1] < _BOOT_SECONDS

    return [
        sighting
        for sighting in sightings
        if not (sighting.is_system and sighting.kind == "port_down" and is_of_a_boot(sighting))
    ]


def _in_one_year(sightings: list[Sighting]) -> list[Sighting]:
    """PyTorch and syslog print no year, and that of a copied file can be another."""
    last = max((s.latest for s in sightings if s.time and not s.is_system), default=None)
    if last is None or len({s.time.year for s in sightings if s.time}) < 2:
        return sightings

    def moved(seconds: float) -> float:
        if math.isinf(seconds) or not (years := round((last - seconds) / _YEAR)):
            return seconds
        return seconds + years * _YEAR

    return [replace(s, earliest=moved(s.earliest), latest=moved(s.latest)) for s in sightings]


def _began(sign: Sighting) -> float:
    return sign.latest - sign.waited


def _failures(sightings: Iterable[Sighting]) -> list[list[Sighting]]:
    """The dated signs of each failure. A job that is restarted can write several to one log."""
    signs = sorted((s for s in sightings if s.is_failure and s.time), key=_began)
    failures = [signs[:1]] if signs else []
    for last, sign in pairwise(signs):
        if _began(sign) - last.latest > _APART_SECONDS:
            failures.append([])
        failures[-1].append(sign)
    return failures


def _jobs(sightings: Sequence[Sighting], failures: list[list[Sighting]]) -> list[str]:
    files = {s.file for s in sightings if not s.is_system}
    cancelled = {s.number for s in sightings if s.kind == "cancelled" and not s.is_system}
    numbers = sorted(filter(None, {*map(job_of, files), *cancelled}))
    if len(numbers) > 1:
        return [str(number) for number in numbers]
    by_failure = [{sign.file for sign in failure} for failure in failures]
    if not numbers and len(by_failure) > 1 and not set.intersection(*by_failure):
        return [min(own) for own in by_failure]
    return [str(number) for number in numbers]


def _without_aftermath(sightings: list[Sighting], ends: list[Sighting]) -> list[Sighting]:
    """Ranks that are being killed make their peers fail in every way."""
    kept = set(sightings)
    if not (end := next((end for end in ends if end in kept), None)):
        return sightings

    def follows(sighting: Sighting) -> bool:
        if sighting.kind in (*HARDWARE, *BACKGROUND, "out_of_memory"):
            return False
        is_of_a_later_step = end.latest + _LEAD_SECONDS < sighting.latest < math.inf
        # srun can tell of the signal before Slurm says why it was sent.
        is_signalled = sighting.kind == "exit" and sighting.code == "Terminated"
        return is_signalled or (sighting.is_after(end) and not is_of_a_later_step)

    return [sighting for sighting in sightings if not follows(sighting)]
