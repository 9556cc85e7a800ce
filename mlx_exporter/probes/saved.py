"""Keeps each probe's last result through a restart."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec

from mlx_exporter.probes.protocol import Ended
from mlx_exporter.probes.result import Skip
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.store.state import Changes


class _Packed(Ended, kw_only=True):
    # Every setting of the probe: under other settings, the result would mean something else.
    probe: str
    ran_at: float | None = None
    succeeded_at: float | None = None
    skipped: tuple[Skip, float] | None = None


class SavedResults:
    """The `probes` section of the state."""

    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self._saved = saved

    def restored(self, status: ProbeStatus) -> ProbeStatus:
        """`attempted_at` stays the start, or a host that was off would have stale probes."""
        try:
            old = msgspec.json.decode(self._saved[status.key], type=_Packed)
        except (KeyError, ValueError, msgspec.DecodeError):
            return status
        if old.probe != repr(status.probe):
            return status
        return replace(
            status,
            result=old.result if old.measurement or old.failure else None,
            ran_at=old.ran_at,
            succeeded_at=old.succeeded_at,
            skipped=status.skipped or old.skipped,
        )

    def collect(self, statuses: Iterable[ProbeStatus], changes: Changes) -> None:
        packed = {s.key: _packed(s) for s in statuses if s.result or s.skipped}
        changes.add_difference("probes", self._saved, packed)
        self._saved = packed


def _packed(status: ProbeStatus) -> bytes:
    ended = Ended.of(status.result) if status.result else Ended()
    packed = _Packed(
        **msgspec.structs.asdict(ended),
        probe=repr(status.probe),
        ran_at=status.ran_at,
        succeeded_at=status.succeeded_at,
        skipped=status.skipped,
    )
    return msgspec.json.encode(packed)
