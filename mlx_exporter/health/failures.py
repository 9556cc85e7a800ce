"""Which adapter counted which kind of failed completion, and when. It fills the gaps in logs.

A bare completion dump names no device. If only one adapter's matching counter grew at that time,
that adapter is its probable device. For example, a dump of rem_access_err is logged at 10:00:07,
and `req_remote_access_errors` of mlx5_1 grew between the readings of 10:00:00 and 10:00:15.

The record holds the latest `_MOST_FAILURES` increases, which on most hosts is all of them. Before
older ones are dropped, the probable devices of the faults that are still shown are noted.

What must always hold:
- No device is named if a second adapter's matching counter grew, or may have grown unseen.
- It uses only the readings that are made anyway.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from mlx_exporter.catalogue.checks import LOG_DELAY_SECONDS
from mlx_exporter.catalogue.status import FLUSH, STATUS_OF_COUNTER
from mlx_exporter.health.counters import CAUSE_FILES
from mlx_exporter.store.health import UNREAD, DeviceHistory, Failure, FailureRecord
from mlx_exporter.store.state import Logged

_MOST_FAILURES = 128
# Logs give times in whole seconds, so a line can seem older than its error.
SLACK_SECONDS = 2
_COUNTERS = (*STATUS_OF_COUNTER, *CAUSE_FILES)


def lacks_device(entry: Logged) -> bool:
    """Whether it is a failed completion of this host, and its log gives no clue to the device."""
    fault = entry.fault
    clue = fault.device or fault.pci_address or fault.netdev or fault.local_gid
    return (
        fault.kind == "completion" and fault.code != FLUSH.name and not (clue or entry.origin_host)
    )


def probable_device(record: FailureRecord, entry: Logged) -> str | None:
    if not lacks_device(entry):
        return None
    status, time = entry.fault.code, entry.fault.timestamp
    if record.dropped_until and time - LOG_DELAY_SECONDS <= record.dropped_until:
        return record.probable_devices.get(_key(entry))
    matching = [own for own in record.failures if _may_be(own, status, time)]
    devices = {failure.device for failure in matching}
    has_grown = any(failure.counter != UNREAD for failure in matching)
    return devices.pop() if has_grown and len(devices) == 1 else None


def after_reading(
    record: FailureRecord, new: Iterable[Failure], faults: Iterable[Logged]
) -> FailureRecord:
    failures = list(record.failures)
    for failure in new:
        # A counter that goes on growing takes one entry.
        if earlier := next((own for own in failures if _is_followed_by(own, failure)), None):
            failures.remove(earlier)
            failure = replace(failure, start=earlier.start)
        failures.append(failure)
    record = replace(record, failures=tuple(failures))
    if len(failures) <= _MOST_FAILURES:
        return record
    noted = {_key(entry): name for entry in faults if (name := probable_device(record, entry))}
    last_dropped = failures[-_MOST_FAILURES - 1]
    return FailureRecord(tuple(failures[-_MOST_FAILURES:]), last_dropped.end, noted)


def clamped(record: FailureRecord, now: float) -> FailureRecord:
    failures = (replace(f, start=min(f.start, now), end=min(f.end, now)) for f in record.failures)
    return replace(record, failures=tuple(failures), dropped_until=min(record.dropped_until, now))


def failures_between(
    name: str,
    before: DeviceHistory,
    after: DeviceHistory,
    start: float,
    now: float,
    *,
    is_read: bool,
) -> Iterator[Failure]:
    """From an adapter's record at one reading and at the next."""
    if after.missing_since and after.missing_since < now:
        return
    for port, values in after.values.items():
        old = before.values.get(port, {})
        if is_read and values == old:
            continue
        counters = [counter for counter in _COUNTERS if counter in values]
        grown = {counter: values[counter] - old[counter] for counter in counters if counter in old}
        # A total is kept without its flushes, so it can fall with no reset.
        was_reset = any(values[own] < old[own] for own in old if own not in CAUSE_FILES)
        if counters and (not is_read or was_reset or len(grown) < len(counters)):
            yield Failure(name, port, UNREAD, start, now)
        for counter, amount in grown.items():
            causes = [cause for cause in CAUSE_FILES.get(counter, ()) if cause in grown]
            if amount > sum(max(grown[cause], 0) for cause in causes):
                yield Failure(name, port, counter, start, now, _told_apart(counter, grown))


def recent_failures(record: FailureRecord, since: float) -> list[Failure]:
    return [own for own in record.failures if own.end > since and own.counter != UNREAD]


def _told_apart(counter: str, counters: Mapping[str, int]) -> tuple[str, ...]:
    """The statuses that the rest of a total cannot be. Only a requester's are counted in full."""
    causes = CAUSE_FILES["hw_req_cqe_error"] if counter in CAUSE_FILES else ()
    return tuple(STATUS_OF_COUNTER[cause] for cause in causes if cause in counters)


def _may_be(failure: Failure, status: str, time: float) -> bool:
    if failure.counter == UNREAD:
        return failure.start - SLACK_SECONDS <= time <= failure.end
    if not failure.start - SLACK_SECONDS <= time <= failure.end + LOG_DELAY_SECONDS:
        return False
    if failure.counter in STATUS_OF_COUNTER:
        return STATUS_OF_COUNTER[failure.counter] == status
    return status not in failure.other_than


def _is_followed_by(earlier: Failure, later: Failure) -> bool:
    return (
        earlier.end == later.start and replace(earlier, start=later.start, end=later.end) == later
    )


def _key(entry: Logged) -> str:
    return f"{entry.fault.code} {entry.fault.timestamp}"
