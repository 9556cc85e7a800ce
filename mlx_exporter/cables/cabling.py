"""The survey file's content: what each port is plugged into, and how its signal is.

Anyone's text can reach that file through a switch's name, so every field is bounded.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from mlx_exporter.catalogue.naming import MANAGED_SWITCH, UNMANAGED_SWITCH
from mlx_exporter.host.pci_config import PciConfig

MAX_CHARACTERS = 96
MAX_LANES = 16
MAX_COUNT = 2**63 - 1

Line = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f]+\Z", max_length=MAX_CHARACTERS)]
_Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
_Time = Annotated[float, Meta(ge=0, le=2**34)]
Tool = Literal["smpquery", "lldpctl", "mlxlink"]


class _Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Neighbor(_Record, frozen=True):
    switch_id: Line
    switch_port: Line
    seen_at: _Time
    # The switch's own description, and its name in the node name map.
    description: Line | None = None
    alias: Line | None = None

    @property
    def switch(self) -> str | None:
        return self.alias or self.description

    @property
    def name(self) -> str:
        """The short name by which people know the switch."""
        name = (
            self.switch if self.switch and UNMANAGED_SWITCH not in self.switch else self.switch_id
        )
        managed = re.fullmatch(MANAGED_SWITCH, name)
        return "".join(managed.groups("")) if managed else name

    def __str__(self) -> str:
        return f"{self.name} port {self.switch_port}"


class Cable(_Record, frozen=True):
    serial_number: Line
    seen_at: _Time
    vendor: Line | None = None
    part_number: Line | None = None


class Light(_Record, frozen=True):
    """Optical power in dBm for each lane, with the module's own limits."""

    lanes: Annotated[tuple[float | None, ...], Meta(max_length=MAX_LANES)]
    low: float | None = None
    high: float | None = None

    def outside_limits(self) -> dict[int, float]:
        low, high = self.low, self.high
        if low is None or high is None:
            return {}
        lanes = enumerate(self.lanes)
        return {lane: dbm for lane, dbm in lanes if dbm is not None and not low <= dbm <= high}


class Signal(_Record, frozen=True):
    """The state of the link, as mlxlink read it during the survey."""

    is_up: bool
    width: _Count | None = None
    effective_errors: _Count | None = None
    symbol_errors: _Count | None = None
    raw_errors: Annotated[tuple[_Count | None, ...], Meta(max_length=MAX_LANES)] = ()
    effective_ber: float | None = None
    raw_ber: float | None = None
    rx: Light | None = None
    tx: Light | None = None
    # The firmware's recommendation, if it has found a problem.
    diagnosis: Line | None = None

    def lights(self) -> dict[str, Light]:
        return {side: light for side, light in (("rx", self.rx), ("tx", self.tx)) if light}


class Silence(_Record, frozen=True):
    """How many surveys in a row a switch has not answered, while the link stayed up."""

    times: _Count
    asked_at: _Time
    link_downed: _Count | None = None


class Link(_Record, frozen=True):
    device: Line
    port: _Count
    pci_address: Line | None = None
    # A bond is one port with a link for each member.
    member: Line | None = None
    neighbor: Neighbor | None = None
    cable: Cable | None = None
    signal: Signal | None = None
    silence: Silence | None = None
    # The adapter's.
    guid: Line | None = None

    @property
    def place(self) -> str:
        return self.member or str(self.port)

    def __str__(self) -> str:
        cable = self.cable and f"cable {self.cable.serial_number}"
        return ", ".join(str(part) for part in (self.neighbor, cable) if part)


class Refusal(_Record, frozen=True):
    tool: Tool
    message: Line
    # None if the tool is missing.
    device: Line | None = None


class Survey(_Record, frozen=True):
    format: Literal[1]
    time: _Time
    links: Annotated[tuple[Link, ...], Meta(max_length=1024)] = ()
    # The tools that this host's ports needed.
    tools: tuple[Tool, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    # What only root can read of PCI functions, by address. It holds until the next boot.
    pci_configs: Annotated[dict[Line, PciConfig], Meta(max_length=4096)] = {}
    boot_id: Line | None = None


class Flaw(NamedTuple):
    """Why the survey file cannot be used, or can be used only in part."""

    problem: Literal["missing", "unreadable", "damaged", "stale"]
    message: str


@dataclass(frozen=True, slots=True)
class Cabling:
    """A survey, matched to the devices that the host has at present."""

    survey: Survey | None = None
    flaw: Flaw | None = None
    # Keyed by device name. The links of a stale survey have no signal.
    links: Mapping[str, Sequence[Link]] = field(default_factory=dict)
