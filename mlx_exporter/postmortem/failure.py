"""What the job's own errors show: when it failed, and at which hosts they point."""

import math
from functools import cached_property

from msgspec.structs import replace

from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.evidence import HARDWARE, Evidence, Kind
from mlx_exporter.postmortem.inference import late_ranks
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.runtime.hostlists import is_name

# How long an adapter may retry a request. This is enough for `NCCL_IB_TIMEOUT=23`.
RETRY_SECONDS = 300
# The last retry is sent at most this long before the error.
LAST_RETRY_SECONDS = 60
# Lines this close together do not show which came first.
AT_ONCE_SECONDS = 30
# Where the first error has no time of its own, it may be this much older than the next dated line.
_UNDATED_SECONDS = 900

OF_PROGRAM: tuple[Kind, ...] = (
    "out_of_memory",
    "exception",
    "bad_request",
    "local_failure",
    "refused",
)
REQUESTS: tuple[Kind, ...] = ("unreachable", "flush", "queue_error")
CUDA_ERRORS: tuple[Kind, ...] = ("gpu_unclear", "gpu_peer_fault", "gpu_fault")
_OF_ADAPTERS = ("local_failure", "queue_error")


class Failure:
    def __init__(self, case: Case, paths: FailedPaths) -> None:
        self._case = case
        self._paths = paths
        # The hosts that each explain all the failed paths.
        self.explaining = paths.candidates()
        self.first_path = next(iter(paths.lines.values()), None)
        self.requests = case.of(*REQUESTS)
        timeouts = (e.latest for e in case.of("unreachable") if not e.is_system)
        self._timed_out_by = min(timeouts, default=math.inf)
        self.has_unnamed_peers = not all(map(is_name, paths.peers))
        failures = [e for e in case.evidence if e.is_failure]
        own = [e for e in failures if not e.is_of_record]
        signs = _dated(case.of(*REQUESTS, "timeout")) or _dated(
            [e for e in own if e.kind not in (*OF_PROGRAM, *HARDWARE)]
        )
        signs = signs or _dated(failures) or _dated(case.of("cancelled"))
        # By these times the job had logged its first error, and had been stuck.
        self.logged_by = min((e.latest for e in signs), default=math.inf)
        self.began_by = min((e.latest - e.waited for e in signs), default=math.inf)
        # No request failed before this time. It is infinite if none did.
        stuck = case.of(*REQUESTS, "timeout", "abort")
        self.stuck_after = min((e.earliest - e.waited for e in stuck), default=math.inf)
        if not failures:  # If it hung, it did so after its last progress.
            self.began_by = min([self.began_by, *(e.latest for e in case.of("running")[-1:])])
        is_dated = any(
            e.time and e.latest - e.waited <= self.began_by + AT_ONCE_SECONDS
            for e in case.evidence
            if e.is_failure
        )
        # A cause comes at most this long before that.
        self.lead = RETRY_SECONDS if is_dated else _UNDATED_SECONDS

    def is_confirmed(self, fault: Evidence) -> bool:
        if not fault.is_system or fault.kind == "node_failure":
            return fault.kind != "gid_change"
        if fault.kind == "port_down":
            return self._is_on_failed_rail(fault)
        return self.explaining == [fault.host] or fault.host in self.pointed_at(fault.kind)

    def is_proved(self, fault: Evidence) -> bool:
        """Whether the job felt this very fault, whatever its other errors point to."""
        if fault.kind == "node_failure":
            return True
        if fault.kind == "gpu_fault":
            return not fault.is_system or fault.host in self.pointed_at(fault.kind)
        back = self._case.recovery_of(fault)
        was_down = not back or not back.latest + LAST_RETRY_SECONDS < self.began_by
        own = (p for p in self._paths.touching(fault.host or "") if p.reporter == fault.host)
        return (
            not fault.is_system
            and was_down
            and any(p.device and p.device == fault.device for p in own)
        )

    def _is_on_failed_rail(self, fault: Evidence) -> bool:
        device = self._case.device_of(fault)
        on_paths = (path.device for path in self._paths.touching(fault.host or ""))
        own = (e.device for e in self.requests if e.host == fault.host)
        return bool(device) and (device in on_paths or device in own)

    def pointed_at(self, kind: Kind) -> set[str | None]:
        """The hosts whose own first errors a fault of that kind can cause."""
        placed = [e for e in self._first_errors if e.host]
        if kind == "gpu_fault":
            return {e.host for e in placed if e.kind not in _OF_ADAPTERS}
        return {e.host for e in placed if e.kind in (*_OF_ADAPTERS, "progress")}

    def first_errors_elsewhere(self, fault: Evidence) -> list[Evidence]:
        """A CUDA error with no host may be that of any GPU, and a queue's error of any port."""
        fitting = CUDA_ERRORS if fault.kind == "gpu_fault" else ("queue_error",)
        return [
            e
            for e in self._first_errors
            if e.host != fault.host and (e.host or e.kind not in (*fitting, "progress"))
        ]

    def _is_too_late(self, error: Evidence) -> bool:
        """An adapter's error is logged before the timeouts that it causes, or soon after."""
        return error.kind in _OF_ADAPTERS and error.earliest > self._timed_out_by + RETRY_SECONDS

    @cached_property
    def _first_errors(self) -> list[Evidence]:
        """Those that say where the trouble began, and do not follow a failed path."""
        case, first = self._case, self.first_path
        exits = case.of("exit")
        died = [e for e in exits[:1] if e.is_sudden_end]
        errors = case.of(*CUDA_ERRORS, "exception", "local_failure", "queue_error") + died
        late = [] if first else late_ranks(case)
        earlier = first or next(iter(case.of("timeout")), None)
        return late + [
            e
            for e in errors
            if not e.is_system
            and not self._is_too_late(e)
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
        case, paths, first = self._case, self._paths, self.first_path

        def may_be_first(error: Evidence) -> bool:
            if self._is_too_late(error):
                return False
            if not first:
                return case.has_failed
            if error.kind == "local_failure" and not error.is_after(first):
                return True
            if error.host and not self.has_unnamed_peers and error.host not in paths.peers:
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


def _dated(evidence: list[Evidence]) -> list[Evidence]:
    return [item for item in evidence if item.latest < math.inf]
