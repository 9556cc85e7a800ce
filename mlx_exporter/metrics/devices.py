"""Metrics of the RDMA devices: their identity, ports, counters, PCIe links, sensors and netdevs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import Metric

from mlx_exporter.host.pci import PciHealth, Temperature
from mlx_exporter.host.snapshot import Carrier, Device, Port, Snapshot
from mlx_exporter.host.values import saturation
from mlx_exporter.metrics.counter_names import (
    CounterMetric,
    device_hw_counter,
    port_counter,
    port_hw_counter,
)
from mlx_exporter.metrics.families import Labels, Row, families, family, info, printable

Devices = Sequence[tuple[Labels, Device]]

_PCIE: tuple[Row[PciHealth], ...] = (
    (
        "mlx_pcie_link_transfers_per_second",
        "Speed of each lane of the card's PCIe link.",
        lambda pci: pci.link.transfers_per_second if pci.link else None,
    ),
    (
        "mlx_pcie_link_lanes",
        "Width of the card's PCIe link.",
        lambda pci: pci.link.width if pci.link else None,
    ),
    (
        "mlx_pcie_link_max_transfers_per_second",
        "Speed that the card could reach, whatever its slot.",
        lambda pci: pci.best_link.transfers_per_second if pci.best_link else None,
    ),
    (
        "mlx_pcie_link_max_lanes",
        "Width that the card could reach, whatever its slot.",
        lambda pci: pci.best_link.width if pci.best_link else None,
    ),
    (
        "mlx_pcie_path_bytes_per_second",
        "Bandwidth of the slowest PCIe link between card and CPU, before packet overhead.",
        lambda pci: pci.slowest_link.bytes_per_second if pci.slowest_link else None,
    ),
)
_SENSORS: tuple[Row[Temperature], ...] = (
    ("mlx_temperature_celsius", "Temperature of the sensor.", lambda t: t.celsius),
    ("mlx_temperature_critical_celsius", "The sensor's limit.", lambda t: t.critical_celsius),
)
_CARRIERS: tuple[Row[Carrier], ...] = (
    ("mlx_netdev_up", "Whether the netdev, bond or bond member has a link.", lambda c: c.is_up),
    (
        "mlx_netdev_carrier_changes_total",
        "Times the netdev gained or lost its link: two for each flap.",
        lambda c: c.changes,
    ),
)

_STATE: tuple[Row[Port], ...] = (
    (
        "mlx_port_state_id",
        "Logical state: 1 down, 2 init, 3 armed, 4 active, 5 active defer.",
        lambda port: port.state,
    ),
    (
        "mlx_port_physical_state_id",
        "Physical state: 1 sleep, 2 polling, 3 disabled, 4 training, 5 link up, "
        "6 error recovery, 7 PHY test.",
        lambda port: port.physical_state,
    ),
    (
        "mlx_port_rate_bytes_per_second",
        "Nominal rate of the link. Absent unless the port is active.",
        lambda port: port.rate.bytes_per_second if port.rate else None,
    ),
)


def presence(snapshot: Snapshot) -> Iterator[Metric]:
    answers = {device.name: 1 for device in snapshot.devices} | dict.fromkeys(
        snapshot.unresponsive, 0
    )
    yield family(
        "mlx_devices", "RDMA devices that sysfs lists and are selected.", [({}, len(answers))]
    )
    yield family(
        "mlx_device_responsive",
        "Whether the device was read within its deadline. At 0 its other metrics are absent.",
        (({"device": printable(name)}, value) for name, value in answers.items()),
    )


def facts(snapshot: Snapshot) -> Iterator[Metric]:
    yield info(
        "mlx_device_info",
        "What the device is. Read once a minute.",
        (
            {
                "device": device.name,
                "model": device.facts.model,
                "firmware_version": device.facts.firmware,
                "board_id": device.facts.board,
                "driver": device.facts.driver,
                "pci_address": device.facts.pci_address,
                "numa_node": device.facts.numa_node,
            }
            for device in snapshot.devices
        ),
    )
    yield info(
        "mlx_port_info",
        "What the port is. Read once a minute, and when its state changes.",
        (
            {
                "device": device.name,
                "port": port.number,
                "link_layer": port.facts.link_layer,
                "netdev": port.facts.netdev,
            }
            for device, port in snapshot.ports()
        ),
    )
    yield info(
        "mlx_driver_info",
        "The loaded driver stack: inbox, ofed (MLNX_OFED or DOCA-OFED), unknown or none.",
        [{"stack": snapshot.stack.kind, "version": snapshot.stack.version}],
    )


def health(devices: Devices) -> Iterator[Metric]:
    slots = [(labels, device.pci) for labels, device in devices if device.pci]
    yield from families(_PCIE, slots)
    yield family(
        "mlx_pcie_needed_bytes_per_second",
        "Data rate of the device's fastest active port, which its PCIe path should carry.",
        ((at, d.needed_bytes_per_second) for at, d in devices if d.pci and d.pci.slowest_link),
    )
    yield family(
        "mlx_pcie_errors_total",
        "PCIe errors (AER). Stays at 0 where the platform's firmware handles them.",
        (({**at, "kind": kind}, n) for at, pci in slots for kind, n in pci.errors.items()),
    )
    sensors = [({**at, "sensor": t.sensor}, t) for at, d in devices for t in d.temperatures]
    yield from families(_SENSORS, sensors)
    netdevs = [({**at, "netdev": printable(c.netdev)}, c) for at, d in devices for c in d.carriers]
    yield from families(_CARRIERS, netdevs)


def ports(devices: Devices) -> Iterator[Metric]:
    labelled = [
        ({**labels, "port": str(port.number)}, port)
        for labels, device in devices
        for port in device.ports
    ]
    yield from families(_STATE, labelled)
    yield from _counters(port_counter, ((at, port.counters) for at, port in labelled))
    yield from _counters(port_hw_counter, ((at, port.hw_counters) for at, port in labelled))
    yield from _counters(device_hw_counter, ((at, dev.hw_counters) for at, dev in devices))
    yield family(
        "mlx_port_saturated",
        "Whether the counter has stopped at its ceiling, so that its rate is 0 whatever happens.",
        (
            ({**labels, "counter": counter}, is_full)
            for labels, port in labelled
            for counter, is_full in saturation(port.counters).items()
        ),
    )


def _counters(
    metric_of: Callable[[str], CounterMetric], folders: Iterable[tuple[Labels, Mapping[str, int]]]
) -> Iterator[Metric]:
    readings = list(folders)
    files_by_name: dict[str, list[str]] = {}
    for file in sorted({file for _, counters in readings for file in counters}):
        files_by_name.setdefault(metric_of(file).name, []).append(file)

    for name, files in files_by_name.items():
        spellings = [(file, metric_of(file).scale) for file in files]
        # If two files in one folder map to the same metric, only the first is exported. Both would
        # make a duplicate series.
        values = {
            number: (labels, counters[file] * scale)
            for file, scale in reversed(spellings)
            for number, (labels, counters) in enumerate(readings)
            if file in counters
        }
        yield family(name, metric_of(files[0]).help, values.values())
