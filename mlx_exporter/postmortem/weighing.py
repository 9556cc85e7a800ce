"""Asks of each fault that a log reports whether it explains the failure.

Each question can leave a doubt, and the gravest doubt decides how far the fault is believed.
"""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.catalogue.blame import OUTAGE_HOSTS_BY_TIMEOUTS
from mlx_exporter.postmortem import advice
from mlx_exporter.postmortem.clocks import HOUR
from mlx_exporter.postmortem.evidence import HARDWARE, Evidence, Kind
from mlx_exporter.postmortem.inference import late_ranks
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import SKEW_SECONDS, Case
from mlx_exporter.postmortem.verdict import hosts_of, what, who
from mlx_exporter.runtime.hostlists import fold, is_name
from mlx_exporter.runtime.wording import span

# How long an adapter may retry a request. This is enough for `NCCL_IB_TIMEOUT=23`.
_RETRY_SECONDS = 300
# The last retry is sent at most this long before the error.
_LAST_RETRY_SECONDS = 60
# Lines this close together do not show which came first.
_AT_ONCE_SECONDS = 30
# Where the first error has no time of its own, it may be this much older than the next dated line.
_UNDATED_SECONDS = 900

OF_PROGRAM: tuple[Kind, ...] = (
    "out_of_memory",
    "exception",
    "bad_request",
    "local_failure",
    "refused",
)
_OF_HOSTS: tuple[Kind, ...] = (
    *HARDWARE,
    "gpu_peer_fault",
    "gid_change",
    "daemon_lost",
    "boot",
    "silent",
)
_REQUESTS: tuple[Kind, ...] = ("unreachable", "flush", "queue_error")
_CUDA_ERRORS: tuple[Kind, ...] = ("gpu_unclear", "gpu_peer_fault", "gpu_fault")


class Belief(IntEnum):
    RULED_OUT = 0
    # It is named as a rival.
    POSSIBLE = 1
    # Its host can be a suspect.
    LIKELY = 2
    # Its host can be drained.
    CERTAIN = 3


class Doubt(NamedTuple):
    belief: Belief
    # A clause that can follow "but" or "because".
    why: str = ""
    # What would settle it.
    steps: Sequence[str] = ()


class Candidate(NamedTuple):
    fault: Evidence
    doubt: Doubt
    # The job's own errors show it too. A kernel's line alone may have nothing to do with the job.
    is_confirmed: bool
    is_on_path: bool

    @property
    def rank(self) -> tuple[int, ...]:
        """A fault of the hardware can cause any error of the program, and never the reverse."""
        kind = self.fault.kind
        strength = 2 if kind in HARDWARE else kind not in OF_PROGRAM
        return self.doubt.belief, self.is_confirmed, strength, self.is_on_path and strength


def weigh(case: Case, paths: FailedPaths) -> list[Candidate]:
    """Earliest first."""
    failure = _Failure(case, paths)
    faults = (e for e in (*case.evidence, *case.undated) if e.kind in _OF_HOSTS)
    found = [failure.weigh(fault) for fault in faults]
    # A line that names no host adds nothing to one of its kind that does.
    placed = {c.fault.kind for c in found if c.fault.host and c.doubt.belief == Belief.CERTAIN}
    found = [c for c in found if c.fault.host or c.fault.kind not in placed]
    return found + [failure.weigh_program_error(error) for error in failure.program_errors]


