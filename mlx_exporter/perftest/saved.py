"""Keeps each probe's last result through a restart."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec

from mlx_exporter.cqe.status import BY_NAME
from mlx_exporter.perftest.result import End, Failure, Measurement, Result, Skip
from mlx_exporter.perftest.schedule import ProbeStatus
from mlx_exporter.store.state import Changes


class _Packed(msgspec.Struct, omit_defaults=True):
    # Every setting of the probe: under other settings, the result would mean something else.
    probe: str
    measurement: Measurement | None = None
    failure: Failure | None = None
    near: End | None = None
    far: End | None = None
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
        is_known = not old.failure or old.failure.status in (None, *BY_NAME)
        if old.probe != repr(status.probe) or not is_known:
            return status
        outcome = old.measurement or old.failure
        return replace(
            status,
            result=Result(outcome, old.near, old.far) if outcome else None,
            ran_at=old.ran_at,
            succeeded_at=old.succeeded_at,
            skipped=status.skipped or old.skipped,
        )

    def collect(self, statuses: Iterable[ProbeStatus], changes: Changes) -> None:
        packed = {s.key: _packed(s) for s in statuses if s.result or s.skipped}
        changes.add_difference("probes", self._saved, packed)
        self._saved = packed


def _packed(status: ProbeStatus) -> bytes:
    result = status.result
    outcome = result.outcome if result else None
    return msgspec.json.encode(
        _Packed(
            repr(status.probe),
            outcome if isinstance(outcome, Measurement) else None,
            outcome if isinstance(outcome, Failure) else None,
            result.near if result else None,
            result.far if result else None,
            status.ran_at,
            status.succeeded_at,
            status.skipped,
        )
    )
