"""The devices and ports that a probe's `device` stands for."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.device_lists import is_glob, is_listed
from mlx_exporter.config.host import Devices
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.values import split_list
from mlx_exporter.host.facts import address_of, locate
from mlx_exporter.host.roles import data_ports
from mlx_exporter.host.sysfs import class_folder, device_names
from mlx_exporter.probes.ends import default_ports, is_never_probed, require_probeable
from mlx_exporter.probes.result import failed


class ListedDevices:
    """Matches lists against the devices that the host had at the last `refresh`.

    One that is gone no longer matches. The host's history tells a lost device from one that was
    renamed, lent or retired, and reports the loss.

    Only `examine` reads a device's own files, so nothing else can hang.
    """

    def __init__(self, sysfs: Path, selection: Devices) -> None:
        self._sysfs = sysfs
        self._selection = selection
        # These are by name.
        self._addresses: dict[str, str | None] = {}
        self._selected: dict[str, bool] = {}
        self._management: set[str] = set()
        self.refresh()

    def __contains__(self, name: str) -> bool:
        return name in self._addresses

    def matching(self, devices: str) -> list[str]:
        """The names. An item that matches nothing is returned as it is, so that its probe fails.

        A glob matches only what the configuration selects. A name or an address is taken as meant.
        """
        names: list[str] = []
        for item in split_list(devices):
            pattern = item.partition("/")[0]
            found = self._found(pattern)
            if is_glob(pattern):
                found = [n for n in found if self._selected[n] and n not in self._management]
            names += found or [pattern]
        return list(dict.fromkeys(names))

    def globbed(self, probes: Iterable[Probe]) -> list[str]:
        """The devices to `examine`: those that the probes' globs match at present."""
        listed = (probe.device for probe in probes if is_glob(probe.device))
        names = {name for devices in listed for name in self.matching(devices)}
        return sorted(names & self._addresses.keys())

    def examine(self, name: str) -> None:
        """Blocks."""
        if is_never_probed(self._sysfs, name, self._selection):
            self._management.add(name)

    def refresh(self) -> None:
        before, self._addresses, self._selected = self._addresses, {}, {}
        for name in device_names(class_folder(self._sysfs)):
            location = locate(self._sysfs, name, self._selection)
            address = address_of(location.function)
            if address != before.get(name):  # Names shift when a card is lost.
                self._management.discard(name)
            self._addresses[name], self._selected[name] = address, location.is_selected

    def _found(self, pattern: str) -> list[str]:
        return sorted(n for n, address in self._addresses.items() if is_listed(pattern, n, address))


def local_ends(probe: Probe, port: int) -> list[tuple[str, int]]:
    """The devices and ports of this host that a probe of that port uses."""
    ends: list[tuple[str, int]] = [(probe.device, port)]
    if probe.peer_device and not probe.peer:
        ends.append((probe.peer_device, probe.peer_port or port))
    return ends


def probes_by_port(sysfs: Path, selection: Devices, probe: Probe, devices: str) -> dict[int, Probe]:
    """The probe of one device, for each port that it tests. `devices` is its list. Blocks."""
    name = probe.device
    require_probeable(sysfs, name, selection)
    if probe.port:
        return {probe.port: probe}
    location = locate(sysfs, name, selection)
    address = address_of(location.function)
    items = [item.partition("/") for item in split_list(devices)]
    wanted = [ports for own, _, ports in items if own == name or is_listed(own, name, address)]
    numbers: set[int] = set()
    for ports in filter(None, wanted):
        existing = [int(ports)] if ports.isdecimal() else data_ports(location.folder)
        numbers.update(n for n in existing if n and is_listed(f"*/{ports}", name, None, n))
    if "" in wanted or not wanted:
        defaults = default_ports(sysfs, name)
        # With the port left open, the other end takes its own data port, whose number can differ.
        if not numbers and len(defaults) == 1 and not probe.peer_port:
            return {defaults[0]: probe}
        numbers.update(defaults[:1] if probe.peer_port else defaults)
    if not numbers:
        raise failed(Reason.NO_SUCH_DEVICE, f"there is no data port {name}/{wanted[0]}")
    return {number: replace(probe, port=number) for number in sorted(numbers)}