class _Failure:
    """What the job's errors show: when it failed, on which paths, and at which hosts they point."""

    def __init__(self, case: Case, paths: FailedPaths) -> None:
        self._case = case
        self._paths = paths
        self._explaining = paths.candidates()
        self._first_path = next(iter(paths.lines.values()), None)
        self._requests = case.of(*_REQUESTS)
        self._has_unnamed_peers = not all(map(is_name, paths.peers))
        failures = [e for e in case.evidence if e.is_failure]
        own = [e for e in failures if not e.is_of_record]
        signs = _dated(case.of(*_REQUESTS, "timeout")) or _dated(
            [e for e in own if e.kind not in (*OF_PROGRAM, *HARDWARE)]
        )
        signs = signs or _dated(failures) or _dated(case.of("cancelled"))
        # By these times the job had logged its first error, and had been stuck.
        self._logged_by = min((e.latest for e in signs), default=math.inf)
        self._began_by = min((e.latest - e.waited for e in signs), default=math.inf)
        is_dated = any(
            e.time and e.latest - e.waited <= self._began_by + _AT_ONCE_SECONDS
            for e in case.evidence
            if e.is_failure
        )
        self._lead = _RETRY_SECONDS if is_dated else _UNDATED_SECONDS

    def weigh(self, fault: Evidence) -> Candidate:
        is_confirmed = self._is_confirmed(fault)
        doubts = [
            *self._belongs_to_this_run(fault),
            *self._came_first(fault, is_confirmed),
            *self._lies_on_a_failed_path(fault, is_confirmed),
            *self._leaves_nothing_unexplained(fault, is_confirmed),
        ]
        doubt = min(doubts, key=lambda own: own.belief, default=Doubt(Belief.CERTAIN))
        is_on_path = self._has_unnamed_peers or bool(self._paths.touching(fault.host or ""))
        return Candidate(fault, doubt, is_confirmed, is_on_path)

    def _is_confirmed(self, fault: Evidence) -> bool:
        if not fault.is_system or fault.kind == "node_failure":
            return fault.kind != "gid_change"
        if fault.kind == "port_down":
            return self._is_on_failed_rail(fault)
        return self._explaining == [fault.host] or fault.host in self._pointed_at(fault.kind)

    def _belongs_to_this_run(self, fault: Evidence) -> Iterator[Doubt]:
        """`scope` has left out what is certainly of another."""
        case, host = self._case, fault.host
        if not case.has_failed:
            yield from self._without_failure(fault)
        elif fault in case.undated and fault.kind != "silent":
            is_pointed_at = host in self._explaining or host in self._pointed_at(fault.kind)
            why = "the job's errors are undated" if fault.time else "that is undated"
            step = advice.WHEN_IT_FAILED if fault.time else advice.WHEN_IT_HAPPENED
            yield Doubt(Belief.LIKELY if is_pointed_at else Belief.POSSIBLE, why, [step])
        if not fault.is_system and fault.kind in HARDWARE and case.of("deduplicated"):
            is_accused = host in self._paths.peers
            why = "the launcher hid other processes' copies of that line"
            yield Doubt(
                Belief.LIKELY if is_accused else Belief.POSSIBLE, why, [advice.NO_DEDUPLICATION]
            )

    def _without_failure(self, fault: Evidence) -> Iterator[Doubt]:
        """A job can hang on a broken GPU or adapter, or lose its host, and log nothing."""
        case, step = self._case, "See whether the job made progress after that."
        if fault.kind == "port_down" and not fault.is_system and not case.recovery_of(fault):
            yield Doubt(Belief.LIKELY, "no request failed")
        elif fault.kind not in ("gpu_fault", "adapter_fault", "node_failure"):
            yield Doubt(Belief.RULED_OUT, "the job did not fail")
        elif not case.has_job:
            if fault in case.undated:
                yield Doubt(
                    Belief.LIKELY, "no job's log says when the job failed", [advice.ADD_THE_JOB]
                )
        elif case.ran_out_of_time:
            yield Doubt(Belief.LIKELY, "the job only ran out of time, and may have hung", [step])
        elif case.of("finished", "cancelled") or any(
            e.time and e.latest > fault.latest + _RETRY_SECONDS for e in case.of("running")
        ):
            yield Doubt(Belief.RULED_OUT, "the job did not fail")
        else:
            yield Doubt(Belief.POSSIBLE, "the job's output ends with no error", [step])

    def _came_first(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        if fault.kind == "gpu_peer_fault":
            yield from self._is_no_consequence(fault)
        if fault.kind == "port_down":
            yield from self._was_down_then(fault, is_confirmed)
        # Slurm takes minutes to notice a dead node, and a node takes minutes to boot.
        if (
            fault.kind in ("node_failure", "daemon_lost", "boot", "silent")
            or fault in self._case.undated
        ):
            return
        if math.isinf(self._began_by):
            return
        unless_confirmed = Belief.LIKELY if is_confirmed else Belief.POSSIBLE
        allowed = SKEW_SECONDS if self._explaining == [fault.host] else _AT_ONCE_SECONDS
        # A process may learn of its GPU's fault only when its watchdog fires.
        is_told_late = fault.kind in _CUDA_ERRORS and not fault.is_system
        if (late := fault.earliest - self._logged_by) > allowed and not is_told_late:
            yield Doubt(Belief.POSSIBLE, f"it came {span(late)} after the first error")
        elif (late := fault.earliest - self._began_by) > SKEW_SECONDS and not is_told_late:
            yield Doubt(Belief.LIKELY, f"the job had been stuck for {span(late)} by then")
        elif (lead := self._began_by - fault.latest) > self._lead:
            yield Doubt(unless_confirmed, f"the job failed only {span(lead)} later")
        elif not is_confirmed and (other := self._first_in_another_zone(fault)):
            why = f"the job's time zone is unknown, and in another a fault of {other.host} fits"
            yield Doubt(Belief.LIKELY, why, [advice.WHEN_IT_FAILED])

    def _first_in_another_zone(self, fault: Evidence) -> Evidence | None:
        for other, _ in self._case.set_aside if self._case.job_offset is None else ():
            lead = self._began_by + _AT_ONCE_SECONDS - other.latest
            is_rival = other.kind in HARDWARE and other.host in self._case.members - {fault.host}
            if is_rival and abs(lead) < 15 * HOUR and lead % HOUR < _RETRY_SECONDS:
                return other
        return None

    def _was_down_then(self, port: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        """A request fails only if its port is down for all of its retries."""
        if not (back := self._case.recovery_of(port)):
            return
        # An exporter knows only that the link is up by now, and most drops are short.
        was_back_by = (
            back.latest
            if back.time or not port.is_of_exporter
            else port.latest + _LAST_RETRY_SECONDS
        )
        signs = self._requests + self._case.of("timeout", "abort")
        began_after = min((e.earliest - e.waited for e in signs), default=math.inf)
        if began_after > was_back_by + _RETRY_SECONDS and (signs or not port.is_used):
            yield Doubt(Belief.RULED_OUT, "the port was back before any request failed")
        elif port.is_system and was_back_by + _LAST_RETRY_SECONDS < self._began_by < math.inf:
            belief = Belief.LIKELY if is_confirmed or port.is_used else Belief.POSSIBLE
            yield Doubt(belief, "the port may have been back before the job failed")

    def _is_no_consequence(self, error: Evidence) -> Iterator[Doubt]:
        """CUDA reports an NVLink error also when a neighbour's process has ended."""
        case, steps = self._case, advice.kernel_log(self._case, [error.host] if error.host else [])
        why = "CUDA reports that also when another process has ended"
        ends = case.of("exit", "abort", "exception", "timeout", "peer_left", "cancelled")
        ends += [e for e in self._requests if error.host not in self._paths.peers]
        exits = case.of("exit")
        if any(error.is_after(end) and not end.is_of_record for end in ends):
            yield Doubt(Belief.RULED_OUT, f"{why}, and one had")
        elif (
            case.of("out_of_memory")
            or any(e.is_sudden_end and not e.is_after(exits[0]) for e in exits)
            or any(not e.is_after(error) for e in case.of("exception"))
            or (case.of("cancelled") and not case.of("exit", "abort", "timeout", *_REQUESTS))
            or len(hosts_of(case.of("gpu_peer_fault", "gpu_fault"))) > 1
        ):
            yield Doubt(Belief.POSSIBLE, why, steps)

    def _lies_on_a_failed_path(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        host, paths = fault.host, self._paths
        if fault.kind in ("boot", "silent"):
            yield self._fell_silent(fault)
        elif fault.kind == "daemon_lost":
            yield Doubt(Belief.LIKELY)
        elif fault.kind == "gid_change":
            errors = (e for e in self._requests if e.host == host and e.is_after(fault))
            is_next = any(not e.earliest > fault.latest + _LAST_RETRY_SECONDS for e in errors)
            yield Doubt(Belief.LIKELY if is_next else Belief.RULED_OUT, "that can be harmless")
        if fault.kind not in HARDWARE or not host or self._is_proved(fault):
            return
        if not paths.lines:
            yield from self._without_paths(fault, is_confirmed)
        elif not (touching := paths.touching(host)):
            if not self._has_unnamed_peers:
                belief = Belief.RULED_OUT if fault.kind == "port_down" else Belief.POSSIBLE
                yield Doubt(belief, "no failed path leads from or to its host")
            elif not is_confirmed:
                is_named = self._explaining and all(map(is_name, self._explaining))
                belief = Belief.POSSIBLE if is_named else Belief.LIKELY
                why = "the failed paths lead to addresses whose hosts are not known"
                yield Doubt(belief, why, [advice.NAME_THE_ADDRESSES])
        elif fault.kind != "gpu_fault" and (device := self._case.device_of(fault)):
            has_own = any(path.reporter == host for path in touching)
            if has_own and {None, device}.isdisjoint(path.device for path in touching):
                yield Doubt(Belief.RULED_OUT, "its host's requests failed only on other devices")

    def _fell_silent(self, sign: Evidence) -> Doubt:
        """Someone may have restarted the host because of the failure, so this never drains it."""
        is_lost = sign.host in self._explaining and sign.host not in self._paths.reporters
        if sign.kind == "silent":
            # A host that refuses the connection is up. If none answers, there may be no exporters.
            may_be_down = sign.code in ("timeout", "unreachable") and self._case.answered
            if not (may_be_down and self._case.has_failed):
                return Doubt(Belief.RULED_OUT)
            belief = (
                Belief.LIKELY
                if is_lost
                else Belief.RULED_OUT
                if self._paths.lines
                else Belief.POSSIBLE
            )
            return Doubt(belief, "that may be only the exporter")
        last = max(
            (e.latest for e in self._case.evidence if e.is_failure and e.time), default=-math.inf
        )
        is_during_hang = (
            not self._paths.lines and self._began_by < sign.earliest < last - _AT_ONCE_SECONDS
        )
        is_after_loss = is_lost and self._first_path and not self._first_path.is_after(sign)
        is_in_time = sign.code == "kernel" and sign.time and (is_after_loss or is_during_hang)
        return Doubt(Belief.LIKELY if is_in_time else Belief.RULED_OUT)

    def _without_paths(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        case = self._case
        if self._requests:
            if not is_confirmed and fault.host not in hosts_of(self._requests):
                yield Doubt(
                    Belief.LIKELY,
                    "no line says between which hosts the requests failed",
                    advice.log_more(case),
                )
        elif fault.kind == "port_down":
            # Jobs often survive a port's drop, or never used that port.
            is_back, step = case.recovery_of(fault), "See whether the job made progress after that."
            if (
                is_back
                and not fault.is_used
                and (fault.is_system or not fault.time or self.program_errors)
            ):
                yield Doubt(Belief.POSSIBLE, "it came back, and no request failed", [step])
            elif fault.is_system:
                yield Doubt(Belief.LIKELY, "no request failed")
        elif (
            fault.kind == "adapter_fault"
            and case.has_failed
            and not (is_confirmed or case.of("timeout"))
        ):
            yield Doubt(Belief.LIKELY, "no request failed, and the job did not hang")

    def _leaves_nothing_unexplained(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        host, paths = fault.host, self._paths
        if fault.kind not in HARDWARE or not host or self._is_proved(fault):
            return
        # An address whose host is not known may be this one's.
        aliases = [] if fault.is_system else [p for p in paths.peers if not is_name(p)]
        if paths.touching(host) and (better := paths.explaining_more([host, *aliases])):
            steps = (
                advice.kernel_log(self._case, better)
                if all(map(is_name, better))
                else [advice.NAME_THE_ADDRESSES]
            )
            belief = (
                Belief.LIKELY if is_confirmed and not any(map(is_name, better)) else Belief.POSSIBLE
            )
            yield Doubt(belief, f"the failed paths meet at {fold(better)}", steps)
        if is_confirmed:
            return
        if errors := self.program_errors or self._first_errors_elsewhere(fault):
            where = f" on {place}" if (place := who(errors[:1])) else ""
            yield Doubt(
                Belief.POSSIBLE, f"it does not explain another error{where}: {what(errors[0])}"
            )
        elif paths.touching(host):
            others = [own for own in self._explaining if own != host]
            unread = [
                own for own in others if own not in self._case.hosts_read | self._case.answered
            ]
            if others and (host not in self._explaining or len(others) >= OUTAGE_HOSTS_BY_TIMEOUTS):
                yield Doubt(
                    Belief.POSSIBLE, f"the failed paths point as much at {fold(others, 40)}"
                )
            elif unread and len(paths.reporters | paths.peers) > 2:
                why = f"a fault on {fold(unread)} would give the same errors"
                yield Doubt(Belief.LIKELY, why, advice.kernel_log(self._case, unread))
            elif not self._explaining:
                yield Doubt(Belief.POSSIBLE, "it does not explain all the failed paths")

    def _is_proved(self, fault: Evidence) -> bool:
        """Whether the job felt this very fault, whatever its other errors point to."""
        if fault.kind == "node_failure":
            return True
        if fault.kind == "gpu_fault":
            return not fault.is_system or fault.host in self._pointed_at(fault.kind)
        back = self._case.recovery_of(fault)
        was_down = not back or not back.latest + _LAST_RETRY_SECONDS < self._began_by
        own = (p for p in self._paths.touching(fault.host or "") if p.reporter == fault.host)
        return (
            not fault.is_system
            and was_down
            and any(p.device and p.device == fault.device for p in own)
        )

    def _is_on_failed_rail(self, fault: Evidence) -> bool:
        device = self._case.device_of(fault)
        on_paths = (path.device for path in self._paths.touching(fault.host or ""))
        own = (e.device for e in self._requests if e.host == fault.host)
        return bool(device) and (device in on_paths or device in own)

    def _pointed_at(self, kind: Kind) -> set[str | None]:
        """The hosts whose own first errors a fault of that kind can cause."""
        if kind == "gpu_fault":
            return {
                e.host for e in self._first_errors if e.kind not in ("local_failure", "queue_error")
            } - {None}
        return {
            e.host
            for e in self._first_errors
            if e.kind in ("local_failure", "queue_error", "progress")
        } - {None}

    def _first_errors_elsewhere(self, fault: Evidence) -> list[Evidence]:
        """A CUDA error with no host may be that of any GPU, and a queue's error of any port."""
        fitting = _CUDA_ERRORS if fault.kind == "gpu_fault" else ("queue_error",)
        return [
            e
            for e in self._first_errors
            if e.host != fault.host and (e.host or e.kind not in (*fitting, "progress"))
        ]

    @cached_property
    def _first_errors(self) -> list[Evidence]:
        """Those that say where the trouble began, and do not follow a failed path."""
        case, first = self._case, self._first_path
        exits = case.of("exit")
        died = [e for e in exits[:1] if e.is_sudden_end]
        errors = case.of(*_CUDA_ERRORS, "exception", "local_failure", "queue_error") + died
        late = [] if first else late_ranks(case)
        earlier = first or next(iter(case.of("timeout")), None)
        return late + [
            e
            for e in errors
            if not e.is_system
            and not (
                earlier
                and e.is_after(earlier)
                and (e in died or (first and e.host not in self._paths.peers))
            )
        ]

    @cached_property
    def program_errors(self) -> list[Evidence]:
        """The program's own errors that may have come first.

        A process that dies leaves its peers with the same timeouts as a dead port does.
        """
        case, paths, first = self._case, self._paths, self._first_path

        def may_be_first(error: Evidence) -> bool:
            if not first:
                return case.has_failed
            if error.kind == "local_failure" and not error.is_after(first):
                return True
            if error.host and not self._has_unnamed_peers and error.host not in paths.peers:
                return False
            return error.kind in ("out_of_memory", "local_failure") or not error.is_after(first)

        found = [e for e in case.of("out_of_memory", "local_failure") if may_be_first(e)]
        raised = [e for e in case.of("exception", "bad_request") if may_be_first(e)]
        # A failing GPU or adapter can cause any exception, unless an Xid blames the program.
        by_xid = {e.host for e in raised if e.code.startswith("xid_")}
        is_secondary = raised and (
            any(e.host not in by_xid for e in case.of("gpu_unclear"))
            or any(e.kind == "local_failure" for e in found)
        )
        # A host that refuses a connection is up. If it logged no error, its process had died.
        timeouts = case.of("unreachable")
        silent = {e.peer for e in timeouts} - {e.host for e in timeouts}
        died = [replace(e, host=e.peer) for e in case.of("refused") if e.peer and e.peer in silent]
        return found + ([] if is_secondary else raised) + died

    def weigh_program_error(self, error: Evidence) -> Candidate:
        doubt = Doubt(Belief.CERTAIN)
        if error.kind == "exception" and not error.host:
            faults = (e for e in self._case.of("gpu_fault") if e.is_system)
            if any(abs(e.latest - error.latest) <= _AT_ONCE_SECONDS for e in faults):
                why = "a GPU failed at that time, and no line says on which host this was"
                doubt = Doubt(Belief.POSSIBLE, why, advice.log_more(self._case))
        return Candidate(error, doubt, is_confirmed=True, is_on_path=False)


def _dated(evidence: list[Evidence]) -> list[Evidence]:
    return [item for item in evidence if item.latest < math.inf]
