"""The counts, by label. Labels come from untrusted logs, so their number is capped."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from functools import lru_cache

from msgspec.structs import replace

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.status import BY_NAME, hex_code
from mlx_exporter.logs.parse.fault import Fault, owner_of
from mlx_exporter.store.state import (
    Changes,
    ErrorLabels,
    EventLabels,
    ExpiredLabels,
    FaultLabels,
    Labels,
    OverflowLabels,
    Series,
    SetupLabels,
)

UNKNOWN = "unknown"
OTHER = "other"
EXPIRY_SECONDS = 30 * 86400
# This share of the series is reserved for devices that this host really has.
_RESERVED = 0.25
# Twice the default number of series, since a storm on a log host fills them all.
_CACHED_LABELS = 4096


class FaultCounters:
    """The live counts. `collect` copies the series that have changed, for saving and scrapes."""

    def __init__(self, saved: Mapping[Labels, Series]) -> None:
        self.max_series = 0  # Until it is configured.
        # The counts as of the last `collect`. The dict is replaced whole, so any thread can read
        # it.
        self.collected = dict(saved)
        self._series = {labels: copy(series) for labels, series in saved.items()}
        self._sizes = Counter(map(type, saved))
        # This is a dict because a set's order would shuffle the scrape from one start to the next.
        self._changed: dict[Labels, None] = {}

    def count(
        self, fault: Fault, source: str, host: str, now: float, *, is_known: bool, is_central: bool
    ) -> None:
        """`host` is empty for this host. `is_known`: it names a device of this host, or none."""
        device = fault.device or UNKNOWN
        labels: FaultLabels
        if fault.kind == "completion":
            syndrome, vendor = fault.syndrome, fault.vendor_syndrome
            labels = _error_labels(
                source, host, device, fault.producer, fault.code, syndrome, vendor
            )
        elif fault.kind == "setup":
            cause = fault.code, fault.errno or UNKNOWN, owner_of(fault)
            labels = SetupLabels(source, host, device, *cause, fault.producer or UNKNOWN)
        else:
            labels = EventLabels(host, device, fault.code)
        if labels not in self._series:
            # A log host cannot check any device, so it is not held to the smaller share.
            share = 1 if is_known or is_central else 1 - _RESERVED
            if self._sizes[type(labels)] >= self.max_series * share:
                self.add(OverflowLabels(), fault.count, now)
                labels = _overflow(labels, is_known)
        self.add(labels, fault.count, now, fault.timestamp)

    def add(self, labels: Labels, count: int, now: float, happened: float = 0) -> None:
        if (series := self._series.get(labels)) is None:
            series = self._series[labels] = Series()
            self._sizes[type(labels)] += 1
        series.count += count
        series.counted = now
        if happened > series.last:
            series.last = happened
        self._changed[labels] = None

    def expire(self, now: float) -> None:
        for labels, series in list(self._series.items()):
            if isinstance(labels, FaultLabels) and series.counted <= now - EXPIRY_SECONDS:
                del self._series[labels]
                self._sizes[type(labels)] -= 1
                self._changed[labels] = None
                if isinstance(labels, ErrorLabels):
                    self.add(ExpiredLabels(labels.status), series.count, now)

    def clamp(self, now: float) -> None:
        """What was counted while the clock was ahead must still age."""
        for labels, series in self._series.items():
            if series.counted > now:
                series.counted, series.last = now, min(series.last, now)
                self._changed[labels] = None

    def collect(self, changes: Changes) -> None:
        counts = dict(self.collected)
        for labels in self._changed:
            if labels in self._series:
                counts[labels] = copy(self._series[labels])
            else:
                counts.pop(labels, None)
        changes.add("counts", counts if changes.is_whole else self._changed, counts)
        self.collected, self._changed = counts, {}


@lru_cache(maxsize=_CACHED_LABELS)
def _error_labels(
    source: str,
    host: str,
    device: str,
    producer: str | None,
    status: str,
    syndrome: int | None,
    vendor: int | None,
) -> ErrorLabels:
    codes = hex_code(syndrome) or UNKNOWN, hex_code(vendor) or UNKNOWN
    owner = advise(status, vendor).owner
    return ErrorLabels(source, host, device, *codes, status, owner, producer or UNKNOWN)


@lru_cache(maxsize=_CACHED_LABELS)
def _overflow(labels: FaultLabels, is_known_device: bool) -> FaultLabels:
    """Replace unbounded labels by "other". Those that remain are enough to route an alert."""
    device = labels.device if is_known_device else OTHER
    labels = replace(labels, origin_host=labels.origin_host and OTHER, device=device)
    if isinstance(labels, ErrorLabels):
        syndrome = hex_code(BY_NAME[labels.status].syndrome) or OTHER
        return replace(labels, syndrome=syndrome, vendor_syndrome=OTHER, producer=OTHER)
    if isinstance(labels, SetupLabels):
        return replace(labels, errno=OTHER)
    return labels
