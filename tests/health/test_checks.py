"""Each finding, present and absent. Every test starts from a healthy host with one card."""

from contextlib import closing

import pytest

from mlx_exporter.config.host import Devices, Expectation
from mlx_exporter.host.reader import HostReader
from tests.health.machine import findings_of
from tests.host.trees import add_adapter, add_card, hanging, load_modules, pcie_link, write_files

DOWN = {"ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling"}
INIT = {"ports/1/state": "2: INIT"}
HDR = {"ports/1/rate": "200 Gb/sec (4X HDR)"}
OFED = "5.8-3.0.7"


def roce(gid, kind="RoCE v2"):
    return {
        "ports/1/link_layer": "Ethernet",
        "ports/1/gids/0": gid,
        "ports/1/gid_attrs/types/0": kind,
    }


@pytest.fixture
def sysfs(tmp_path):
    add_card(tmp_path, 0)
    return tmp_path


def findings(sysfs, *expect, selection=None, deadline=60):
    with closing(HostReader(sysfs, selection or Devices(), deadline_seconds=deadline)) as reader:
        return findings_of(reader.read(), *expect)


def summary(*args, **options):
    return [(finding.check, finding.severity) for finding in findings(*args, **options)]


@pytest.mark.parametrize(
    ("files", "pci_files", "expected"),
    [
        ({}, {}, None),
        (DOWN, {}, ("port_down", "info")),
        (DOWN | {"ports/1/counters/link_downed": 2}, {}, ("port_down", "warning")),
        (INIT, {}, ("no_subnet_manager", "warning")),
        ({"ports/1/state": "junk"}, {}, ("unresponsive_device", "warning")),
        (HDR, {}, ("slow_link", "warning")),
        (HDR | {"board_id": "another"}, {}, None),
        ({"ports/1/rate": "100 Gb/sec (1X NDR)", "board_id": "x"}, {}, ("slow_link", "warning")),
        ({}, pcie_link(16, 16), ("pcie_bottleneck", "warning")),
        ({}, pcie_link(32, 8), ("pcie_bottleneck", "warning")),
        (HDR | {"board_id": "x"}, pcie_link(16, 16), None),
        ({"ports/1/rate": "40 Gb/sec (4X QDR)", "board_id": "x"}, pcie_link(5, 8), None),
        ({}, {"current_link_speed": "Unknown", "current_link_width": 0}, None),
        ({"hca_type": "MT4126"}, pcie_link(2, 1), None),
        ({"ports/1/counters/link_downed": 255}, {}, ("saturated_counter", "warning")),
        ({"ports/1/counters/port_rcv_errors": 255}, {}, None),
        ({"ports/1/counters/port_xmit_wait": 2**32 - 1}, {}, None),
        ({"fw_ver": "28.40.1000"}, {}, ("mixed_firmware", "warning")),
        ({"fw_ver": "28.039.1002"}, {}, None),
        ({"fw_ver": "22.36.1010", "board_id": "x"}, {}, None),
        ({}, {"hwmon/hwmon1/temp1_input": 95_000}, ("temperature", "warning")),
        ({}, {"hwmon/hwmon1/temp1_input": 94_000}, None),
        (roce("fe80::1"), {}, ("no_routable_gid", "warning")),
        (roce("::ffff:192.0.2.1", "IB/RoCE v1"), {}, ("no_routable_gid", "warning")),
        (roce("::ffff:192.0.2.1"), {}, None),
        (roce("2001:db8::1"), {}, None),
    ],
    ids=str,
)
def test_a_second_card(sysfs, files, pci_files, expected):
    add_card(sysfs, 1, files, pci_files=pci_files)

    assert summary(sysfs) == ([expected] if expected else [])


@pytest.mark.parametrize(("state", "check"), [(DOWN, "port_down"), (INIT, "no_subnet_manager")])
def test_a_host_with_no_active_port_is_critical(sysfs, state, check):
    write_files(sysfs / "class/infiniband/mlx5_0", state)

    assert summary(sysfs) == [(check, "critical")]
    assert "critical" not in dict(summary(sysfs, Expectation(active_ports=0))).values()


@pytest.mark.parametrize(
    ("guids", "width", "severities"),
    [
        (("0002:c903:0000:0001", "0002:c903:0000:0001"), 16, ["info", "info"]),
        (("0002:c903:0000:0001", "0002:c903:0000:0001"), 8, ["info", "warning"]),
        (("0002:c903:0000:0001", "0002:c903:0000:0002"), 16, ["warning", "warning"]),
        (("0000:0000:0000:0000", "0000:0000:0000:0000"), 16, ["warning", "warning"]),
    ],
)
def test_each_half_of_a_socket_direct_card_needs_half_the_rate(sysfs, guids, width, severities):
    add_card(sysfs, 1, {"sys_image_guid": guids[0]}, pci_files=pcie_link(16, 16))
    add_card(sysfs, 2, {"sys_image_guid": guids[1]}, pci_files=pcie_link(16, width))

    assert sorted(summary(sysfs)) == [("pcie_bottleneck", own) for own in severities]


def test_many_cards_with_one_system_guid_are_no_socket_direct_card(sysfs):
    for number in 1, 2, 3:
        add_card(sysfs, number, {"sys_image_guid": "0002:c903:0:1"}, pci_files=pcie_link(16, 16))

    assert summary(sysfs) == [("pcie_bottleneck", "warning")] * 3


def test_a_slow_bridge_is_named(sysfs):
    write_files(sysfs / "devices/pci0000:00/0000:00:00.0", pcie_link(8, 16))

    (finding,) = findings(sysfs)

    assert "bridge 0000:00:00.0 above it runs at 8 GT/s x16, or 126 Gb/s" in finding.message


