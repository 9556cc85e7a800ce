"""A host's settings, in the form in which the rules compare them with other hosts'.

Each setting is one series, however many ports the host has. If its ports differ, the value counts
them, as in `400 Gb/s (7) and 200 Gb/s (1)`. So a host whose ports differ by design still equals
the others of its model.

Two hosts are compared only if the series has the same `kind` on both. That is a checksum of the
machine's model, its cards, and the ports on which the setting is known. A port without a link has
no rate, so its host takes another kind for the rate, and is not accused of the lost link again.
"""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.catalogue.settings import NOT_BETWEEN_HOSTS
from mlx_exporter.health.compared import values_of
from mlx_exporter.health.observation import Observation
from mlx_exporter.host.snapshot import PORT_ACTIVE, Device, Port
from mlx_exporter.host.values import BYTES_PER_GIGABIT
from mlx_exporter.metrics.families import family, info, printable


def metrics(seen: Observation) -> Iterator[Metric]:
    snapshot = seen.snapshot
    machine = (seen.settings and seen.settings.platform.machine) or "unknown"
    # Virtual functions come and go with pods and guests.
    devices = sorted((own for own in snapshot.devices if not own.facts.has_parent), key=_card)
    model = machine, [(_card(d)[0], [p.facts.link_layer for p in d.ports]) for d in devices]
    found: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    found["driver"][-1, -1], found["kernel"][-1, -1] = str(snapshot.stack), os.uname().release
    for position, device in enumerate(devices):
        for port, setting, text in _settings(seen, device):
            if text and setting not in NOT_BETWEEN_HOSTS:
                found[setting][position, port.number if port else -1] = text
    of_model = _checksum(model)
    rows: list[dict[str, object]] = [
        {"kind": _checksum(of_model, *values), "setting": name, "value": _counted(values)}
        for name, values in found.items()
    ]

    # A host that lacks a card must keep its kind here, so only its commonest board is part of it.
    boards = Counter(_card(own)[0] for own in devices)
    kind, count = _checksum(machine, boards.most_common(1)[0][0] if boards else ""), len(devices)
    # The board of a device that does not answer is unknown.
    is_known = not snapshot.unresponsive
    rows += [{"kind": kind, "setting": "adapters", "value": count}] * is_known
    yield info(
        "mlx_host_setting_info",
        "A setting of all the host's adapters or active ports, which should be the same on hosts "
        "with the same `kind`.",
        rows,
    )
    slots = _checksum(*map(_card, devices))
    yield family(
        "mlx_host_adapters",
        "RDMA devices, without virtual functions. `slots` is a checksum of their boards and PCI "
        "addresses.",
        [({"kind": kind, "machine_model": printable(machine), "slots": slots}, count)] * is_known,
    )


def _card(device: Device) -> tuple[str, str]:
    facts = device.facts
    return facts.board or facts.model or "", facts.pci_address or device.name


def _settings(seen: Observation, device: Device) -> Iterator[tuple[Port | None, str, str | None]]:
    yield None, "firmware", device.facts.firmware
    yield None, "pcie", str(device.pci.link) if device.pci and device.pci.link else None
    yield from (
        own for own in values_of(seen, device) if not own.port or own.port.state == PORT_ACTIVE
    )
    for port in (own for own in device.ports if own.state == PORT_ACTIVE):
        if port.rate:
            yield port, "rate", f"{port.rate.bytes_per_second / BYTES_PER_GIGABIT:g} Gb/s"
        if port.facts.mtu:
            yield port, "mtu", str(port.facts.mtu)


def _counted(values: dict[tuple[int, int], str]) -> str:
    counts = sorted(Counter(values.values()).items(), key=lambda item: (-item[1], item[0]))
    return counts[0][0] if len(counts) == 1 else " and ".join(f"{t} ({n})" for t, n in counts)


def _checksum(*parts: object) -> str:
    return f"{zlib.crc32(ascii(parts).encode()):08x}"
