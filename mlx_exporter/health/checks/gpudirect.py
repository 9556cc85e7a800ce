"""Settings that stand between a GPU and its adapter. What is right depends on the platform."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.settings import NEEDS_ROOT
from mlx_exporter.health.observation import Observation, Problem, Unknown, Where, at
from mlx_exporter.host.gpus import Function
from mlx_exporter.host.pci_config import ACS_REDIRECTS
from mlx_exporter.host.settings import HostSettings

# Source validation, request redirect, completion redirect and upstream forwarding.
_ACS_MASK = 0x1D
# For the port to a Data Direct function, the port to its GPU, and their root port. From rdma-core's
# `rdma_topo`.
_DATA_DIRECT_ACS = 0x19, 0x15, 0x1C


class _WrongPort(NamedTuple):
    address: str
    acs: int
    wanted: int


def acs_redirect(seen: Observation) -> Iterator[Problem | Unknown]:
    """Only the ports of the switch that a GPU and its adapter share are judged."""
    if not (settings := seen.settings) or settings.platform.is_guest:
        return
    topology, gpus = settings.topology, _own_gpus(settings)
    places = {d.facts.pci_address: at(d) for d in seen.snapshot.devices if not d.facts.is_virtual}
    adapters = [own for own in topology.adapters.values() if own.address in places]
    found: dict[Where, list[_WrongPort]] = defaultdict(list)
    for function in topology.data_direct or adapters:
        for gpu in function.nearest(gpus):
            wrong = _wrong_ports(seen, function, gpu, is_data_direct=bool(topology.data_direct))
            if wrong is None:
                yield Unknown(NEEDS_ROOT)
            elif wrong:
                found[places.get(function.address, Where(None, function.address))] += wrong
    advice = _acs_cure({port.address: port.wanted for own in found.values() for port in own})
    for where, ports in found.items():
        values = ", ".join(
            f"{port.address} has {port.acs:#04x} and needs {port.wanted:#04x}"
            for port in dict.fromkeys(ports)
        )
        what = (
            "ACS is not as Data Direct needs it between this function and its GPU"
            if topology.data_direct
            else "ACS sends its GPU's traffic through the CPU"
        )
        yield Problem("warning", f"{what}: the bridge {values}.", where, advice=advice)


def _wrong_ports(
    seen: Observation, function: Function, gpu: Function, *, is_data_direct: bool
) -> list[_WrongPort] | None:
    """None if a config space that would tell cannot be read."""
    if not (ports := function.switch_ports(gpu)):
        return []
    wanted, bits = dict.fromkeys(ports, 0), ACS_REDIRECTS
    if is_data_direct:
        wanted, bits = dict(zip((*ports, gpu.bridges[0]), _DATA_DIRECT_ACS, strict=True)), _ACS_MASK
    elif (has_ats := seen.pci_config(function.address).has_ats) is not False:
        # An adapter with ATS is set up for guests, and gets past a port that redirects.
        return [] if has_ats else None
    values = {address: seen.pci_config(address).acs for address in wanted}
    wrong = [
        _WrongPort(address, acs & _ACS_MASK, wanted[address])
        for address, acs in values.items()
        if acs is not None and (acs ^ wanted[address]) & bits
    ]
    return None if None in values.values() and not wrong else wrong


def _acs_cure(wanted: dict[str, int]) -> str:
    """One cure for the whole host."""
    commands = "; ".join(
        f"for p in {' '.join(own for own in sorted(wanted) if wanted[own] == value)}; "
        f"do sudo setpci -s $p ECAP_ACS+6.w={value:04x}:{_ACS_MASK:04x}; done"
        for value in sorted(set(wanted.values()))
    )
    argument = ";".join(f"{_as_flags(wanted[address])}@{address}" for address in sorted(wanted))
    return (
        f"Until the next boot, with no job running: `{commands}`. For good, set it in the BIOS, or "
        f'boot a recent kernel with `pci=config_acs="{argument}"`. '
        "Then run `sudo mlx-exporter survey`."
    )


def _as_flags(value: int) -> str:
    """From the highest bit down, with `x` for those that stay as they are."""
    return "".join(str(value >> n & 1) if _ACS_MASK >> n & 1 else "x" for n in range(6, -1, -1))


def gpudirect_missing(seen: Observation) -> Iterator[Problem | Unknown]:
    if not (settings := seen.settings) or not _own_gpus(settings):
        return
    if settings.gpudirect.way is None:
        yield Unknown(settings.gpudirect.unknown_because)
    elif settings.gpudirect.way == "none":
        yield Problem(
            "warning",
            "nvidia-peermem is not loaded, and NVIDIA's closed driver has no dma-buf. "
            "So no job can use GPUDirect RDMA, and all traffic is copied through the host's "
            "memory.",
            brief="no peermem and no dma-buf",
        )


def iommu_translating(seen: Observation) -> Iterator[Problem | Unknown]:
    if not (settings := seen.settings) or not (gpus := _own_gpus(settings)):
        return
    topology, platform = settings.topology, settings.platform
    has_guests = any(own.is_given_to_guest for own in topology.gpus) or any(
        own.is_given_to_guest for own in seen.snapshot.adapters
    )
    has_ats = any(seen.pci_config(address).has_ats for address in topology.adapters)
    if platform.is_guest or not platform.is_x86 or topology.data_direct or has_guests or has_ats:
        return
    functions = *topology.adapters.values(), *gpus
    if translated := [own for own in functions if (own.iommu or "").startswith("DMA")]:
        yield Problem(
            "warning",
            f"The IOMMU translates ({translated[0].iommu}) for {len(translated)} of "
            f"{len(functions)} GPUs and adapters, such as {translated[0].address}. NVIDIA does not "
            "support GPUDirect in that mode on bare-metal x86.",
            brief=f"IOMMU mode {translated[0].iommu}",
        )
    elif any(own.iommu == "" for own in functions):
        yield Unknown("this kernel does not give the type of an IOMMU group")


def _own_gpus(settings: HostSettings) -> list[Function]:
    return [gpu for gpu in settings.topology.gpus if not gpu.is_given_to_guest]
