"""The Slurm health check, with a real exporter and a stand-in that prints as Slurm 22.05."""

import re
import shutil

import pytest

from tests.deploy.rdma_host import RdmaHost
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run

SCONTROL = r"""
cd "${0%/*}"
echo "$*" >>calls
[ ! -e "$1-fails" ] || { echo "Unable to contact slurm controller" >&2; exit 1; }
case "$1 $2 $3" in
"show node n1")
    printf 'NodeName=n1 Arch=x86_64\n   State=%s ThreadsPerCore=1\n' "$(cat state)"
    sed '1s/.*/   Reason=& [root@2026-12-26T19:35:57]/; 2,$s/^/          /' reason
    printf '\n   Comment=rack 4\n\n' ;;
"update NodeName=n1 State=DRAIN") sed -i 's/+DRAIN//; s/$/+DRAIN/' state
    printf %s "${4#Reason=}" >reason ;;
"update NodeName=n1 State=UNDRAIN") sed -i 's/+DRAIN//' state; : >reason ;;
*) exit 1 ;;
esac
"""
FINDING = "mlx5_0 link_flapping: The link of port 1 went down 3 times in 12h"


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.settings = {"PATH": f"{folder}:{MLX_EXPORTER.parent}:/usr/bin:/bin"}
        self.program("scontrol", SCONTROL)
        self.set("MIXED")

    def program(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def doctor_says(self, line, status):
        self.program("mlx-exporter", f"echo '{line}'; exit {status}")

    def set(self, state, reason=""):
        (self.folder / "state").write_text(state)
        (self.folder / "reason").write_text(reason)

    @property
    def state(self):
        return (self.folder / "state").read_text()

    @property
    def reason(self):
        return (self.folder / "reason").read_text()

    def check(self, status=0):
        """Run the hook as slurmd does. Return what it printed, and keep what it asked to change."""
        settings, calls = self.folder / "settings", self.folder / "calls"
        settings.write_text("".join(f"{key}='{value}'\n" for key, value in self.settings.items()))
        calls.write_text("")
        env = {"SLURMD_NODENAME": "n1", "MLX_SETTINGS": str(settings)}
        done = run(ROOT / "deploy" / "slurm" / "health-check", env=env, status=status)
        self.updates = re.findall(r"^update .*", calls.read_text(), re.MULTILINE)
        return done.stdout


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.fixture
def drained(node):
    """By the check, which may resume it."""
    node.doctor_says(FINDING, 1)
    node.check()
    assert node.state == "MIXED+DRAIN"
    (node.folder / "mlx-exporter").unlink()
    node.settings["RESUME"] = "yes"
    return node


@pytest.fixture
def host(node, start_exporter, tmp_path):
    host = RdmaHost(start_exporter, tmp_path / "sys")
    node.settings["URL"] = host.exporter.url
    return host


def test_only_a_critical_finding_drains_and_the_device_comes_first(node, host):
    node.check()
    host.drop_link(1, times=1)
    node.check()
    assert node.state == "MIXED"

    host.drop_link(0, times=3)
    node.check()

    assert node.state == "MIXED+DRAIN"
    assert re.fullmatch(rf"{FINDING} \[mlx-exporter \w{{8}}\]", node.reason)


def test_it_resumes_only_if_told_to(drained, host):
    del drained.settings["RESUME"]
    drained.check()
    assert drained.updates == []

    drained.settings["RESUME"] = "yes"
    drained.check()
    assert drained.state == "MIXED"

    drained.check()
    assert drained.updates == []


def test_a_warning_keeps_it_drained(drained, host):
    host.drop_link(0, times=1)

    drained.check()

    assert drained.updates == []


def test_its_own_reason_is_updated_for_another_fault_but_not_for_another_count(drained, host):
    host.drop_link(0, times=4)
    drained.check()
    assert drained.updates == []

    drained.doctor_says("mlx5_1 port_down: Port 1 is down", 1)
    drained.check()
    assert drained.reason.startswith("mlx5_1 port_down: ")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("IDLE+DRAIN", "replacing a DIMM"),
        ("MIXED+DRAIN", "Epilog error"),
        ("IDLE+DRAIN", ""),
        ("DOWN+NOT_RESPONDING", "Not responding"),
        ("MIXED+FAIL", "fan"),
        ("MIXED+REBOOT_REQUESTED", "reboot requested"),
        ("IDLE+DRAIN+REBOOT_REQUESTED", "{own}"),
        ("DOWN+DRAIN", "{own}"),
        ("IDLE+DRAIN+INVALID_REG", "{own}"),
        ("IDLE+DRAIN", "{own} ticket 7"),
        ("IDLE+DRAIN", "{own} [ticket@7]"),
        ("IDLE+DRAIN", "ticket 7: {own}"),
        ("IDLE+DRAIN", "{own}\nticket 7"),
        ("IDLE+DRAIN", "ticket 7\n{own}"),
    ],
)
def test_a_node_that_someone_else_holds_is_left_alone(drained, state, reason):
    drained.set(state, reason.format(own=drained.reason))

    for verdict in ("mlx5_1 port_down: Port 1 is down", 1), ("ok", 0):
        drained.doctor_says(*verdict)
        drained.check()
        assert drained.updates == []


def test_a_reason_that_lingers_after_a_resume_does_not_keep_a_bad_node_in_service(node):
    node.set("MIXED", "replacing a DIMM")
    node.doctor_says(FINDING, 1)

    node.check()

    assert node.state == "MIXED+DRAIN"


def test_an_exporter_that_is_down_changes_nothing(drained, host):
    host.exporter.stop()

    for state in "MIXED+DRAIN", "MIXED":
        drained.set(state, drained.reason)
        assert "is the exporter running there?" in drained.check(status=1)
        assert drained.updates == []


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("exit 1", "exited with 1"),
        ("echo 'Fatal Python error: no encodings' >&2; exit 1", "no encodings"),
        (f"echo 'Traceback (most recent call last):' >&2; echo '{FINDING}'; exit 1", "with 1"),
        (f"echo '{FINDING}'; exit 2", "exited with 2"),
        ("echo ok; exit 124", "timed out"),
    ],
)
def test_a_doctor_that_breaks_changes_nothing(drained, program, why):
    drained.program("mlx-exporter", program)

    for state in "MIXED+DRAIN", "MIXED":
        drained.set(state, drained.reason)
        assert why in drained.check(status=1)
        assert drained.updates == []


@pytest.mark.parametrize("command", ["show", "update"])
def test_a_failing_scontrol_is_reported(node, command):
    node.doctor_says(FINDING, 1)
    (node.folder / f"{command}-fails").touch()

    assert "Unable to contact slurm controller" in node.check(status=1)
    assert node.state == "MIXED"


def test_a_node_whose_state_cannot_be_read_is_left_alone(node):
    node.doctor_says(FINDING, 1)
    node.set("")

    assert "gave no state" in node.check(status=1)
    assert node.updates == []


def test_its_time_limits_add_up_to_less_than_slurms(node):
    limits = node.folder / "limits"
    node.program("timeout", f'echo "$1 $2 $3" >>{limits}; exec {shutil.which("timeout")} "$@"')
    node.doctor_says(FINDING, 1)

    node.check()

    calls = re.findall(r"--kill-after=(\d+) (\d+) (\S+)", limits.read_text())
    assert [program for *_, program in calls] == ["mlx-exporter", "scontrol", "scontrol"]
    assert sum(int(grace) + int(limit) for grace, limit, _ in calls) < 60
