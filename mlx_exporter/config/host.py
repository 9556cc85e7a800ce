"""The `devices`, `collectors` and `expect` sections."""

from typing import Annotated, Literal

import msgspec

from mlx_exporter.config.device_lists import EVERY_DEVICE, DeviceList, is_listed
from mlx_exporter.config.values import Duration, Section, Text

_NO_DEVICE = DeviceList()
_LinkLayer = Annotated[
    str, msgspec.Meta(pattern=r"(?i)^(infiniband|ethernet)\Z", description="InfiniBand or Ethernet")
]


class Devices(Section, frozen=True):
    include: DeviceList = EVERY_DEVICE
    exclude: DeviceList = _NO_DEVICE
    virtual_functions: bool = False
    management_functions: bool = False
    optional: bool = False

    def __post_init__(self) -> None:
        if "/" in self.include + self.exclude:
            raise ValueError(
                "this selects whole devices, so leave out the /PORT; for a port that is out of "
                "use, run `mlx-exporter repaired --retire`"
            )

    def excludes(self, name: str | None, address: str | None) -> bool:
        return is_listed(self.exclude, name, address)

    def selects(self, name: str, address: str | None) -> bool:
        return is_listed(self.include, name, address) and not self.excludes(name, address)


class Collectors(Section, frozen=True):
    """What is switched off is not read."""

    profile: Literal["full", "lean"] = "full"
    ports: bool = True
    counters: bool = True
    hw_counters: bool = True
    info: bool = True
    pcie: bool = True
    temperature: bool = True
    carrier: bool = True
    ethtool: bool = True
    adapters: bool = True
    findings: bool = True
    addresses: bool = True
    process: bool = True
    ethtool_interval: Duration = Duration(60)


class Expectation(Section, frozen=True):
    devices: DeviceList = EVERY_DEVICE
    active_ports: Annotated[int, msgspec.Meta(ge=0)] | None = None
    rate_gbps: Annotated[float, msgspec.Meta(gt=0, le=100_000)] | None = None
    # A version, or a glob such as `28.39.*`.
    firmware: Text | None = None
    link_layer: _LinkLayer | None = None
    mtu: Annotated[int, msgspec.Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if not self.devices:
            raise ValueError("devices is empty; name some, or remove the key")
        if self.active_ports is None and not self.pins_a_setting:
            raise ValueError(
                "this expects nothing; add active_ports, rate_gbps, firmware, link_layer or mtu"
            )

    @property
    def pins_a_setting(self) -> bool:
        return any((self.rate_gbps, self.firmware, self.link_layer, self.mtu))

    def covers(self, name: str, address: str | None, port: int | None = None) -> bool:
        return is_listed(self.devices, name, address, port)
