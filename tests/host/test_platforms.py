"""Today's GPU hosts: healthy as they come, and critical when a port that carries data dies."""

import shutil
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from mlx_exporter.cables.cabling import Link, Neighbor, Survey
from mlx_exporter.cables.survey_file import write_survey
from mlx_exporter.cables.surveyor import physical_ports_of
from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.host import Devices, Expectation
from mlx_exporter.config.schema import Config
from mlx_exporter.host import ethtool, roles
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.settings import read_settings
from mlx_exporter.host.sysfs import Roots
from tests.health.simulation import Host, SetClock
from tests.host import platforms
from tests.host.platforms import ETHERNET, PLATFORMS, Tree
from tests.host.trees import hanging, pcie_link, write_files

MANAGEMENT = ("mlx5_10", "mlx5_11", "mlx5_12", "mlx5_13")


class Watched(Host):
    """An exporter with default settings, on a tree."""

    def __init__(self, folder, build, config=None):
        self.tree = build(folder)
        super().__init__(folder, SetClock(), devices=0, config=config)
        self.settings = SimpleNamespace(read=partial(read_settings, Roots(self.sysfs, self.procfs)))

    def _poller(self):
        poller = ethtool.EthtoolPoller(self.sysfs, self.config.devices, 60, bool)
        poller._read = lambda netdev: self.statistics.get(netdev, {})
        poller.poll()
        return poller

    def after(self, seconds):
        self.health()
        self.clock.now += seconds
        findings = self.health().findings
        return [f for f in findings if f.severity != "info"]


@pytest.fixture
def watch(tmp_path):
    hosts = []
    yield lambda *how: hosts.append(Watched(tmp_path, *how)) or hosts[-1]
    for host in hosts:
        host.close()


def read(tree, selection=None, deadline=60):
    with closing(
        HostReader(tree.sysfs, selection or Devices(), deadline_seconds=deadline)
    ) as reader:
        return reader.read()


def ports_of(tree):
    return [(d.name, p.number, p.facts.own_netdev) for d, p in read(tree).ports()]


@pytest.mark.parametrize("build", PLATFORMS)
def test_a_host_is_healthy_until_a_data_port_dies_and_again_once_it_is_back(watch, build):
    host = watch(build)
    assert host.after(86400) == []
    assert [
        (d.name, p.number) for d, p in host.health().seen.snapshot.ports()
    ] == host.tree.data_ports

    for name, port in host.tree.data_ports[-4:]:
        host.tree.set_state(name, port, "1: DOWN")
        found = [(f.check, f.severity, f.device, f.port) for f in host.after(300)]
        assert found == [("port_down", "critical", name, port)]
        host.tree.set_state(name, port, "4: ACTIVE")
        assert host.after(300) == []


@pytest.mark.parametrize("build", PLATFORMS)
def test_a_host_first_seen_with_every_data_port_down_is_critical(watch, build):
    host = watch(build)
    for name, port in host.tree.data_ports:
        host.tree.set_state(name, port, "1: DOWN")

    found = [(f.device, f.port) for f in host.after(0) if f.severity == "critical"]

    assert found == host.tree.data_ports


def test_a_virtual_port_that_goes_down_is_no_fault(watch):
    host = watch(platforms.switchdev)
    host.health()
    host.tree.set_state("mlx5_0", 3, "1: DOWN")

    assert host.after(3600) == []


@pytest.mark.parametrize(
    ("looks", "is_management"),
    [
        ({}, True),
        ({"vpd": b"SMDL=SW_MNG", "rate": "200 Gb/sec (4X HDR)"}, True),
        ({"board": "NVD0000000079", "rate": "200 Gb/sec (4X HDR)"}, True),
        ({"vpd": b"MODL=CX755106A"}, False),
        ({"rate": "100 Gb/sec (1X NDR)"}, False),
    ],
    ids=["without root", "marked", "by board", "unmarked", "a card split in four"],
)
def test_management_functions_are_told_from_data_ports(tmp_path, looks, is_management):
    snapshot = read(platforms.hgx_b200(tmp_path, **looks))

    assert snapshot.management == MANAGEMENT * is_management
    assert len(snapshot.devices) == (8 if is_management else 12)


