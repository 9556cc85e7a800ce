"""The `devices`, `collectors` and `expect` sections."""

from typing import Annotated, Literal

import msgspec

from mlx_exporter.config.device_lists import EVERY_DEVICE, DeviceList, is_listed
from mlx_exporter.config.values import Duration, Section, Text

_NO_DEVICE = DeviceList()
_LinkLayer = Annotated[
    str, msgspec.Meta(pattern=r"(?i)^(infiniband|ethernet)\Z", description="InfiniBand or Ethernet")
]
_Priority = Annotated[int, msgspec.Meta(ge=0, le=7)]
_Priorities = Annotated[
    tuple[_Priority, ...], msgspec.Meta(description="a list of priorities, as in [3, 4]")
]
_HexKey = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{4}\Z")]
_PciAddress = Annotated[
    str,
    msgspec.Meta(
        pattern=r"(?i)^([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\Z",
        description="a PCI address in quotes, such as '0000:18:00.0'",
    ),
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
    # The rest are the catalogue's `COMPARED`.
    roce_mtu: Literal[256, 512, 1024, 2048, 4096] | None = None
    gid_index: Annotated[int, msgspec.Meta(ge=0, le=1023)] | None = None
    gid_type: Literal["v1", "v2"] | None = None
    traffic_class: Annotated[int, msgspec.Meta(ge=0, le=255)] | Literal["unset"] | None = None
    trust: Literal["dscp", "pcp"] | None = None
    pfc: _Priorities | _Priority | Literal["none"] | None = None
    pkey: Annotated[int, msgspec.Meta(ge=1, le=0xFFFF)] | _HexKey | None = None
    max_read_request: Literal[128, 256, 512, 1024, 2048, 4096] | None = None
    nearest_gpu: _PciAddress | None = None
    gpu_distance: Literal["PIX", "PXB", "PHB", "SYS"] | None = None
    acs: Literal["direct", "redirect"] | None = None

    def __post_init__(self) -> None:
        if not self.devices:
            raise ValueError("devices is empty; name some, or remove the key")
        if self.active_ports is None and not self.pins_a_setting:
            raise ValueError(
                f"this expects nothing; add one of {', '.join(self.__struct_fields__[1:])}"
            )

    @property
    def pins_a_setting(self) -> bool:
        return any(getattr(self, key) is not None for key in self.__struct_fields__[2:])

    def covers(self, name: str, address: str | None, port: int | None = None) -> bool:
        return is_listed(self.devices, name, address, port)
