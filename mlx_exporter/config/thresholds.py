"""The `thresholds` section. The limits of counters, and their defaults, are the catalogue's."""

from typing import Annotated

import msgspec
from msgspec.structs import force_setattr

from mlx_exporter.catalogue.checks import THRESHOLDS
from mlx_exporter.config.values import Duration, Section

_MINUTE, _HOUR = 60, 3600


class Limit(Section, frozen=True):
    """A counter is over it when it has grown by more than `above`, `within` that time."""

    # No file can give these values. They stand for the counter's defaults.
    above: Annotated[int, msgspec.Meta(ge=0)] = -1
    within: Duration = Duration(0)


_DEFAULTS = {key: Limit(row.above, Duration(row.within_seconds)) for key, row in THRESHOLDS.items()}
_CounterLimits = msgspec.defstruct(
    "CounterLimits",
    [(key, Limit, default) for key, default in _DEFAULTS.items()],
    bases=(Section,),
    frozen=True,
)


class Thresholds(_CounterLimits, frozen=True):  # type: ignore[misc, valid-type, call-arg]
    port_down_for: Duration = Duration(4 * _MINUTE)
    device_lost_for: Duration = Duration(5 * _MINUTE)
    boot_grace: Duration = Duration(10 * _MINUTE)
    # Without these two, what is lost is remembered until it is back or retired.
    remember_port_for: Duration | None = None
    remember_device_for: Duration | None = None
    remember_event_for: Duration = Duration(_HOUR)

    def __post_init__(self) -> None:
        for key, default in _DEFAULTS.items():
            given = self.limit(key)
            within, above = given.within or default.within, default.above
            # Nothing is paused for longer than `within`, so the default becomes its share of that.
            if THRESHOLDS[key].unit == "paused seconds" and within <= above:
                above = int(above * within / default.within)
            force_setattr(self, key, Limit(given.above if given.above >= 0 else above, within))
        if self.remember_port_for and self.port_down_for >= self.remember_port_for:
            raise ValueError(
                "a port would never be critical; keep port_down_for below remember_port_for"
            )
        if self.remember_device_for and self.device_lost_for >= self.remember_device_for:
            raise ValueError(
                "a device would never be critical; keep device_lost_for below remember_device_for"
            )

    def limit(self, key: str) -> Limit:
        limit: Limit = getattr(self, key)
        return limit
