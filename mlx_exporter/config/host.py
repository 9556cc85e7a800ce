"""The `devices`, `collectors` and `expect` sections."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

import msgspec

from mlx_exporter.config.values import Duration, Section, Text

_LinkLayer = Annotated[
    str, msgspec.Meta(pattern=r"(?i)^(infiniband|ethernet)\Z", description="InfiniBand or Ethernet")
]


class Devices(Section, frozen=True):
    """Patterns match a device's name or its PCI address."""

    include: tuple[Text, ...] = ("*",)
    exclude: tuple[Text, ...] = ()
    virtual_functions: bool = False
    optional: bool = False

    def excludes(self, *names: str | None) -> bool:
        return _any_match(self.exclude, names)

    def selects(self, *names: str | None) -> bool:
        return _any_match(self.include, names) and not self.excludes(*names)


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
    devices: Text = "*"
    active_ports: Annotated[int, msgspec.Meta(ge=0)] | None = None
    rate_gbps: Annotated[float, msgspec.Meta(gt=0, le=100_000)] | None = None
    # A version, or a glob such as `28.39.*`.
    firmware: Text | None = None
    link_layer: _LinkLayer | None = None
    mtu: Annotated[int, msgspec.Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if self.active_ports is None and not self.pins_a_setting:
            raise ValueError(
                "this expects nothing; add active_ports, rate_gbps, firmware, link_layer or mtu"
            )

    @property
    def pins_a_setting(self) -> bool:
        return any((self.rate_gbps, self.firmware, self.link_layer, self.mtu))

    def covers(self, device: str) -> bool:
        return fnmatchcase(device, self.devices)


def _any_match(patterns: tuple[str, ...], names: tuple[str | None, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names if name for pattern in patterns)
