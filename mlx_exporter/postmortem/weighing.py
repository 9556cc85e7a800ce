"""Asks of each fault that a log reports whether it explains the failure.

Each question can leave a doubt, and the gravest doubt decides how far the fault is believed.
"""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from mlx_exporter.catalogue.blame import OUTAGE_HOSTS_BY_TIMEOUTS
from mlx_exporter.postmortem import advice
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.clocks import HOUR
from mlx_exporter.postmortem.evidence import HARDWARE, Evidence, Kind
from mlx_exporter.postmortem.failure import (
    AT_ONCE_SECONDS,
    CUDA_ERRORS,
    LAST_RETRY_SECONDS,
    OF_PROGRAM,
    REQUESTS,
    RETRY_SECONDS,
    Failure,
)
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import SKEW_SECONDS
from mlx_exporter.postmortem.verdict import hosts_of, what, who
from mlx_exporter.runtime.hostlists import fold, is_name
from mlx_exporter.runtime.wording import span

_OF_HOSTS: tuple[Kind, ...] = (
    *HARDWARE,
    "gpu_peer_fault",
    "gid_change",
    "daemon_lost",
    "boot",
    "silent",
)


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
    failure = Failure(case, paths)
    questions = _Questions(case, paths, failure)
    faults = (e for e in (*case.evidence, *case.undated) if e.kind in _OF_HOSTS)
    found = [questions.weigh(fault) for fault in faults]
    # A line that names no host adds nothing to one of its kind that does.
    placed = {c.fault.kind for c in found if c.fault.host and c.doubt.belief == Belief.CERTAIN}
    found = [c for c in found if c.fault.host or c.fault.kind not in placed]
    return found + [questions.weigh_program_error(error) for error in failure.program_errors]


