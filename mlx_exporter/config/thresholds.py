"""The `thresholds` section. A test holds its defaults against the alert rules."""

from typing import Annotated

import msgspec
from msgspec.structs import fields, force_setattr

from mlx_exporter.config.values import Duration, Section

_MINUTE, _HOUR = 60, 3600


class Limit(Section, frozen=True):
    """A counter is over it when it has grown by more than `above`, `within` that time."""

    # No file can give these values. They stand for the counter's defaults.
    above: Annotated[int, msgspec.Meta(ge=0)] = -1
    within: Duration = Duration(0)


def _limit(above: int, seconds: int) -> Limit:
    return Limit(above, Duration(seconds))


class Thresholds(Section, frozen=True):
    link_downed: Limit = _limit(2, 12 * _HOUR)
    symbol_error: Limit = _limit(120, _HOUR)
    local_link_integrity_errors: Limit = _limit(0, 10 * _MINUTE)
    excessive_buffer_overrun_errors: Limit = _limit(0, 10 * _MINUTE)
    link_error_recovery: Limit = _limit(25, 5 * _MINUTE)
    port_rcv_errors: Limit = _limit(3000, 5 * _MINUTE)
    hw_rx_icrc_encapsulated: Limit = _limit(0, 5 * _MINUTE)
    eth_rx_crc_errors_phy: Limit = _limit(3000, 5 * _MINUTE)
    port_xmit_discards: Limit = _limit(30_000, 5 * _MINUTE)
    hw_local_ack_timeout_err: Limit = _limit(300, 5 * _MINUTE)
    hw_roce_slow_restart: Limit = _limit(3000, 5 * _MINUTE)
    eth_pause_seconds: Limit = _limit(150, 5 * _MINUTE)
    eth_tx_pause_storm_error_events: Limit = _limit(0, 10 * _MINUTE)

    port_down_for: Duration = Duration(4 * _MINUTE)
    device_lost_for: Duration = Duration(5 * _MINUTE)
    boot_grace: Duration = Duration(10 * _MINUTE)
    remember_port_for: Duration = Duration(24 * _HOUR)
    remember_device_for: Duration = Duration(2 * _HOUR)
    remember_event_for: Duration = Duration(_HOUR)

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(given := getattr(self, field.name), Limit):
                above = given.above if given.above >= 0 else field.default.above
                force_setattr(self, field.name, Limit(above, given.within or field.default.within))
        if self.port_down_for >= self.remember_port_for:
            raise ValueError(
                "a port would never be critical; keep port_down_for below remember_port_for"
            )
        if self.device_lost_for >= self.remember_device_for:
            raise ValueError(
                "a device would never be critical; keep device_lost_for below remember_device_for"
            )