def test_management_functions_are_not_read_unless_asked_for(tmp_path, monkeypatch):
    tree = platforms.hgx_b200(tmp_path)
    tree.netdev(tree.pci("0000:f1:00.1"), "ib11")
    tree.netdev(tree.pci("0000:14:00.0"), "ib0")
    monkeypatch.setattr(ethtool, "read_statistics", lambda _: {})
    poller = ethtool.EthtoolPoller(tree.sysfs, Devices(), 60, bool)
    port = tree.device("mlx5_11") / "ports/1"

    with hanging(port / "counters/symbol_error"), hanging(port / "state"):
        assert read(tree).unresponsive == ()
    poller.poll()

    assert [reading.netdev for reading in poller.readings] == ["ib0"]
    assert len(read(tree, Devices(management_functions=True)).devices) == 12


def test_management_functions_that_an_earlier_reading_watched_are_not_missed(watch):
    host = watch(platforms.hgx_b200, Config(devices=Devices(management_functions=True)))
    host.health()
    host.config = Config()
    host.restart()

    assert host.after(3600) == []


def test_management_functions_that_come_up_late_are_known_then(watch):
    host = watch(lambda folder: platforms.hgx_b200(folder, rate="10 Gb/sec (4X SDR)"))
    assert host.health().seen.snapshot.management == ()
    write_files(host.tree.device("mlx5_12"), {"ports/1/rate": "100 Gb/sec (2X HDR)"})
    host.restart()

    assert host.after(3600) == []
    assert host.health().seen.snapshot.management == MANAGEMENT


def test_a_board_with_only_management_functions_has_no_adapter(watch):
    def build(folder):
        (tree := Tree(folder)).management()
        return tree

    assert [finding.check for finding in watch(build).after(0)] == ["no_adapter"]


def test_planes_have_their_own_netdevs_and_repeat_no_counters(tmp_path):
    tree = platforms.four_plane_b300(tmp_path, cards=1)
    snapshot = read(tree)

    assert ports_of(tree) == [("mlx5_0", 3 * p + 3, f"eth0_p{p}") for p in range(4)]
    assert [bool(port.counters) for _, port in snapshot.ports()] == [True, False, False, False]
    assert [(p.other_function, p.number) for p in physical_ports_of(tree.sysfs, snapshot)] == [
        (None, 1),
        *((f"0000:14:00.{p}", 1) for p in (1, 2, 3)),
    ]


def test_planes_are_found_while_a_pod_has_one_of_their_netdevs(tmp_path):
    tree = platforms.four_plane_b300(tmp_path, cards=1)
    shutil.rmtree(tree.pci("0000:14:00.1") / "net")

    assert [port for _, port, _ in ports_of(tree)] == [3, 6, 9, 12]


def test_a_plane_that_flaps_is_the_one_blamed(watch):
    host = watch(platforms.four_plane_b300)
    host.statistics = {f"eth1_p{p}": {"link_down_events_phy": 0} for p in range(4)}
    host.health()
    host.statistics["eth1_p2"] = {"link_down_events_phy": 3}

    assert [(f.check, f.device, f.port) for f in host.after(60)] == [("link_flapping", "mlx5_1", 9)]


def test_netlink_outranks_the_drivers_order(tmp_path, monkeypatch):
    tree = platforms.switchdev(tmp_path)
    monkeypatch.setattr(roles, "_port_netdevs", lambda _: {2: "eth_p0", 6: "eth_pf0vf3"})

    assert ports_of(tree) == [("mlx5_0", 2, "eth_p0")]


def test_a_switchdev_card_that_bonds_its_uplinks_has_one_in_the_middle(tmp_path):
    tree = Tree(tmp_path)
    functions = [tree.adapter(None, f"0000:3b:00.{n}", kind=ETHERNET) for n in range(2)]
    tree.rdma(functions[0], "mlx5_bond_0", up=[4], ports=7)
    for n, function in enumerate(functions):
        tree.netdev(function, f"eth{n}", f"p{n}")
    tree.bond("eth0", "eth1")

    assert ports_of(tree) == [("mlx5_bond_0", 4, "eth0")]
    assert read(tree).devices[0].facts.netdevs == ("bond0", "eth0", "eth1")