class _Questions:
    def __init__(self, case: Case, paths: FailedPaths, failure: Failure) -> None:
        self._case = case
        self._paths = paths
        self._failure = failure

    def weigh(self, fault: Evidence) -> Candidate:
        is_confirmed = self._failure.is_confirmed(fault)
        doubts = [
            *self._belongs_to_this_run(fault),
            *self._came_first(fault, is_confirmed),
            *self._lies_on_a_failed_path(fault, is_confirmed),
            *self._leaves_nothing_unexplained(fault, is_confirmed),
        ]
        doubt = min(doubts, key=lambda own: own.belief, default=Doubt(Belief.CERTAIN))
        is_on_path = self._failure.has_unnamed_peers or bool(self._paths.touching(fault.host or ""))
        return Candidate(fault, doubt, is_confirmed, is_on_path)

    def _belongs_to_this_run(self, fault: Evidence) -> Iterator[Doubt]:
        """`scope` has left out what is certainly of another."""
        case, host = self._case, fault.host
        if not case.has_failed:
            yield from self._without_failure(fault)
        elif fault in case.undated and fault.kind != "silent":
            is_pointed_at = host in self._failure.explaining or host in self._failure.pointed_at(
                fault.kind
            )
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
        elif case.of("finished") or any(
            e.time and e.latest > fault.latest + RETRY_SECONDS for e in case.of("running")
        ):
            yield Doubt(Belief.RULED_OUT, "the job did not fail")
        elif ends := case.of("cancelled"):
            how = "only ran out of time" if ends[0].code == "time limit" else "was only cancelled"
            yield Doubt(Belief.LIKELY, f"the job {how}, and may have hung", [step])
        else:
            yield Doubt(Belief.POSSIBLE, "the job's output ends with no error", [step])

    def _came_first(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        failure = self._failure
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
        if math.isinf(failure.began_by):
            return
        unless_confirmed = Belief.LIKELY if is_confirmed else Belief.POSSIBLE
        allowed = SKEW_SECONDS if failure.explaining == [fault.host] else AT_ONCE_SECONDS
        # A process may learn of its GPU's fault only when its watchdog fires.
        is_told_late = fault.kind in CUDA_ERRORS and not fault.is_system
        if (late := fault.earliest - failure.logged_by) > allowed and not is_told_late:
            yield Doubt(Belief.POSSIBLE, f"it came {span(late)} after the first error")
        elif (late := fault.earliest - failure.began_by) > SKEW_SECONDS and not is_told_late:
            yield Doubt(Belief.LIKELY, f"the job had been stuck for {span(late)} by then")
        elif (lead := failure.began_by - fault.latest) > failure.lead:
            yield Doubt(unless_confirmed, f"the job failed only {span(lead)} later")
        elif not is_confirmed and (other := self._first_in_another_zone(fault)):
            why = f"the job's time zone is unknown, and in another a fault of {other.host} fits"
            yield Doubt(Belief.LIKELY, why, [advice.WHEN_IT_FAILED])

    def _first_in_another_zone(self, fault: Evidence) -> Evidence | None:
        for other, _ in self._case.set_aside if self._case.job_offset is None else ():
            lead = self._failure.began_by + AT_ONCE_SECONDS - other.latest
            is_rival = other.kind in HARDWARE and other.host in self._case.members - {fault.host}
            if is_rival and abs(lead) < 15 * HOUR and lead % HOUR < RETRY_SECONDS:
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
            else port.latest + LAST_RETRY_SECONDS
        )
        stuck_after = self._failure.stuck_after
        if stuck_after > was_back_by + RETRY_SECONDS and not (
            port.is_used and math.isinf(stuck_after)
        ):
            yield Doubt(Belief.RULED_OUT, "the port was back before any request failed")
        elif (
            port.is_system and was_back_by + LAST_RETRY_SECONDS < self._failure.began_by < math.inf
        ):
            belief = Belief.LIKELY if is_confirmed or port.is_used else Belief.POSSIBLE
            yield Doubt(belief, "the port may have been back before the job failed")

    def _is_no_consequence(self, error: Evidence) -> Iterator[Doubt]:
        """CUDA reports an NVLink error also when a neighbour's process has ended."""
        case, steps = self._case, advice.kernel_log(self._case, [error.host] if error.host else [])
        why = "CUDA reports that also when another process has ended"
        ends = case.of("exit", "abort", "exception", "timeout", "peer_left", "cancelled")
        ends += [e for e in self._failure.requests if error.host not in self._paths.peers]
        exits = case.of("exit")
        if any(error.is_after(end) and not end.is_of_record for end in ends):
            yield Doubt(Belief.RULED_OUT, f"{why}, and one had")
        elif (
            case.of("out_of_memory")
            or any(e.is_sudden_end and not e.is_after(exits[0]) for e in exits)
            or any(not e.is_after(error) for e in case.of("exception"))
            or (case.of("cancelled") and not case.of("exit", "abort", "timeout", *REQUESTS))
            or len(hosts_of(case.of("gpu_peer_fault", "gpu_fault"))) > 1
        ):
            yield Doubt(Belief.POSSIBLE, why, steps)

    def _lies_on_a_failed_path(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        failure = self._failure
        host, paths = fault.host, self._paths
        if fault.kind in ("boot", "silent"):
            yield self._fell_silent(fault)
        elif fault.kind == "daemon_lost":
            yield Doubt(Belief.LIKELY)
        elif fault.kind == "gid_change":
            errors = (e for e in failure.requests if e.host == host and e.is_after(fault))
            is_next = any(not e.earliest > fault.latest + LAST_RETRY_SECONDS for e in errors)
            yield Doubt(Belief.LIKELY if is_next else Belief.RULED_OUT, "that can be harmless")
        if fault.kind not in HARDWARE or not host or failure.is_proved(fault):
            return
        if not paths.lines:
            yield from self._without_paths(fault, is_confirmed)
        elif not (touching := paths.touching(host)):
            if not failure.has_unnamed_peers:
                belief = Belief.RULED_OUT if fault.kind == "port_down" else Belief.POSSIBLE
                yield Doubt(belief, "no failed path leads from or to its host")
            elif not is_confirmed:
                is_named = failure.explaining and all(map(is_name, failure.explaining))
                belief = Belief.POSSIBLE if is_named else Belief.LIKELY
                why = "the failed paths lead to addresses whose hosts are not known"
                yield Doubt(belief, why, [advice.NAME_THE_ADDRESSES])
        elif fault.kind != "gpu_fault" and (device := self._case.device_of(fault)):
            has_own = any(path.reporter == host for path in touching)
            if has_own and {None, device}.isdisjoint(path.device for path in touching):
                yield Doubt(Belief.RULED_OUT, "its host's requests failed only on other devices")

    def _fell_silent(self, sign: Evidence) -> Doubt:
        """Someone may have restarted the host because of the failure, so this never drains it."""
        failure = self._failure
        is_lost = sign.host in failure.explaining and sign.host not in self._paths.reporters
        if sign.kind == "silent":
            # A host that refuses the connection is up. If none answers, there may be no exporters.
            may_be_down = sign.code in ("timeout", "unreachable") and self._case.answered
            if not (may_be_down and self._case.has_failed):
                return Doubt(Belief.RULED_OUT)
            why = "that may be only the exporter"
            if self._paths.lines:
                return Doubt(Belief.LIKELY if is_lost else Belief.RULED_OUT, why)
            return Doubt(Belief.LIKELY if self._case.lost_a_node else Belief.POSSIBLE, why)
        last = max(
            (e.latest for e in self._case.evidence if e.is_failure and e.time), default=-math.inf
        )
        is_during_hang = (
            not self._paths.lines and failure.began_by < sign.earliest < last - AT_ONCE_SECONDS
        )
        is_after_loss = is_lost and failure.first_path and not failure.first_path.is_after(sign)
        is_in_time = sign.code == "kernel" and sign.time and (is_after_loss or is_during_hang)
        return Doubt(Belief.LIKELY if is_in_time else Belief.RULED_OUT)

    def _without_paths(self, fault: Evidence, is_confirmed: bool) -> Iterator[Doubt]:
        failure = self._failure
        case = self._case
        if case.members and fault.host not in case.members and not is_confirmed:
            yield Doubt(
                Belief.LIKELY, "no line shows that the job ran there", advice.log_more(case)
            )
        if failure.requests:
            if not is_confirmed and fault.host not in hosts_of(failure.requests):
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
                and (fault.is_system or not fault.time or failure.program_errors)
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
        failure = self._failure
        host, paths = fault.host, self._paths
        if fault.kind not in HARDWARE or not host or failure.is_proved(fault):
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
        if errors := failure.program_errors or failure.first_errors_elsewhere(fault):
            where = f" on {place}" if (place := who(errors[:1])) else ""
            yield Doubt(
                Belief.POSSIBLE, f"it does not explain another error{where}: {what(errors[0])}"
            )
        elif paths.touching(host):
            others = [own for own in failure.explaining if own != host]
            unread = sorted({*others} - self._case.hosts_read - self._case.answered)
            if others and (
                host not in failure.explaining or len(others) >= OUTAGE_HOSTS_BY_TIMEOUTS
            ):
                yield Doubt(
                    Belief.POSSIBLE, f"the failed paths point as much at {fold(others, 40)}"
                )
            elif unread and len(paths.reporters | paths.peers) > 2:
                why = f"a fault on {fold(unread)} would give the same errors"
                yield Doubt(Belief.LIKELY, why, advice.kernel_log(self._case, unread))
            elif not failure.explaining:
                yield Doubt(Belief.POSSIBLE, "it does not explain all the failed paths")

    def weigh_program_error(self, error: Evidence) -> Candidate:
        doubt = Doubt(Belief.CERTAIN)
        if error.kind == "exception" and not error.host:
            faults = (e for e in self._case.of("gpu_fault") if e.is_system)
            if any(abs(e.latest - error.latest) <= AT_ONCE_SECONDS for e in faults):
                why = "a GPU failed at that time, and no line says on which host this was"
                doubt = Doubt(Belief.POSSIBLE, why, advice.log_more(self._case))
        return Candidate(error, doubt, is_confirmed=True, is_on_path=False)
