"""The values of the settings that are only ever different, as they are exported and pinned."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.health.observation import Observation
from mlx_exporter.host.gpus import Function
from mlx_exporter.host.pci_config import ACS_REDIRECTS
from mlx_exporter.host.settings import PortSettings
from mlx_exporter.host.snapshot import Device, Port

_ROCE_MTUS = 4096, 2048, 1024, 512, 256
# Soft-RoCE allows less for the headers than the kernel does for an adapter.
_HEADER_BYTES, _SOFT_HEADER_BYTES = 96, 80


class Value(NamedTuple):
    port: Port | None
    # A key of the catalogue's `COMPARED`.
    setting: str
    # None if it is unknown.
    text: str | None


def as_text(setting: str, value: object) -> str | None:
    """Of a reading, or of a key under `expect`."""
    if value is None:
        return None
    if setting == "pkey":
        return f"{int(str(value), 0):#06x}"
    if setting == "nearest_gpu":
        # lspci leaves out the domain, and nvidia-smi gives it eight digits and capitals.
        *domain, bus, function = str(value).lower().split(":")
        return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{function}"
    if isinstance(value, tuple):
        return ",".join(map(str, sorted(set(value)))) or "none"
    return str(value)


def values_of(seen: Observation, device: Device) -> Iterator[Value]:
    """Of every setting that applies to the device and its ports."""
    for port in None, *device.ports:
        found = _of_port(seen, device, port) if port else _of_device(seen, device)
        yield from (Value(port, name, as_text(name, value)) for name, value in found.items())


def _of_device(seen: Observation, device: Device) -> dict[str, object]:
    if not (address := device.facts.pci_address) or device.facts.has_parent:
        return {}
    gpu = distance = acs = None
    if seen.settings and (own := seen.settings.topology.adapters.get(address)):
        gpu = next(iter(own.nearest(seen.settings.topology.gpus)), None)
        distance = gpu and own.distance(gpu)
        acs = gpu and _acs_between(seen, own, gpu)
    return {
        "max_read_request": seen.pci_config(address).max_read_request,
        "nearest_gpu": gpu.address if gpu and distance else None,
        "gpu_distance": distance,
        "acs": acs,
    }


def _acs_between(seen: Observation, adapter: Function, gpu: Function) -> str | None:
    values = [seen.pci_config(address).acs for address in adapter.switch_ports(gpu)]
    if any(own and own & ACS_REDIRECTS for own in values):
        return "redirect"
    return "direct" if values and None not in values else None


def _of_port(seen: Observation, device: Device, port: Port) -> dict[str, object]:
    read = seen.settings.ports if seen.settings else {}
    own, facts = read.get((device.name, port.number), PortSettings()), port.facts
    if facts.link_layer == "InfiniBand":
        return {"pkey": own.pkey}
    if facts.link_layer != "Ethernet" or device.facts.is_iwarp:
        return {}
    room = (facts.mtu or 0) - (_HEADER_BYTES if device.facts.pci_address else _SOFT_HEADER_BYTES)
    gid = {"gid_index": facts.gid_index, "gid_type": facts.gid_type and facts.gid_type[-2:]}
    has_own_gid = facts.has_routable_gid or not seen.snapshot.needs_no_gid(device, port)
    return {
        "roce_mtu": next((size for size in _ROCE_MTUS if size <= room), None),
        **(gid if has_own_gid else {}),
        "traffic_class": own.traffic_class,
        "trust": own.qos.trust,
        "pfc": own.qos.pfc,
    }