def test_in_a_bond_over_two_cards_the_cable_that_flaps_is_blamed(watch, tmp_path):
    links = [
        Link(f"mlx5_{n}", 1, f"0000:{n + 1}4:00.0", neighbor=Neighbor(f"leaf{n}", "7", 1))
        for n in range(2)
    ]
    write_survey(survey := tmp_path / "survey.json", Survey(1, 1, tuple(links)))
    host = watch(platforms.bond_over_two_cards, Config(survey_file=str(survey)))
    host.statistics = {f"eth{n}": {"link_down_events_phy": 0} for n in range(2)}
    host.health()
    host.statistics["eth1"] = {"link_down_events_phy": 3}

    found = [(f.check, f.device, f.cabling) for f in host.after(60)]

    assert found == [("link_flapping", "mlx5_1", "leaf1 port 7")]


def test_a_bond_with_no_address_at_all_has_no_routable_gid(watch):
    host = watch(platforms.bond_over_two_cards)
    for slot in 2, 3:
        (host.tree.device("mlx5_0") / f"ports/1/gids/{slot}").unlink()

    assert [finding.check for finding in host.after(0)] == ["no_routable_gid"] * 2


@pytest.mark.parametrize(("gigatransfers", "is_slow"), [(32, False), (16, True)])
def test_four_planes_need_more_of_pcie_than_one_does(watch, gigatransfers, is_slow):
    host = watch(platforms.four_plane_b300)
    write_files(host.tree.pci("0000:14:00.0"), pcie_link(gigatransfers, 16))

    assert [finding.check for finding in host.after(0)] == ["pcie_bottleneck"] * is_slow


def test_a_card_that_is_left_out_takes_its_planes_with_it(watch):
    host = watch(platforms.four_plane_b300, Config(devices=Devices(exclude="mlx5_1")))

    assert host.after(0) == []


def test_the_advice_for_a_dead_plane_names_its_own_function(watch):
    host = watch(platforms.four_plane_b300)
    host.health()
    host.tree.set_state("mlx5_0", 6, "1: DOWN")

    assert "mlxlink -d 0000:14:00.1 " in host.after(300)[0].advice


def test_a_bond_on_one_card_that_has_lost_a_member_is_slow(watch):
    def build(folder):
        tree = Tree(folder)
        functions = [tree.adapter(None, f"0000:3b:00.{n}", kind=ETHERNET) for n in range(2)]
        tree.rdma(functions[0], "mlx5_bond_0")
        for n, function in enumerate(functions):
            tree.netdev(function, f"eth{n}", f"p{n}")
        tree.bond("eth0", "eth1")
        return tree

    host = watch(build)
    assert host.after(0) == []
    write_files(host.sysfs / "class/net/eth1", {"operstate": "down"})

    assert [(f.check, f.brief) for f in host.after(3600)] == [("slow_link", "eth1 down")]


def test_a_standby_and_a_guests_paired_function_need_no_gid(watch):
    def build(folder):
        tree = platforms.bond_over_two_cards(folder)
        function = tree.adapter(None, "0001:00:02.0", platforms.VIRTUAL_FUNCTION, ETHERNET)
        tree.rdma(function, "mlx5_an0")
        tree.netdev(function, "enP1s1")
        tree.gids("mlx5_an0", 1, "enP1s1", routable=False)
        tree.link(function / "net/enP1s1/master", tree.sysfs / "class/net/eth9")
        return tree

    assert watch(build, Config(expect=(Expectation(gid_index=3),))).after(0) == []


@pytest.mark.parametrize(
    "devices",
    ["mlx5_[01], mlx5_3", ["mlx5_0:1", "00000000:24:00.0", "44:00.*"], ["mlx5_[0,1]/1", "mlx5_3"]],
)
def test_expect_takes_devices_as_people_write_them(watch, devices):
    entry = Expectation(DeviceList.parse(devices), active_ports=3)
    host = watch(platforms.h100, Config(expect=(entry,)))
    host.tree.set_state("mlx5_2", 1, "1: DOWN")
    assert host.after(3600) == []

    host.tree.set_state("mlx5_1", 1, "1: DOWN")

    assert [finding.check for finding in host.after(3600)] == ["port_down", "expected_ports"]


def test_too_few_ports_name_the_item_that_matches_nothing(watch):
    host = watch(platforms.h100, Config(expect=(Expectation("mlx5_0,mlx_1", active_ports=2),)))

    assert "No device matches mlx_1." in host.after(0)[0].message


@pytest.mark.parametrize(
    ("value", "words"),
    [(840.0, "in quotes"), ("mlx5_{0..7}", "no device or glob"), ("mlx5_[0-11]", "one character")],
)
def test_a_list_that_would_be_misread_is_refused(value, words):
    with pytest.raises(ValueError, match=words):
        DeviceList.parse(value)
