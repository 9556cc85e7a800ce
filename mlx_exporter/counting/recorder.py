"""Where a fault goes once it is found: to its host and device, the counts and the history."""

from collections.abc import Collection, Mapping
from typing import get_args

from mlx_exporter.config.logs import Scope
from mlx_exporter.counting.attribution import ThisHost
from mlx_exporter.counting.counters import UNKNOWN, FaultCounters
from mlx_exporter.counting.history import History
from mlx_exporter.jobs.involvement import involved_in
from mlx_exporter.jobs.usage import Involved, Usage
from mlx_exporter.logs.parse.fault import Fault, Found, Gap, GapReason
from mlx_exporter.logs.sources.base import Loss
from mlx_exporter.logs.sources.files.names import restored
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.state import DropLabels, State

DROP_REASONS = sorted({"no_host", *get_args(GapReason), *get_args(Loss)})


class FaultRecorder:
    """The one way into the tally and the history, which all sources share."""

    def __init__(self, saved: State, host: ThisHost, clock: Clock) -> None:
        self.counters = FaultCounters(saved.counts)
        self.history = History(saved, self._involved_in)
        self.host = host
        # By source and file.
        self.links: dict[str, Mapping[str, Collection[str]]] = {}
        self._clock = clock

    def enter(self, found: list[Found], source: str, scope: Scope, stream: str) -> bool:
        """Tells whether anything was counted."""
        now, device_index, has_counted = self._clock.time(), self.host.device_index, False
        for fault in found:
            if isinstance(fault, Gap):
                self.drop(source, fault.reason, 1)
            elif scope == "shared" and fault.origin.short_name is None:
                self.drop(source, "no_host", fault.count)
            elif scope == "shared" and fault.origin.short_name != self.host.short_name:
                continue  # No loss: that host counts it.
            elif fault.any_vendor and (
                scope == "central" or not device_index.is_mellanox(fault.pci_address or "")
            ):
                continue
            else:
                host = (fault.origin.short_name or UNKNOWN) if scope == "central" else ""
                if not (host or fault.device):
                    fault = self.host.with_device(fault)
                is_known = not host and (not fault.device or fault.device in device_index.devices)
                self.counters.count(fault, source, host, is_known, now)
                self.history.add(fault, source, host, stream, now)
            has_counted = True
        return has_counted

    def drop(self, source: str, reason: str, count: int) -> None:
        self.counters.add(DropLabels(source, reason), count, self._clock.time())

    def _involved_in(self, fault: Fault, source: str, host: str, stream: str) -> Involved | None:
        if not self.host.jobs:
            return None
        path = restored(stream)
        paths = path, *self.links.get(source, {}).get(path, ())
        # This host's jobs say nothing of another's fault.
        involved = involved_in(fault, paths, Usage() if host else self.host.jobs.usage)
        return involved if involved.job or involved.exposed else None
