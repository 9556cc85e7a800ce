"""Tells one run of one job from the others whose logs lie beside it, or in the same file."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlx_exporter.postmortem.evidence import BACKGROUND, Evidence, JobRecord
from mlx_exporter.postmortem.file_names import known_host

_SLURMS_NAME = re.compile(r"slurm-(\d{1,9}(?:_\d{1,9})?)\.(?:out|err|log)\b")
# As `%x-%j.out` and `%x.o%j` give it.
_ID_IN_NAME = re.compile(r"(?:^|[-_.]|\.[oe])(\d{1,9})(_\d{1,9})?(?![a-z0-9])", re.ASCII)
_OF_A_PROCESS = re.compile(r"(?:rank|worker|node|task|host|gpu|proc|pid)s?[-_.]?\d")
_STREAM = re.compile(r"[._-]?(?:std)?(out|err)\b(?:\.\w{2,3})*$|\.[oe](?=\d)")
# A number with fewer digits can be a job's only in the name of a file with several hosts' lines.
_LEAST_DIGITS = 3
# The last ranks of one attempt still print these after the first ranks of the next have started.
_SHUTDOWN_KINDS = ("exit", "abort", "peer_left", "flush")
_SHUTDOWN_SECONDS = 120
_CATCHABLE = ("exception", "out_of_memory")
_SURVIVABLE = (*_SHUTDOWN_KINDS, *_CATCHABLE, "cancelled")
_WELL = ("finished", "running")
# A job that goes on logging for this long after an error, and ends well, has survived it.
_CARRIES_ON_SECONDS = 300

_ByFile = Mapping[str, Sequence[Evidence]]


def _by_file(evidence: Iterable[Evidence]) -> dict[str, list[Evidence]]:
    """Of the job's own output, in the order of its lines."""
    files = defaultdict(list)
    for item in evidence:
        if not item.is_system:
            files[item.file].append(item)
    return files


def _has_several_hosts(items: Iterable[Evidence]) -> bool:
    return len({item.host for item in items} - {None}) > 1


class Jobs(NamedTuple):
    # The ids of the job to judge. If several jobs failed, all of theirs, and there is no verdict.
    failed: list[str]
    others: list[str]
    files_of_others: set[str]


def jobs_in(evidence: Sequence[Evidence], record: JobRecord | None) -> Jobs:
    """Judges the job that Slurm was asked about, or the one that failed, or the last."""
    files = _by_file(evidence)
    ids = _ids_of_files(files)
    every = {number for own in ids.values() for number in own}
    if record:
        chosen = every & set(record.ids)
        # A name with some other number, such as a date, is no sign of another job.
        others = {f for f, own in ids.items() if chosen and not own & chosen}
        return Jobs([record.ids[0]], sorted({n for f in others for n in ids[f]}), others)
    failed = {n for f, own in ids.items() if any(e.is_failure for e in files[f]) for n in own}
    if not failed and len(every) > 1 and any(e.is_failure for own in files.values() for e in own):
        return Jobs([], sorted(every), set(ids))  # The failure is in a file with no id.
    chosen = failed or set(sorted(every, key=lambda number: (len(number), number))[-1:])
    return Jobs(
        sorted(chosen), sorted(every - chosen), {f for f, own in ids.items() if not own & chosen}
    )


def _ids_of_files(files: _ByFile) -> dict[str, set[str]]:
    """Of those that have any: from the file's name, or else from Slurm's messages in it."""
    hosts = {item.host.lower() for own in files.values() for item in own if item.host}
    named = {file: _id_in_name(file, own, hosts) for file, own in files.items()}
    is_of_whole_jobs = any(
        number and (_SLURMS_NAME.search(file) or _has_several_hosts(files[file]))
        for file, number in named.items()
    )
    if len(set(named.values()) - {None}) < 2 or not is_of_whole_jobs:
        named = {file: number for file, number in named.items() if _SLURMS_NAME.search(file)}
    ids = {}
    for file, own in files.items():
        logged = {str(e.number) for e in own if e.kind == "cancelled" and e.number}
        if (number := named.get(file)) and len(logged) < 2:
            ids[file] = {number}
        elif logged:
            ids[file] = logged
    return ids


def _id_in_name(file: str, items: Sequence[Evidence], hosts: set[str]) -> str | None:
    name = file.rpartition("/")[2].lower()
    if slurms := _SLURMS_NAME.match(name):
        return slurms[1]
    if not (numbers := _ID_IN_NAME.findall(name)):
        return None
    job, task = max(numbers, key=lambda pair: len(pair[0]))
    if _has_several_hosts(items):
        return str(job + task)
    is_of_one_process = _OF_A_PROCESS.search(name) or known_host(name, hosts)
    is_output = _STREAM.search(name) and len(job) >= _LEAST_DIGITS
    return job if is_output and not is_of_one_process else None


def survived(evidence: Sequence[Evidence]) -> set[Evidence]:
    """Errors that did not fail the job: a helper step's, and those after its work was done."""
    return {item for own in _by_file(evidence).values() for item in _survived_in(own)}


