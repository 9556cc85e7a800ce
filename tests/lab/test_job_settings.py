"""What the kernel really does, beside what `doctor` says of it."""

import json
import os
import re
import resource
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

import pytest

from mlx_exporter.cli import main
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, run_forked, tool
from tests.support.waiting import wait_for

FIRST, SECOND, PEER = "198.51.100.1", "198.51.100.2", "198.51.100.9"
MACS = {"first": "02:00:00:00:01:01", "second": "02:00:00:00:01:02", "peer": "02:00:00:00:01:09"}
BOTH = {"first", "second"}
ETH_P_ARP = 0x0806
DEVICES = Path("/dev/infiniband")
CONF = Path("/proc/sys/net/ipv4/conf")
SYSCTLS = "arp_ignore", "arp_announce", "arp_filter", "rp_filter"


def ip(*lines):
    run("ip", "-batch", "-", input="\n".join(lines))


def of(check, answer):
    return [own for own in (*answer["findings"], *answer["not_checked"]) if own["check"] == check]


@pytest.fixture
def doctor(capsys, monkeypatch):
    """In this process, since starting Python takes seconds in here."""
    monkeypatch.setattr("logging.disable", lambda _: None)

    def doctor(check):
        main(["doctor", "--format=json"])
        return of(check, json.loads(capsys.readouterr().out))

    return doctor


@pytest.fixture(scope="module")
def segment():
    """Two more devices and a peer, on a bridge that stands for their switch."""
    before = {name: (CONF / "all" / name).read_text() for name in SYSCTLS}
    # The lab's own pair shares a subnet too. It answers no ARP meanwhile, and so is not judged.
    for netdev in "veth0", "veth1":
        (CONF / netdev / "arp_ignore").write_text("8")
    lines = ["link add switch type bridge", "link set switch arp off up"]
    for name, mac in MACS.items():
        lines += [
            f"link add {name} address {mac} type veth peer name {name}-port",
            f"link set {name}-port master switch up",
            f"link set {name} up",
        ]
    ip(*lines, "link set peer arp off")
    ip(f"address add {FIRST}/24 dev first", f"address add {SECOND}/24 dev second")
    for name in BOTH:
        run("rdma", "link", "add", f"rxe_{name}", "type", "rxe", "netdev", name)
    wait_for(lambda: run("bridge", "link").stdout.count("forwarding") == len(MACS), "the bridge")
    yield
    for name in BOTH:
        run("rdma", "link", "delete", f"rxe_{name}")
    ip(*(f"link delete {name}" for name in (*MACS, "switch")))
    for name, value in before.items():
        (CONF / "all" / name).write_text(value)
    for netdev in "veth0", "veth1":
        (CONF / netdev / "arp_ignore").write_text("0")
    # An entry that failed meanwhile would delay the next test's first packet.
    ip("neighbour flush all")


@pytest.fixture
def undo(segment):
    for folder in "all", *BOTH:
        for name in SYSCTLS:
            (CONF / folder / name).write_text("0")
    with ExitStack() as stack:
        yield stack


def who_answers(address):
    """On one CPU, the kernel has delivered the request and all answers when `send` returns."""
    mac, cpus = bytes.fromhex(MACS["peer"].replace(":", "")), os.sched_getaffinity(0)
    request = bytes.fromhex("0001 0800 06 04 0001") + mac + IPv4Address(PEER).packed
    request += bytes(6) + IPv4Address(address).packed
    senders = set()
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        link.bind(("peer", ETH_P_ARP))
        link.settimeout(0.2)
        os.sched_setaffinity(0, [min(cpus)])
        link.sendto(request, ("peer", ETH_P_ARP, 0, 0, b"\xff" * 6))
        os.sched_setaffinity(0, cpus)
        with suppress(TimeoutError):
            while answer := link.recv(64):
                if answer[7] == 2:
                    senders.add(answer[8:14].hex(":"))
    return {name for name, own in MACS.items() if own in senders}