def test_a_container_hides_the_counters(sysfs):
    counters = sysfs / "class/infiniband/mlx5_0/ports/1/counters"
    counters.rename(sysfs / "away")

    assert summary(sysfs) == [("counters_hidden", "warning")]


def test_expectations(sysfs):
    add_card(sysfs, 1, DOWN)

    assert summary(sysfs, Expectation("mlx5_[0-7]", 1, 400)) == [("port_down", "info")]
    assert summary(sysfs, Expectation("mlx5_[0-7]", 2, 800))[:2] == [
        ("expected_ports", "critical"),
        ("slow_link", "warning"),
    ]


def test_an_expected_rate_overrules_the_neighbours(sysfs):
    add_card(sysfs, 1, HDR)

    assert summary(sysfs, Expectation("mlx5_1", rate_gbps=200)) == []


def test_a_hung_device_is_named_and_not_taken_for_a_dead_link(sysfs):
    with hanging(sysfs / "class/infiniband/mlx5_0/ports/1/state"):
        found = summary(sysfs, Expectation(active_ports=1), deadline=0.2)

    assert found == [("unresponsive_device", "warning")]


@pytest.mark.parametrize(
    ("device_id", "modules", "is_unsupported"),
    [
        (0x1007, {"mlx5_core": OFED}, True),
        (0x1007, {"mlx4_core": "4.0-0", "mlx4_ib": "5.1-0.6.6"}, True),
        (0x1004, {"mlx4_ib": "24.10-1.1.4"}, True),
        (0x1003, {"mlx5_core": OFED}, True),
        (0x1011, {"mlx5_core": OFED}, True),
        (0x1007, {"mlx4_core": "4.9-0.1.7"}, False),
        (0x1007, {"mlx5_core": "5.0-2.1.8"}, False),
        (0x1007, {"mlx5_core": "5.0-0", "mlx4_core": "4.0-0"}, False),
        (0x1007, {"mlx5_core": None}, False),
        (0x1007, {"mlx5_core": "6.0-vendor"}, False),
        (0x1007, {"mlx_compat": None}, False),
        (0x1015, {"mlx5_core": "25.10-1.7.1"}, False),
        (0x1023, {"mlx5_core": "24.10-1.1.4"}, True),
        (0x1FFF, {"mlx5_core": OFED}, False),
    ],
)
def test_an_adapter_with_no_device(sysfs, device_id, modules, is_unsupported):
    add_adapter(sysfs, "a0b1:00:02.0", device_id, driver="mlx4_core")
    load_modules(sysfs, **modules)

    check = "unsupported_adapter" if is_unsupported else "adapter_without_device"
    assert summary(sysfs) == [(check, "critical")]


def test_a_connectx4_still_binds_after_its_support_ends(sysfs):
    add_card(sysfs, 1, {"board_id": "x"}, device_id=0x1013)
    load_modules(sysfs, mlx5_core="25.10-1.7.1")

    assert summary(sysfs) == [("unsupported_adapter", "warning")]


@pytest.mark.parametrize(
    ("address", "driver", "files", "severities"),
    [
        ("0000:81:00.0", "vfio-pci", {"device": "0x1007"}, ["info"]),
        ("0000:81:00.2", None, {"physfn": ""}, []),
        ("0000:10:00.1", "mlx5_core", {"net/eth1/master": ""}, ["info"]),
        ("0000:81:00.0", "mlx5_core", {"class": "0x020000"}, ["warning"]),
        ("0000:81:00.0", "pcieport", {"class": "0x060400", "device": "0x1979"}, []),
    ],
    ids=["guest's", "unbound VF", "second of a bond", "RoCE off", "bridge"],
)
def test_harmless_reasons_for_no_device(sysfs, address, driver, files, severities):
    add_adapter(sysfs, address, 0x1021, driver=driver, files=files)
    load_modules(sysfs, mlx5_core=OFED)

    assert [severity for _, severity in summary(sysfs)] == severities


def test_an_adapter_can_be_excluded_by_address(sysfs):
    add_adapter(sysfs, "0000:81:00.0", 0x1021)

    assert summary(sysfs, selection=Devices(exclude="0000:81:*")) == []


def test_a_host_with_nothing(tmp_path):
    assert summary(tmp_path) == [("no_adapter", "warning")]


def test_optional_devices_excuse_only_a_bus_that_is_seen_to_have_no_adapter(tmp_path):
    optional = Devices(optional=True)
    assert summary(tmp_path, selection=optional) == [("no_adapter", "warning")]

    write_files(tmp_path / "bus/pci/devices/0000:00:01.0", {"vendor": "0x8086"})
    assert summary(tmp_path, selection=optional) == [("no_adapter", "info")]
    assert summary(tmp_path) == [("no_adapter", "warning")]

    add_adapter(tmp_path, "0000:81:00.0", 0x1021)
    assert summary(tmp_path, selection=optional) == [("adapter_without_device", "critical")]


def test_an_unreadable_state_does_not_excuse_ports_that_are_plainly_missing(sysfs):
    add_card(sysfs, 1, {"ports/1/state": "junk"})
    unreadable = "unresponsive_device", "warning"

    assert summary(sysfs, Expectation(active_ports=2)) == [unreadable]
    assert summary(sysfs, Expectation(active_ports=8)) == [
        ("expected_ports", "critical"),
        unreadable,
    ]


def test_a_mistyped_glob_is_not_health(sysfs):
    assert summary(sysfs, selection=Devices(include="typo")) == [("no_adapter", "warning")]
    assert summary(sysfs, Expectation("typo", rate_gbps=400)) == [("expected_ports", "warning")]
