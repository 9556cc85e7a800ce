import pytest

from mlx_exporter.host.device_index import DeviceIndex, read_device_index
from tests.host.trees import add_device, add_pci_function, write_files

EMPTY_GID = "0000:0000:0000:0000:0000:0000:0000:0000"


@pytest.fixture
def sysfs(tmp_path):
    roce = {
        "ports/1/gids/0": EMPTY_GID,
        "ports/1/gids/3": "0000:0000:0000:0000:0000:ffff:c000:0207",
        "ports/1/gid_attrs/ndevs/3": "macvlan0",
    }
    infiniband = {
        "ports/1/gids/0": "fe80:0000:0000:0000:a088:c203:0001:0210",
        "ports/1/gids/1": "fe80:0000:0000:0000:0000:0000:0000:0000",
    }
    first = add_device(tmp_path, "mlx5_0", roce, pci_address="0000:3b:00.0")
    second = add_device(tmp_path, "mlx5_1", infiniband, pci_address="a1b2:00:02.0")
    write_files(first, {"device/net/eth0/dev_port": 0})
    write_files(second, {"device/net/ib0/dev_port": 0})
    return tmp_path


@pytest.mark.parametrize(
    ("clue", "device"),
    [
        ({"pci_address": "0000:3b:00.0"}, "mlx5_0"),
        ({"pci_address": "3B:00.0"}, "mlx5_0"),
        ({"pci_address": "a1b2:00:02.0"}, "mlx5_1"),
        ({"pci_address": "00:02.0"}, None),
        ({"netdev": "eth0"}, "mlx5_0"),
        ({"netdev": "macvlan0"}, "mlx5_0"),
        ({"netdev": "ib0"}, "mlx5_1"),
        ({"netdev": "eth9"}, None),
        ({"gid": "::ffff:192.0.2.7"}, "mlx5_0"),
        ({"gid": "192.0.2.7"}, "mlx5_0"),
        ({"gid": "0x00000000000000000000FFFFC0000207"}, "mlx5_0"),
        ({"gid": "00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:07"}, "mlx5_0"),
        ({"gid": "00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:07"}, "mlx5_0"),
        ({"gid": "fe80::a088:c203:1:210"}, "mlx5_1"),
        ({"gid": "::"}, None),
        ({"gid": "fe80::"}, None),
        ({"gid": "not\0a:gid"}, None),
        ({"netdev": "eth9", "gid": "192.0.2.7"}, "mlx5_0"),
        ({"netdev": "ib0", "gid": "192.0.2.7"}, None),
        ({}, None),
    ],
)
def test_finds_the_device_that_fits(sysfs, clue, device):
    assert read_device_index(sysfs).find(**clue) == device


def test_follows_a_vlan_on_a_bond(sysfs):
    write_files(sysfs / "class/net", {"eth0/upper_bond0": "", "bond0/upper_bond0.7": ""})

    assert read_device_index(sysfs).find(netdev="bond0.7") == "mlx5_0"


def test_a_bond_over_two_devices_names_neither(sysfs):
    write_files(sysfs / "class/net", {"eth0/upper_bond0": "", "ib0/upper_bond0": ""})

    assert read_device_index(sysfs).find(netdev="bond0") is None


def test_a_software_device_is_found_by_its_parent(tmp_path):
    add_device(tmp_path, "rxe0", {"parent": "veth0"})

    assert read_device_index(tmp_path).find(netdev="veth0") == "rxe0"


def test_only_device_needs_exactly_one(tmp_path):
    assert read_device_index(tmp_path) == DeviceIndex()
    assert DeviceIndex().only_device is None
    add_device(tmp_path, "mlx5_0")
    assert read_device_index(tmp_path).only_device == "mlx5_0"
    add_device(tmp_path, "mlx5_1")
    assert read_device_index(tmp_path).only_device is None


def test_knows_mellanox_functions_that_have_no_rdma_device(tmp_path):
    add_pci_function(tmp_path, "0000:05:00.0", "0x15b3")
    add_device(tmp_path, "irdma0", pci_address="0000:06:00.0", vendor="0x8086")

    device_index = read_device_index(tmp_path)

    assert device_index.is_mellanox("0000:05:00.0")
    assert not device_index.is_mellanox("0000:06:00.0")
    assert not device_index.is_mellanox("0000:07:00.0")