def assert_doctor_agrees(findings):
    said = {
        own["device"]: set(re.search(r"answered by (.*?)\. ", own["message"])[1].split(", "))
        for own in findings
    }
    real = {"first": who_answers(FIRST), "second": who_answers(SECOND)}
    assert said == {f"rxe_{n}": own or {"no netdev"} for n, own in real.items() if own != {n}}


@pytest.mark.parametrize(
    ("sysctls", "has_rules", "answering"),
    [
        ("", False, BOTH),
        ("", True, BOTH),
        ("rp_filter=2", False, BOTH),
        ("rp_filter=2", True, BOTH),
        ("rp_filter=1", False, {"first"}),
        ("rp_filter=1", True, {"second"}),
        ("arp_filter=1", False, {"first"}),
        ("arp_filter=1", True, {"second"}),
        ("arp_ignore=1 rp_filter=1", False, set()),
        ("arp_ignore=1 rp_filter=1", True, {"second"}),
        ("arp_ignore=1 rp_filter=2", False, {"second"}),
        ("arp_ignore=2 rp_filter=2", False, {"second"}),
        ("arp_ignore=2 rp_filter=2", True, {"second"}),
    ],
)
def test_doctor_knows_who_answers_arp_and_its_cure_works(
    undo, doctor, sysctls, has_rules, answering
):
    for name, value in (own.split("=") for own in sysctls.split()):
        (CONF / "all" / name).write_text(value)
    for table, netdev, address in [(201, "first", FIRST), (202, "second", SECOND)] * has_rules:
        rule = f"pref {table} from {address} lookup {table}"
        ip(f"rule add {rule}", f"route add 198.51.100.0/24 dev {netdev} table {table}")
        undo.callback(ip, f"rule delete {rule}", f"route flush table {table}")

    assert who_answers(SECOND) == answering
    assert_doctor_agrees(findings := doctor("arp_flux"))

    if answering != {"second"}:
        cure = re.search(r"`sudo sysctl -w (.*)`", findings[0]["advice"])[1]
        run("/run/rdma-lab/busybox", "sysctl", "-w", *cure.split())
        assert (who_answers(FIRST), who_answers(SECOND)) == ({"first"}, {"second"})


@pytest.mark.parametrize("rp_filter", ["0", "1"])
@pytest.mark.parametrize(("vrf_of_second", "is_right"), [("red", False), ("blue", True)])
def test_a_vrf_for_each_is_right_and_one_for_both_is_not(
    undo, doctor, vrf_of_second, is_right, rp_filter
):
    ip(*(f"link add {name} up type vrf table {n}" for n, name in enumerate(["red", "blue"], 201)))
    undo.callback(ip, "link delete red", "link delete blue")
    ip("link set first master red", f"link set second master {vrf_of_second}")
    (CONF / "all/rp_filter").write_text(rp_filter)
    wait_for(lambda: who_answers(FIRST), "the bridge")

    assert (who_answers(SECOND) == {"second"}) == is_right
    assert_doctor_agrees(doctor("arp_flux"))


@pytest.mark.parametrize(("vlan", "findings"), [(7, 2), (8, 0)])
def test_vlans_share_a_segment_only_with_the_same_id(undo, doctor, vlan, findings):
    (CONF / "first/arp_ignore").write_text("1")
    (CONF / "second/arp_ignore").write_text("1")
    for number, (parent, own) in enumerate([("first", 7), ("second", vlan)], 1):
        ip(f"link add rail{number} link {parent} up type vlan id {own}")
        undo.callback(ip, f"link delete rail{number}")
        ip(f"address add 203.0.113.{number}/24 dev rail{number}")
        gids = Path(f"/sys/class/infiniband/rxe_{parent}/ports/1/gids")
        wait_for(lambda: any("ffff:cb00" in (gids / str(n)).read_text() for n in range(8)), "GIDs")  # noqa: B023

    assert len(doctor("arp_flux")) == findings


