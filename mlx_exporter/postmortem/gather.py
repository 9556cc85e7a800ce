"""Reads logs into a bounded list of evidence, and decides what each RDMA fault counts as."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import astuple, replace

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import NO_PATH_ERRNOS
from mlx_exporter.catalogue.status import FLUSH, UNANSWERED
from mlx_exporter.logs.parse.fault import Fault, owner_of
from mlx_exporter.logs.parse.formats import KERNEL_PRODUCERS
from mlx_exporter.logs.parse.nccl_paths import PathReader
from mlx_exporter.logs.parse.prefilter import Hit
from mlx_exporter.logs.parse.stream import scan_of_any_vendor
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.clocks import with_bounds
from mlx_exporter.postmortem.context_reader import ContextReader
from mlx_exporter.postmortem.endings import ending
from mlx_exporter.postmortem.evidence import Evidence, JobRecord, Kind
from mlx_exporter.postmortem.framing import Framing
from mlx_exporter.postmortem.names import HostsEntry

# A failed job gives about five items of evidence for each rank.
MAX_EVIDENCE = 500_000
# Lines with the same content within this time are repeats.
_REPEAT_SECONDS = 600
# Enough to cover a log's last lines, although the scanner returns faults 256 KiB late.
_MAX_LATEST = 8192

_CONTENT_FIELDS = slice(Evidence.__struct_fields__.index("file"))


_NO_RDMA = ("no_device", "verbs_library_missing", "open_device_failed")
# These calls look for the peer, so they fail for want of a path unless an errno says otherwise.
_LOOKING_FOR_THE_PEER = ("resolve_addr", "resolve_route", "connect")
# Statuses 2, 8 and 9. Unequal MTUs can cause them, and so can a link that is down on Soft-RoCE.
_QUEUE_ERRORS = ("loc_qp_op_err", "loc_access_err", "rem_inv_req_err")
# Verbs events that a job's processes report of their own port.
_OF_THE_JOBS_PORT = ("port_error", "gid_change")
# In a system log these are some daemon's, and say nothing of the job.
_OF_JOBS_ONLY = ("exception", "finished", "gid_change", "launcher", "slow", "path")
_MPI_PRODUCERS = ("openmpi", "mvapich", "mpich")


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
        framing = Framing(file, chunks)
        log = _LogEvidence(framing, MAX_EVIDENCE - len(self.evidence))
        reader = ContextReader(file, written, framing.spacing, log.add)
        for launcher in framing.launchers:
            log.add(Evidence("launcher", launcher, file=file))
        paths = PathReader()

        def search(data: bytes, end: int, line: int) -> list[Hit]:
            paths.read(data, end, line)
            return reader.search(data, end, line)

        for found in scan_of_any_vendor(
            framing.chunks, written, search, may_be_paste=not framing.is_system
        ):
            if isinstance(found, Fault) and (item := evidence_of(found, file)):
                log.add(item)
                if found.producer in _MPI_PRODUCERS:
                    log.add(Evidence("launcher", "mpi", file=file, line=item.line))
        if not (framing.is_system or framing.is_script):
            _add_ending(log, reader)
        for code, origin, line in paths.signs:
            log.add(Evidence("path", code, origin.own_host, origin.host, file=file, line=line))
        self.files.append(file)
        kept = log.evidence()
        self.evidence += with_bounds(kept, [_seconds(item.time) for item in kept])
        self.is_partial |= log.is_partial


class _LogEvidence:
    """Keeps the first and the last of repeated lines, since the job may restart between them."""

    def __init__(self, framing: Framing, limit: int) -> None:
        self.is_partial = False
        # The last items that were added, with all their repeats.
        self.latest: deque[Evidence] = deque(maxlen=_MAX_LATEST)
        self._framing = framing
        self._limit = limit
        self._size = 0
        # For each content: its first line, with the count of all but the last, and then the last.
        self._kept: dict[object, list[Evidence]] = {}

    def add(self, item: Evidence) -> None:
        if self._framing.is_system and not item.is_system:
            if item.kind in _OF_JOBS_ONLY:
                return
            item = replace(item, is_system=True)
        self.latest.append(item)
        # The host that failed is never the one that logged its failure.
        is_nameless = item.is_system and not item.wrapper and item.kind != "node_failure"
        hosts = self._framing.hosts_at(item.line) if is_nameless and not self.is_partial else []
        for host in hosts:
            self._keep(replace(item, wrapper=host))
        if not hosts:
            self._keep(item)

    def _keep(self, item: Evidence) -> None:
        key = astuple(item)[_CONTENT_FIELDS], (_seconds(item.time) or 0) // _REPEAT_SECONDS
        if not (kept := self._kept.get(key)) and self._size >= self._limit:
            self.is_partial = True
        elif not kept:
            self._kept[key], self._size = [item], self._size + 1
        elif len(kept) == 1:
            kept.append(item)
            self._size += 1
        else:
            kept[:] = replace(kept[0], count=kept[0].count + kept[1].count), item

    def evidence(self) -> list[Evidence]:
        return sorted(chain.from_iterable(self._kept.values()), key=attrgetter("line"))


def _add_ending(log: _LogEvidence, reader: ContextReader) -> None:
    is_kernels = bool(log.latest) and all(e.is_system for e in log.latest)
    # LSF's report says how the job ended, and can come before the job's own output.
    if is_kernels or any((e.kind, e.code) == ("launcher", "lsf") for e in log.evidence()):
        return
    finish = max((e.line for e in log.latest if e.kind == "finished"), default=0)
    lines = [line for line in reader.last_lines() if line.number > finish]
    failures = {e.line for e in log.latest if e.is_failure}
    if end := ending(lines, {e.line for e in log.latest if e.kind != "clock"}, failures):
        log.add(reader.evidence_at(end.line, end.kind, end.code))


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
        is_system=fault.kind == "event"
        and not (fault.code in _OF_THE_JOBS_PORT or origin.own_host),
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
    if fault.code in _QUEUE_ERRORS and owner_of(fault) != "host":
        return "queue_error"
    if owner_of(fault) == "application":
        return "bad_request"
    # A remote error only reflects a fault at the peer, whose own log has the cause.
    return "peer_left" if fault.code.startswith("rem_") else "local_failure"


def _kind_of_setup(fault: Fault) -> Kind | None:
    if fault.code in _NO_RDMA:
        return "no_rdma"
    if fault.code == "connect_rejected":
        return "peer_left"
    if fault.code in ("address_unresolved", "modify_qp_failed") and (
        fault.errno in NO_PATH_ERRNOS if fault.errno else fault.operation in _LOOKING_FOR_THE_PEER
    ):
        return "unreachable"
    if fault.code == "gpudirect_unavailable":
        return "slow"
    # If no call failed, the line is only a warning, and the job keeps running.
    return "local_failure" if fault.operation else None
