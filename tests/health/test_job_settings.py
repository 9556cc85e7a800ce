"""Each setting where it is wrong, and where the same value is legitimate."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mlx_exporter.cli.settings import read_host
from mlx_exporter.config.schema import Config
from mlx_exporter.health.checks import HOST_CHECKS, run_checks
from mlx_exporter.health.observation import Observation
from mlx_exporter.host import verbs
from mlx_exporter.host.settings import read_settings
from mlx_exporter.host.sysfs import Roots
from tests.health.machine import Machine
from tests.host.job_trees import (
    UNLIMITED,
    add_gid,
    add_process,
    add_route,
    add_verbs,
    set_sysctls,
    share_subnet,
)
from tests.host.trees import add_card, write_files
from tests.support.tools import tool
from tests.support.waiting import wait_for

MIB = 2**20


class Host(Machine):
    def __init__(self, folder):
        super().__init__(folder)
        self.procfs = folder / "proc"

    def judge(self, check):
        snapshot = read_host(self.sysfs, Config())
        settings = read_settings(Roots(self.sysfs, self.procfs), snapshot)
        seen = Observation(snapshot, Config(), 0, settings=settings)
        return run_checks(seen, {check: HOST_CHECKS[check]})

    def results(self, check):
        findings, not_checked = self.judge(check)
        assert not any(finding.keeps_node_out for finding in findings)
        return [finding.severity for finding in findings] + ["not checked"] * len(not_checked)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(verbs, "_SECONDS_BETWEEN_LOOKS", 0)
    # `read_host` would silence the warnings that later tests look for.
    monkeypatch.setattr("logging.disable", lambda _: None)
    return Host(tmp_path)


FLUX = ["warning", "warning"]


@pytest.mark.parametrize(
    ("everywhere", "each", "expected"),
    [
        ({}, {}, FLUX),
        ({"rp_filter": 2}, {}, FLUX),
        ({"rp_filter": 1}, {"rp_filter": 2}, FLUX),
        ({"arp_ignore": 1}, {"arp_ignore": 3}, FLUX),
        ({"arp_ignore": 1}, {}, []),
        ({}, {"arp_ignore": 2, "rp_filter": 2}, []),
        ({"arp_ignore": 1, "rp_filter": 2}, {"rp_filter": 1}, []),
        ({"arp_ignore": 8}, {}, []),
        ({"rp_filter": 1}, {}, ["not checked"]),
        ({}, {"arp_filter": 1}, ["not checked"]),
        ({"arp_ignore": 1}, {"rp_filter": 1}, ["not checked"]),
        ({"arp_ignore": "junk"}, {}, ["not checked"]),
    ],
)
def test_a_copy_is_judged_only_where_rules_do_not_matter(host, everywhere, each, expected):
    share_subnet(host.sysfs, host.procfs)
    for name, values in ("all", everywhere), ("eth0", each), ("eth1", each):
        set_sysctls(host.procfs, name, **values)

    assert host.results("arp_flux") == expected


def test_only_the_adapter_whose_address_another_answers_for_is_named(host):
    share_subnet(host.sysfs, host.procfs, netdevs=("eth0.7", "eth1.7"))
    set_sysctls(host.procfs, "eth1.7", arp_ignore=1)
    set_sysctls(host.procfs, "eth0.7", arp_ignore=3)

    (finding,) = host.judge("arp_flux").findings

    assert finding.device == "mlx5_1"
    assert "answered by eth1.7, eth0.7" in finding.message
    assert " net.ipv4.conf.eth0/7.arp_ignore=1`" in finding.advice


def test_the_advice_leaves_alone_a_netdev_that_is_set_never_to_answer(host):
    add_card(host.sysfs, 2)
    share_subnet(host.sysfs, host.procfs)
    add_gid(host.sysfs, "mlx5_2", "eth2", "10.0.0.3/24")
    add_route(host.procfs, "eth2", "10.0.0.3/24")
    set_sysctls(host.procfs, "eth2", arp_ignore=8, rp_filter=1)

    findings = host.judge("arp_flux").findings

    assert [finding.device for finding in findings] == ["mlx5_0", "mlx5_1"]
    assert not any("eth2" in finding.advice for finding in findings)


@pytest.mark.parametrize(
    "layout",
    [
        {"addresses": ("10.0.0.1/24", "10.0.1.1/24")},
        {"addresses": ("2001:db8::1", "2001:db8::2")},
        {"addresses": ("169.254.0.1/16", "169.254.0.2/16")},
        {"netdevs": ("bond0", "bond0"), "addresses": ("10.0.0.1/24", "10.0.0.1/24")},
        {"netdevs": ("eth0.7", "eth1.8")},
    ],
)
def test_the_defaults_are_right_where_no_segment_is_shared(host, layout):
    share_subnet(host.sysfs, host.procfs, **layout)

    assert host.results("arp_flux") == []


@pytest.mark.parametrize(("second", "expected"), [("blue", []), ("red", ["not checked"])])
def test_a_vrf_for_each_is_right_and_a_copy_lacks_the_routes_of_a_shared_one(
    host, second, expected
):
    share_subnet(host.sysfs, host.procfs)
    write_files(host.procfs, {"net/route": "Iface"})
    for netdev, vrf in ("eth0", "red"), ("eth1", second):
        (host.sysfs / "class/net" / netdev / "master").symlink_to(f"../{vrf}")

    assert host.results("arp_flux") == expected


def test_a_netdev_that_is_down_answers_nothing(host):
    share_subnet(host.sysfs, host.procfs)
    write_files(host.sysfs, {"class/net/eth1/operstate": "down"})

    assert host.results("arp_flux") == []


def test_two_netdevs_of_one_port_are_not_two_adapters(host):
    share_subnet(host.sysfs, host.procfs, addresses=("10.0.0.1/24", "10.0.1.1/24"))
    add_gid(host.sysfs, "mlx5_0", "macvlan0", "10.0.0.9", index=5)
    add_route(host.procfs, "macvlan0", "10.0.0.9/24")

    assert host.results("arp_flux") == []


@pytest.mark.parametrize(("pkey", "expected"), [("0x7fff", ["info"] * 2), ("0x8001", [])])
def test_ipoib_in_one_partition_is_only_mentioned(host, pkey, expected):
    for number, own in enumerate(["0xffff", pkey]):
        (host.folder(number) / f"device/net/ib{number}").mkdir(parents=True)
        write_files(host.sysfs / f"class/net/ib{number}", {"pkey": own, "operstate": "up"})
        add_route(host.procfs, f"ib{number}", "10.0.0.0/16")

    assert host.results("arp_flux") == expected


@pytest.mark.parametrize("path", ["net/route", "sys/net/ipv4/conf/eth1/rp_filter"])
def test_arp_is_not_checked_without_its_files(host, path):
    share_subnet(host.sysfs, host.procfs)
    (host.procfs / path).unlink()

    assert path in host.judge("arp_flux").not_checked[0].because
    assert host.results("arp_flux") == ["not checked"]


def test_without_a_procfs_nothing_of_this_machine_is_judged(host):
    share_subnet(host.sysfs, host.procfs)
    host.procfs = None

    assert host.results("arp_flux") == host.results("job_memlock") == ["not checked"]


LOW = 8 * MIB


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ([("slurmd", LOW)], ["warning"]),
        ([("slurmd", 64 * MIB)], ["warning"]),
        ([("slurmd", UNLIMITED), ("slurmd", LOW)], ["warning"]),
        ([("containerd", LOW)], ["warning"]),
        ([("crio", LOW)], ["warning"]),
        ([("containerd", LOW), ("dockerd", LOW), ("kubelet", LOW)], ["warning"]),
        ([("slurmd", UNLIMITED), ("sshd", LOW)], []),
        ([("slurmd", 2**36)], []),
        ([("nfsd", LOW)], []),
        ([("slurmd", LOW, UNLIMITED)], ["info"]),
        ([("slurmd", UNLIMITED), ("containerd", LOW)], ["info"]),
        ([("containerd", LOW), ("dockerd", LOW)], ["info"]),
        ([("slurmd", "junk")], ["not checked"]),
        ([], ["not checked"]),
    ],
)
def test_a_low_limit_is_wrong_only_where_jobs_inherit_it(host, processes, expected):
    for pid, process in enumerate(processes, 100):
        add_process(host.procfs, pid, *process)

    assert host.results("job_memlock") == expected


@pytest.mark.parametrize(("uid", "expected"), [(0, ["warning"]), (os.getuid() + 1, [])])
def test_another_users_program_named_slurmd_is_ignored(host, uid, expected):
    add_process(host.procfs, 100, "slurmd", LOW, status=f"Name:\tslurmd\nUid:\t{uid}\t0\t0\t0")

    assert host.results("job_memlock") == expected


@pytest.mark.parametrize(("service", "unit"), [("k3s", "k3s"), ("a;reboot", "containerd")])
def test_the_cure_names_the_unit_that_started_the_daemon(host, service, unit):
    add_process(host.procfs, 100, "containerd", LOW, cgroup=f"0::/system.slice/{service}.service")

    assert f"`sudo systemctl edit {unit}`" in host.judge("job_memlock").findings[0].advice


def test_the_limit_of_a_real_process_is_read(host, tmp_path):
    host.procfs = Path("/proc")
    (tmp_path / "slurmd").symlink_to(tool("cat"))
    command = [tool("prlimit"), "--memlock=4096", tmp_path / "slurmd"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as daemon:
        wait_for(lambda: Path(f"/proc/{daemon.pid}/comm").read_text() == "slurmd\n", "its start")
        messages = [finding.message for finding in host.judge("job_memlock").findings]

    assert any(f"slurmd (pid {daemon.pid}) may lock only 4 KiB" in text for text in messages)


def test_a_device_without_a_verbs_device_is_named(host):
    add_verbs(host.sysfs, "mlx5_0")

    assert [finding.device for finding in host.judge("verbs_missing").findings] == ["mlx5_1"]


def test_a_device_that_is_being_registered_is_not(host, monkeypatch):
    add_verbs(host.sysfs, "mlx5_0")
    pauses = []

    def register_during_the_last_pause(_seconds):
        pauses.append(None)
        if len(pauses) == 3:
            add_verbs(host.sysfs, "mlx5_0", "mlx5_1")

    monkeypatch.setattr(verbs.time, "sleep", register_during_the_last_pause)

    assert verbs.read_verbs(host.sysfs, ["mlx5_0", "mlx5_1", "renamed0"]) == verbs.Verbs()


def test_a_missing_rdma_cm_names_its_module(host):
    add_verbs(host.sysfs, "mlx5_0", "mlx5_1", rdma_cm=False)

    (finding,) = host.judge("verbs_missing").findings

    assert "modprobe rdma_ucm" in finding.advice


@pytest.mark.parametrize("gone", ["infiniband_verbs", "misc", "infiniband_verbs/uverbs1/ibdev"])
def test_verbs_are_not_checked_without_their_source(host, gone):
    add_verbs(host.sysfs, "mlx5_0", "mlx5_1")
    assert host.results("verbs_missing") == []

    shutil.move(host.sysfs / "class" / gone, host.sysfs / "gone")

    assert host.results("verbs_missing") == ["not checked"]


@pytest.mark.parametrize("check", ["verbs_missing", "job_memlock", "arp_flux"])
def test_a_host_without_devices_is_not_judged(host, check):
    add_verbs(host.sysfs, rdma_cm=False)
    add_process(host.procfs, 100, "slurmd", LOW)
    host.hide(0)
    host.hide(1)

    assert host.results(check) == []