def test_a_container_does_not_judge_the_host_by_its_own_view(undo):
    alone = "unshare", "--net", "--pid", "--fork", "--mount-proc"
    answer = json.loads(run(*alone, MLX_EXPORTER, "doctor", "--format=json").stdout)

    assert "network namespace" in of("arp_flux", answer)[0]["because"]
    assert "hostPID" in of("job_memlock", answer)[0]["because"]


def process_findings(done):
    answer = json.loads(done.stdout)
    assert answer["can_use_rdma"] == (done.returncode == 0)
    return {own["check"]: own for own in answer["findings"] if own["check"].startswith("process_")}


def as_job(*before, script="", status):
    command = *before, "sh", "-ec", f'{script}\n"$0" doctor --process --format=json; exit $?'
    return process_findings(run(*command, MLX_EXPORTER, status=status))


def as_forked_job(**options):
    """Many seconds sooner, for a job that needs no launcher."""
    command = MLX_EXPORTER, "doctor", "--process", "--format=json"
    return process_findings(run_forked(*command, **options))


@contextmanager
def mounted(*words):
    run("mount", *words)
    try:
        yield
    finally:
        run("umount", words[-1])


def test_a_job_gets_the_limit_of_its_real_parent(doctor, tmp_path):
    (tmp_path / "slurmd").symlink_to(tool("sh"))
    limited = "prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"
    assert doctor("job_memlock") == []

    script = "ulimit -l; read -r _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*limited, tmp_path / "slurmd", "-c", script], **pipes) as parent:
        assert parent.stdout.readline() == b"64\n"
        (finding,) = doctor("job_memlock")

    assert f"slurmd (pid {parent.pid}) may lock only 64 KiB" in finding["message"]
    assert as_job(*limited, status=1).keys() == {"process_memlock"}


def test_a_sound_process_can_use_rdma_with_one_device_and_ipc_lock():
    limit = partial(resource.setrlimit, resource.RLIMIT_MEMLOCK, (65536, 65536))

    with mounted("--bind", DEVICES, "/mnt"), mounted("-t", "tmpfs", "none", DEVICES):
        run("cp", "-a", "/mnt/uverbs1", "/mnt/rdma_cm", DEVICES)
        assert as_forked_job(preexec_fn=limit, status=0) == {}


def test_a_namespace_without_device_files_cannot_and_ipc_lock_is_void_in_a_user_namespace():
    alone = "prlimit", "--memlock=65536", "unshare", "--mount", "--map-root-user"

    found = as_job(*alone, script="mount -t tmpfs none /dev/infiniband", status=1)

    assert found.keys() == {"process_devices", "process_memlock"}
    assert "uverbs0 does not exist" in found["process_devices"]["message"]


def test_an_image_without_providers_cannot():
    with mounted("-t", "tmpfs", "none", "/etc/libibverbs.d"):
        found = as_forked_job(status=1)

    assert found.keys() == {"process_provider"}


def test_a_cgroup_that_forbids_the_devices_is_told_from_absent_files():
    with mounted("-t", "cgroup", "-o", "devices", "none", "/mnt"):
        (cgroup := Path("/mnt/job")).mkdir()
        (cgroup / "devices.deny").write_text("c 231:* rwm")
        enter = partial((cgroup / "tasks").write_text, "0")
        found = as_forked_job(preexec_fn=enter, status=1)

    assert "cgroup" in found["process_devices"]["advice"]


def test_rdma_cm_is_missed_when_its_module_is_unloaded(doctor):
    assert doctor("verbs_missing") == []

    run("rmmod", "rdma_ucm")
    try:
        (finding,) = doctor("verbs_missing")
    finally:
        run("modprobe", "rdma_ucm")

    assert "rdma_cm" in finding["message"]
