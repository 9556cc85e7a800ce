"""Reads logs into a bounded list of evidence."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import accumulate

from msgspec.structs import astuple, replace

from mlx_exporter.catalogue.status import FLUSH
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.stream import scan_of_any_vendor
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.parse.views import owner_of
from mlx_exporter.postmortem.context_reader import ContextReader
from mlx_exporter.postmortem.evidence import Evidence, Kind
from mlx_exporter.postmortem.names import is_system_log

# About five for each rank.
MAX_EVIDENCE = 500_000
# Lines that say the same within this time are one item.
_REPEAT_SECONDS = 600

_CONTENT_FIELDS = slice(Evidence.__struct_fields__.index("file"))

_PORT_EVENTS = "port_error port_down link_down cable_unplugged cable_error"
_ADAPTER_EVENTS = (
    "device_fatal device_reset recovery_failed firmware_error firmware_stalled pcie_error"
)
_EVENTS: dict[str, Kind] = {
    **dict.fromkeys(_PORT_EVENTS.split(), "port_down"),
    **dict.fromkeys(_ADAPTER_EVENTS.split(), "adapter_fault"),
    **dict.fromkeys(("qp_access_error", "qp_request_error", "cq_error"), "bad_request"),
}
# The kernel's own connections are not the job's.
_KERNEL_PRODUCERS = frozenset(
    "beegfs ipoib iser ksmbd lustre mlx4_eth mlx5_eth mlx5_ib nfs nvme rds rxe srp".split()
)
_NO_RDMA = ("no_device", "verbs_library_missing", "open_device_failed")
_NO_PATH = ("ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH")


class JobLogs:
    def __init__(self) -> None:
        self.evidence: list[Evidence] = []
        self.files: list[str] = []
        # Something was dropped, which could have been the cause.
        self.is_partial = False

    def read(self, file: str, chunks: Iterable[bytes], written: WriteTime) -> None:
        log, is_system = _LogEvidence(MAX_EVIDENCE - len(self.evidence)), is_system_log(file)
        search = ContextReader(file, written, log.add).search
        for found in scan_of_any_vendor(chunks, written, search, is_saved=is_system):
            if isinstance(found, Fault) and (item := evidence_of(found, file)):
                log.add(item)
        self.files.append(file)
        self.evidence += _dated(log.evidence(), is_system)
        self.is_partial |= log.is_partial


class _LogEvidence:
    """Of lines that say the same, keeps the first and the last: a restart may lie between."""

    def __init__(self, limit: int) -> None:
        self.is_partial = False
        self._limit = limit
        self._first: dict[object, Evidence] = {}
        self._last: dict[object, Evidence] = {}
        self._counts: dict[object, int] = {}

    def add(self, item: Evidence) -> None:
        key = astuple(item)[_CONTENT_FIELDS], (_seconds(item.time) or 0) // _REPEAT_SECONDS
        if key in self._first:
            self._last[key] = item
            self._counts[key] += item.count
        elif len(self._first) + len(self._last) < self._limit:
            self._first[key], self._counts[key] = item, item.count
        else:
            self.is_partial = True

    def evidence(self) -> list[Evidence]:
        every = list(self._last.values())
        for key, first in self._first.items():
            last = self._last.get(key)
            every.append(replace(first, count=self._counts[key] - last.count) if last else first)
        return sorted(every, key=lambda item: item.line)


def _dated(evidence: list[Evidence], is_system: bool) -> list[Evidence]:
    """Bound each undated line's time by its neighbours'."""
    own = [_seconds(item.time) for item in evidence]

    def carried(times: Iterable[float | None], initial: float) -> list[float]:
        return list(accumulate(times, lambda last, time: time or last, initial=initial))[1:]

    bounds = zip(carried(own, -math.inf), carried(own[::-1], math.inf)[::-1], strict=True)
    return [
        replace(e, earliest=min(pair), latest=max(pair), is_system=is_system or e.is_system)
        for e, pair in zip(evidence, bounds, strict=True)
    ]


@lru_cache(maxsize=256)
def _seconds(time: datetime | None) -> float | None:
    """A time with no zone is taken to be in this machine's."""
    if time is None:
        return None
    with suppress(ValueError, OverflowError):  # The year 1, in a zone to the east.
        return time.timestamp()
    return None


def evidence_of(fault: Fault, file: str) -> Evidence | None:
    if fault.any_vendor or fault.producer in _KERNEL_PRODUCERS or not (kind := _kind(fault)):
        return None
    origin = fault.origin
    return Evidence(
        kind,
        fault.code,
        host=origin.own_host,
        wrapper=origin.host,
        device=fault.device or fault.netdev or fault.pci_address,
        address=fault.local_gid,
        peer=fault.peer,
        peer_gid=fault.peer_gid,
        errno=fault.errno,
        is_system=fault.kind == "event" and fault.code != "port_error" and not origin.own_host,
        file=file,
        line=fault.line or 0,
        count=fault.count,
        time=fault.time,
    )


def _kind(fault: Fault) -> Kind | None:
    if fault.kind == "event":
        return _EVENTS.get(fault.code)
    if fault.kind == "setup":
        return _kind_of_setup(fault)
    if fault.code == FLUSH.name:
        return "flush"
    if fault.code == "retry_exc_err":
        return "unreachable"
    if owner_of(fault) == "application":
        return "bad_request"
    # These tell of an error at the other end, whose own log has it.
    return "peer_left" if fault.code.startswith("rem_") else "local_failure"


def _kind_of_setup(fault: Fault) -> Kind | None:
    if fault.code in _NO_RDMA:
        return "no_rdma"
    if fault.code == "address_unresolved" or (
        fault.code == "modify_qp_failed" and fault.errno in _NO_PATH
    ):
        return "unreachable"
    if fault.code == "connect_rejected":
        return "peer_left"
    # A warning with no call that failed leaves the job running.
    return "local_failure" if fault.operation else None
