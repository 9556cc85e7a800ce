"""Finds each device's history, although its name and its PCI address can change.

When a card is lost, the kernel gives its name to the next one at the following boot. A BIOS update
can renumber the bus. Only the GUID stays with a card, and some devices have none. A card that is
new, and has the address or the name of one that is gone, has replaced it and takes over its record.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from mlx_exporter.host.snapshot import Snapshot

# The fields that must be known and equal for a match, from the strongest evidence to the weakest.
# Several devices can share a GUID or an address.
_MATCHES = (
    ("guid", "pci_address", "name"),
    ("guid", "pci_address"),
    ("guid", "name"),
    ("guid",),
    ("pci_address", "name"),
    ("pci_address",),
    ("name",),
)


class Identified(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def pci_address(self) -> str | None: ...
    @property
    def guid(self) -> str | None: ...


class Identity(NamedTuple):
    name: str
    pci_address: str | None
    guid: str | None


def identities_in(snapshot: Snapshot) -> list[Identity]:
    return [
        *(Identity(d.name, d.facts.pci_address, d.facts.guid) for d in snapshot.devices),
        *(Identity(name, snapshot.addresses.get(name), None) for name in snapshot.unresponsive),
    ]


def match(
    devices: Iterable[Identified], records: Mapping[str, Identified], left_out: Collection[str] = ()
) -> dict[Identified, str]:
    """The key of each device's record. Devices that the host has never had are left out.

    A device at one of the addresses `left_out` was here before, so it replaces nothing when it
    takes a lost card's name.
    """
    unmatched, free, keys = list(devices), dict(records), {}
    for fields in _MATCHES:
        for device in list(unmatched):
            wanted = _values(device, fields)
            if not all(wanted) or (fields == ("name",) and device.pci_address in left_out):
                continue
            if key := next((k for k, own in free.items() if _values(own, fields) == wanted), None):
                keys[device] = key
                unmatched.remove(device)
                del free[key]
    return keys


def is_other_adapter(one: Identified, other: Identified) -> bool:
    return bool(one.guid and other.guid and one.guid != other.guid)


def _values(identified: Identified, fields: tuple[str, ...]) -> list[str | None]:
    return [getattr(identified, field) for field in fields]
