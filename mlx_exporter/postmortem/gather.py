"""Reads logs into a bounded list of evidence, and decides what each RDMA fault counts as."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import astuple, replace

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.status import FLUSH, UNANSWERED
from mlx_exporter.logs.parse.fault import Fault, owner_of
from mlx_exporter.logs.parse.formats import KERNEL_PRODUCERS
from mlx_exporter.logs.parse.stream import scan_of_any_vendor
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.context_reader import ContextReader
from mlx_exporter.postmortem.evidence import Evidence, JobRecord, Kind
from mlx_exporter.postmortem.file_names import is_system_log
from mlx_exporter.postmortem.names import HostsEntry

# A failed job gives about five items of evidence for each rank.
MAX_EVIDENCE = 500_000
# Lines with the same content within this time are repeats.
_REPEAT_SECONDS = 600

_CONTENT_FIELDS = slice(Evidence.__struct_fields__.index("file"))


_NO_RDMA = ("no_device", "verbs_library_missing", "open_device_failed")
_NO_PATH = ("ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH")


class Omission(NamedTuple):
    """Input that was cut, refused or skipped."""

    name: str
    # Completes a sentence that begins with the name.
    why: str


class JobLogs:
    def __init__(self) -> None:
        self.evidence: list[Evidence] = []
        self.files: list[str] = []
        # Addresses, LIDs as `lid:N`, and pods' names, each with the names of its host.
        self.hosts: list[HostsEntry] = []
        # The hosts whose exporter answered.
        self.answered: set[str] = set()
        self.job: JobRecord | None = None
        self.omissions: list[Omission] = []
        # Evidence was dropped at the limit, and the cause may have been among it.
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
    """Keeps the first and the last of repeated lines, since the job may restart between them."""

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
    """Give each undated line the times of the dated lines before and after it, as bounds."""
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
    with suppress(ValueError, OverflowError):  # The year 1 can be out of range in UTC.
        return time.timestamp()
    return None


def evidence_of(fault: Fault, file: str) -> Evidence | None:
    # Errors on the kernel's own connections, such as to storage, are not the job's.
    if fault.producer in KERNEL_PRODUCERS or not (kind := _kind(fault)):
        return None
    origin = fault.origin
    return Evidence(
        kind,
        fault.code,
        host=origin.own_host,
        wrapper=origin.host,
        device=fault.device,
        netdev=fault.netdev,
        pci_address=fault.pci_address,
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
    if fault.any_vendor:
        # The device at that PCI address need not be an adapter, so the event is only mentioned.
        return "warning" if fault.pci_address and EVENTS[fault.code].weight else None
    if fault.kind == "event":
        return EVENTS[fault.code].weight
    if fault.kind == "setup":
        return _kind_of_setup(fault)
    if fault.code == FLUSH.name:
        return "flush"
    if fault.code == UNANSWERED.name:
        return "unreachable"
    if owner_of(fault) == "application":
        return "bad_request"
    # A remote error only reflects a fault at the peer, whose own log has the cause.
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
    # If no call failed, the line is only a warning, and the job keeps running.
    return "local_failure" if fault.operation else None