def _survived_in(items: Sequence[Evidence]) -> Iterable[Evidence]:
    """A script can print "Done" whatever happened, so that alone excuses no error before it."""
    if not any(item.kind in _WELL for item in items):
        return
    soft = [e for e in items if e.kind in _SURVIVABLE]
    starts = [e.line for e in items if e.code == "communicator"]
    ends = [e for e in items if e.kind == "finished" and e.code == "run"]
    last = max((e.latest for e in items if e.time), default=-math.inf)
    ends_well = [e.kind for e in items if e.kind in (*_WELL, *_SURVIVABLE)][-1] in _WELL
    for item in soft:
        before = next((end for end in reversed(ends) if end.line < item.line), None)
        is_teardown = (
            before
            and item.kind not in _CATCHABLE
            and not any(before.line < line < item.line for line in starts)
            and not item.earliest - before.latest > _CARRIES_ON_SECONDS
        )
        is_of_helper = (
            (ends and item.line < ends[-1].line)
            or (starts and item.line < starts[0] and item.kind == "exit")
            or (ends_well and last - item.latest >= _CARRIES_ON_SECONDS)
        )
        if is_teardown or (is_of_helper and item.kind not in ("cancelled", "flush")):
            yield item


@dataclass
class _Attempt:
    first_line: int = 0
    previous_end: float = -math.inf
    has_failed: bool = False


class OtherAttempts(NamedTuple):
    """The evidence from every attempt except the last one that failed."""

    earlier_failures: int
    has_later: bool
    evidence: set[Evidence]


def other_attempts(evidence: Sequence[Evidence]) -> OtherAttempts:
    """A restarted job appends to the same log, and its ranks may move to other hosts."""
    spans: dict[str, tuple[int, float]] = {}
    ended, failures = -math.inf, 0
    for file, own in _by_file(evidence).items():
        if len(attempts := _attempts(own)) > 1:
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

    has_later = any(stop < math.inf for _, stop in spans.values())
    others = set(filter(is_of_another, evidence)) if spans else set()
    return OtherAttempts(failures, has_later, others)


def _attempts(items: Sequence[Evidence]) -> list[_Attempt]:
    attempts, end = [_Attempt()], None
    for item in items:
        if item.kind == "cancelled":
            end = item
        elif item.kind == "restart" or (end and _is_of_next_attempt(item, end)):
            end = end or item
            attempts.append(_Attempt(item.line, end.latest if end.time else -math.inf))
            end = None
        if item.is_failure and item.kind not in _SHUTDOWN_KINDS:
            attempts[-1].has_failed = True
    return attempts


def _is_of_next_attempt(item: Evidence, end: Evidence) -> bool:
    """NCCL starts again, or after a requeue comes a line that the cancellation cannot explain."""
    if item.kind == "identity":
        return bool(item.address)
    is_later = item.kind == "gpu_fault" or item.earliest > end.latest + _SHUTDOWN_SECONDS
    return end.may_requeue and is_later


class Section(NamedTuple):
    """A part of a file, by how many cancellations and how many new starts precede it."""

    file: str
    cancellations: int
    restarts: int


class Sections:
    """Says whether a line that places a rank on a host can be of the same run as another line."""

    def __init__(self, evidence: Sequence[Evidence]) -> None:
        files = _by_file(evidence)
        self._ends = {
            file: [e.line for e in own if e.kind in ("cancelled", "restart")]
            for file, own in files.items()
        }
        self._restarts = {
            file: [e.line for e in own if e.kind == "restart" or e.may_requeue]
            for file, own in files.items()
        }
        self._ids = _ids_of_files(files)
        # As NCCL_DEBUG_FILE writes them, for lines in the job's other output.
        self._of_one_host = {
            file
            for file, own in files.items()
            if not _has_several_hosts(own) and not any(e.tasks for e in own)
        }
        streams = {file: match[1] for file in files if (match := _STREAM.search(file))}
        is_pair = Counter(streams.values()) == {"out": 1, "err": 1}
        self._pair = set(streams) if is_pair else set()

    def of(self, item: Evidence) -> Section:
        ends, restarts = self._ends.get(item.file, ()), self._restarts.get(item.file, ())
        return Section(item.file, bisect_left(ends, item.line), bisect_left(restarts, item.line))

    def can_place(self, source: Section, line: Section) -> bool:
        """srun reports a task's end after the cancellation, so a later source still counts."""
        if source.file == line.file:
            return source.restarts == line.restarts and source.cancellations >= line.cancellations
        files = source.file, line.file
        is_restarted = all(self._restarts.get(file) for file in files)
        return not (is_restarted and source.restarts != line.restarts) and (
            source.file in self._of_one_host
            or self._pair.issuperset(files)
            or _STREAM.sub("", source.file) == _STREAM.sub("", line.file)
            or bool(self._ids.get(source.file, set()) & self._ids.get(line.file, set()))
        )
