"""Switchdev, XDR, exclusive namespaces and the like: ordinary hosts, with nothing wrong."""

from contextlib import closing

import pytest

from mlx_exporter.config.host import Expectation
from mlx_exporter.host.device_index import read_device_index
from mlx_exporter.host.reader import HostReader
from tests.health.machine import Machine, findings_of
from tests.host.trees import add_card, pcie_link, write_files

CONNECTX_8 = 0x1023
XDR = {"ports/1/rate": "800 Gb/sec (4X XDR)"}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def read(sysfs):
    with closing(HostReader(sysfs, deadline_seconds=60)) as reader:
        return reader.read()


def problems(sysfs, *expect):
    return [
        (f.check, f.severity) for f in findings_of(read(sysfs), *expect) if f.severity != "info"
    ]


@pytest.mark.parametrize(
    ("vports", "files", "ports"),
    [(9, {}, [10]), (1, {"hw_counters/out_of_buffer": 0}, [2]), (1, {}, [1, 2])],
    ids=["many vports", "one vport", "a card's two ports"],
)
def test_in_switchdev_mode_only_the_uplink_is_a_port(machine, vports, files, ports):
    machine.make_switchdev(0, vports)
    write_files(machine.folder(0), files)

    assert [port.number for port in read(machine.sysfs).devices[0].ports] == ports


def test_an_xdr_adapters_plane_manager_is_no_device(machine):
    machine.add_plane_manager(0)

    assert read(machine.sysfs).names() == ["mlx5_0", "mlx5_1"]
    assert read_device_index(machine.sysfs).find(pci_address="0000:10:00.0") == "mlx5_0"
    assert problems(machine.sysfs) == []


def test_an_adapter_may_be_in_a_pod_only_where_namespaces_are_exclusive(machine):
    machine.hide(1)
    both = Expectation(active_ports=2)
    assert problems(machine.sysfs) == [("adapter_without_device", "critical")]

    machine.make_namespaces_exclusive()
    assert problems(machine.sysfs, both) == []

    machine.write(0, "state", "1: DOWN")
    assert problems(machine.sysfs) == []
    assert problems(machine.sysfs, both) == [("expected_ports", "critical")]

    (machine.sysfs / "bus/pci/devices/0000:11:00.0/driver").unlink()
    assert ("adapter_without_device", "critical") in problems(machine.sysfs)


@pytest.mark.parametrize(
    ("own", "above", "is_slow"),
    [((64, 16), (32, 16), False), ((64, 16), (32, 8), True), ((32, 16), (32, 16), True)],
)
def test_a_connectx_8_may_have_a_slower_path_to_the_cpu(tmp_path, own, above, is_slow):
    card = add_card(tmp_path, 0, XDR, pci_files=pcie_link(*own), device_id=CONNECTX_8)
    write_files((card / "device").resolve().parent, pcie_link(*above))

    assert problems(tmp_path) == [("pcie_bottleneck", "warning")] * is_slow


@pytest.mark.parametrize(
    ("label", "celsius", "is_hot"),
    [("Module0", 62, False), ("Module0", 68, True), ("asic", 62, True)],
)
def test_optics_may_run_closer_to_their_limit(tmp_path, label, celsius, is_hot):
    sensor = {"input": celsius * 1000, "crit": 70_000, "label": label}
    add_card(tmp_path, 0, pci_files={f"hwmon/hwmon0/temp1_{k}": v for k, v in sensor.items()})

    assert problems(tmp_path) == [("temperature", "warning")] * is_hot


@pytest.mark.parametrize(("speed", "has_rate"), [(40_000, True), (-1, False), (None, False)])
def test_forty_gigabits_are_believed_only_if_the_netdev_agrees(tmp_path, speed, has_rate):
    port = {"ports/1/link_layer": "Ethernet", "ports/1/rate": "40 Gb/sec (4X QDR)"}
    add_card(tmp_path, 0, port, pci_files={"net/eth0/dev_port": 0}, device_id=CONNECTX_8)
    write_files(tmp_path / "class/net/eth0", {"speed": speed} if speed else {})

    assert bool(read(tmp_path).devices[0].ports[0].rate) == has_rate


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("firmware", "28.39.*", "28.39.1"),
        ("link_layer", "infiniband", "Ethernet"),
        ("mtu", 4092, 2044),
    ],
)
def test_a_setting_can_be_pinned(tmp_path, key, right, wrong):
    add_card(tmp_path, 0, pci_files={"net/ib0/dev_port": 0})
    write_files(tmp_path / "class/net/ib0", {"mtu": 4092})

    assert problems(tmp_path, Expectation(**{key: right})) == []
    assert problems(tmp_path, Expectation(**{key: wrong})) == [(f"expected_{key}", "warning")]
    assert problems(tmp_path, Expectation("x*", **{key: wrong})) == [("expected_ports", "warning")]
