"""The reader leaves alone the files and devices that it must not read."""

import errno
import os
import time
from contextlib import ExitStack, closing

import pytest

from mlx_exporter.config.host import Collectors, Devices
from mlx_exporter.host import ethtool
from mlx_exporter.host import reader as reader_module
from mlx_exporter.host.reader import HostReader
from tests.host.trees import add_card, hanging, write_files


@pytest.fixture
def opened(monkeypatch):
    """The paths given to `os.open`, all of which must be for reading."""
    paths, real = [], os.open

    def spy(path, flags, *args, **options):
        assert flags & os.O_ACCMODE == os.O_RDONLY
        paths.append(str(path))
        return real(path, flags, *args, **options)

    monkeypatch.setattr(os, "open", spy)
    return paths


def read(*args):
    with closing(HostReader(*args, deadline_seconds=60)) as reader:
        return reader.read()


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        (Devices(), ["mlx5_0", "mlx5_1"]),
        (Devices(virtual_functions=True), ["mlx5_0", "mlx5_1", "mlx5_2"]),
        (Devices(include="mlx5_0"), ["mlx5_0"]),
        (Devices(exclude="mlx5_0"), ["mlx5_1"]),
        (Devices(exclude="0000:10:*"), ["mlx5_1"]),
    ],
)
def test_devices_are_selected_before_any_read(tmp_path, opened, selection, names):
    add_card(tmp_path, 0)
    add_card(tmp_path, 1, device_id=0x101E)  # A guest's virtual function has no parent.
    add_card(tmp_path, 2, device_id=0x101E, pci_files={"physfn": ""})

    assert [device.name for device in read(tmp_path, selection).devices] == names
    assert {name for name in ("mlx5_0", "mlx5_1", "mlx5_2") if name in str(opened)} == set(names)


@pytest.mark.parametrize(
    ("collector", "file"),
    [
        ("ports", "phys_state"),
        ("counters", "link_downed"),
        ("hw_counters", "out_of_buffer"),
        ("pcie", "current_link_speed"),
        ("temperature", "temp1_input"),
        ("carrier", "carrier_changes"),
        ("adapters", "vendor"),
    ],
)
def test_a_collector_that_is_off_reads_nothing(tmp_path, opened, collector, file):
    add_card(tmp_path, 0, {"ports/1/hw_counters/out_of_buffer": 1}, pci_files={"net/ib0/mtu": 1})

    read(tmp_path, Devices(), Collectors(**{collector: False}))
    assert file not in str(opened)
    read(tmp_path)
    assert file in str(opened)


def test_a_file_that_fails_with_einval_is_tried_ever_more_rarely(tmp_path, monkeypatch):
    add_card(tmp_path, 0, {"ports/1/counters/symbol_error": 77})
    now, attempts, real = 0, [], os.pread

    def pread(*args):
        if (content := real(*args)) == b"77\n" and now < 1000:
            attempts.append(now)
            raise OSError(errno.EINVAL, "failed query")
        return content

    monkeypatch.setattr(os, "pread", pread)
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with closing(HostReader(tmp_path, deadline_seconds=60)) as reader:
        for now in range(0, 1300, 20):
            counters = reader.read().devices[0].ports[0].counters
            assert counters == {"link_downed": 0} | ({"symbol_error": 77} if now >= 1260 else {})

    assert attempts == [0, 60, 300]


def test_ethtool_asks_only_physical_functions_and_their_bonds(tmp_path, monkeypatch):
    add_card(tmp_path, 0, pci_files={"net/eth0/mtu": 1, "net/rep0/phys_port_name": "pf0vf0"})
    add_card(tmp_path, 1, device_id=0x101E, pci_files={"net/guest0/mtu": 1})
    add_card(tmp_path, 2, pci_files={"net/vf0/mtu": 1, "physfn": ""})
    write_files(tmp_path / "class/net", {"bond0/bonding/slaves": "eth0 eth1", "eth0/mtu": 1})
    (tmp_path / "class/net/eth0/master").symlink_to("../bond0")
    monkeypatch.setattr(ethtool, "read_statistics", lambda netdev: {"kept": 1, "other": 2})
    poller = ethtool.EthtoolPoller(tmp_path, Devices(virtual_functions=True), 60, "kept".__eq__)

    poller.poll()

    assert poller.readings == [("mlx5_0", name, {"kept": 1}) for name in ("bond0", "eth0", "eth1")]
    later = time.monotonic() + 200
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert [reading.statistics for reading in poller.readings] == [None] * 3


def test_many_hung_devices_and_a_hung_bus_cost_few_deadlines(tmp_path, monkeypatch):
    cards = [add_card(tmp_path, number) for number in range(8)]
    rounds, real = [], reader_module.wait

    def counting(jobs, timeout):
        if (result := real(jobs, timeout)).not_done and timeout > 0.25:
            rounds.append(timeout)
        return result

    monkeypatch.setattr(reader_module, "wait", counting)
    with ExitStack() as stack:
        for file in *(card / "ports/1/state" for card in cards[:7]), cards[7] / "device/vendor":
            stack.enter_context(hanging(file))
        snapshot = stack.enter_context(closing(HostReader(tmp_path, deadline_seconds=0.5))).read()

    assert (len(snapshot.unresponsive), snapshot.devices[0].name) == (7, "mlx5_7")
    assert len(rounds) <= 4
