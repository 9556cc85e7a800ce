"""The Slurm health check, with a real exporter and a stand-in that prints as Slurm 22.05."""

import re
import shutil

import pytest

from tests.deploy.rdma_host import RdmaHost
from tests.health.machine import Machine
from tests.host.trees import add_card, write_files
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
FINDING = "mlx5_0 link_flapping: down 3 times in 12h"
# As release 0.2.0 wrote it.
OLD_REASON = "mlx5_0 adapter_vanished: The adapter has been gone for 5m [mlx-exporter 80c0942d]"
AT_ONCE = {"thresholds": {"port_down_for": "1ms"}}


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.settings = {"PATH": f"{folder}:{MLX_EXPORTER.parent}:/usr/bin:/bin"}
        self.saved_as = {}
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

    @property
    def facts(self):
        return re.fullmatch(r"(.*) \[mlx-exporter \w{8}\]", self.reason)[1]

    def check(self, status=0):
        """Run the hook as slurmd does. Return what it printed, and keep what it asked to change."""
        settings, calls = self.folder / "settings", self.folder / "calls"
        lines = (f"{key}='{value}'\n" for key, value in self.settings.items())
        settings.write_text("".join(lines), **self.saved_as)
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
    return node


@pytest.fixture
def start_host(node, start_exporter, tmp_path):
    def start(config=None):
        host = RdmaHost(start_exporter, tmp_path, config)
        node.settings["URL"] = host.exporter.url
        return host

    return start


@pytest.fixture
def host(start_host):
    return start_host()


def test_a_dead_port_drains_and_the_node_returns_with_the_port(node, start_host):
    host = start_host(AT_ONCE)
    host.write(0, "state", "1: DOWN")
    host.wait_for_finding("port_down", "critical")

    node.check()
    assert node.state == "MIXED+DRAIN"
    assert node.facts.startswith("mlx5_0 port_down: port 1 down for ")

    host.recover(0)
    node.check()
    assert node.state == "MIXED"


def test_a_quiet_flap_keeps_the_node_out_until_it_is_repaired(node, host):
    host.drop_link(0, times=3)
    node.check()
    assert node.facts == FINDING

    host.let_drops_age()
    node.check()
    assert node.state == "MIXED+DRAIN"
    assert node.facts.startswith("mlx5_0 link_flapping: down 3 times, unrepaired")

    host.repair()
    node.check()
    assert node.state == "MIXED"


def test_a_warning_about_a_setting_does_not_keep_the_node_out(drained, start_host):
    host = start_host({"expect": [{"firmware": "28.40.*"}]})
    host.wait_for_finding("expected_firmware", "warning")

    drained.check()

    assert drained.state == "MIXED"


@pytest.mark.parametrize("config", [{}, {"expect": [{"active_ports": 2}]}])
def test_a_short_drop_of_every_port_drains_nothing(node, start_host, config):
    host = start_host(config)
    host.drop(0)
    host.drop(1)
    host.wait_for_finding("port_down", "warning")

    node.check()

    assert node.updates == []


def test_ports_that_wait_for_a_subnet_manager_drain_only_after_the_boot(
    node, start_exporter, tmp_path
):
    machine, procfs = Machine(tmp_path), tmp_path / "proc"
    for card in range(2):
        machine.write(card, "state", "2: INIT")
    write_files(procfs, {"uptime": "30.0 0", "sys/kernel/random/boot_id": "1"})
    exporter = start_exporter(sysfs=machine.sysfs, args=["--path.procfs", procfs])
    node.settings["URL"] = exporter.url

    node.check()
    assert node.updates == []

    write_files(procfs, {"uptime": "900.0 0"})
    node.check()
    assert node.facts == "mlx5_0 no_subnet_manager: port 1 not active (+1 more)"


def test_a_maintenance_window_drains_only_what_is_broken_at_its_end(node, start_host):
    host = start_host(AT_ONCE)
    host.command("maintenance", "--for", "1h")
    host.wait_for_finding("maintenance", "info")
    host.drop_link(0, times=3)
    host.drop(1)
    host.wait_for_finding("port_down", "warning")

    node.check()
    assert node.updates == []

    host.command("maintenance", "--end")
    host.wait_for_finding("port_down", "critical")
    node.check()
    assert re.fullmatch(r"mlx5_1 port_down: port 1 down for \w+", node.facts)


def test_the_reason_keeps_its_facts_and_follows_a_new_cable_and_a_repeat(node, host):
    host.plug_in("SN1")
    host.drop_link(0, times=3)
    node.check()
    assert node.facts == f"{FINDING} (leaf12 port 17)"

    host.plug_in("SN2")
    node.check()
    assert re.fullmatch(r"mlx5_0 repair_on_trial: new cable, clean for \w+", node.facts)

    host.drop_link(0, times=3)
    host.drop_link(1, times=3)
    node.check()
    assert node.facts == f"{FINDING} (leaf12 port 17) (+1 more)"

    host.repair()
    host.drop_link(0, times=3)
    node.check()
    assert node.facts == f"{FINDING}, second time, same cable (leaf12/17)"


def test_the_reason_names_a_cards_second_port(node, start_exporter, tmp_path):
    files = {"ports/2/state": "4: ACTIVE", "ports/2/counters/link_downed": 0}
    card = add_card(tmp_path / "sys", 0, files)
    exporter = start_exporter(sysfs=tmp_path / "sys")
    exporter.get("/api/v1/health")
    node.settings["URL"] = exporter.url
    write_files(card, {"ports/2/counters/link_downed": 3})

    node.check()

    assert node.facts == "mlx5_0 link_flapping: port 2 down 3 times in 12h"


@pytest.mark.parametrize(
    ("before", "after", "is_updated"),
    [
        (FINDING, "mlx5_0 link_flapping: down 1,204 times in 12h", False),
        ("mlx5_0 port_down: port 1 down for 9s", "mlx5_0 port_down: port 1 down for 3d", False),
        ("mlx5_0 link_damaged: symbol_error +121", "mlx5_0 link_damaged: symbol_error +999", False),
        (FINDING, FINDING.replace("mlx5_0", "mlx5_1"), True),
        (FINDING, f"{FINDING} (+1 more)", True),
    ],
)
def test_new_figures_alone_do_not_reset_the_time_of_the_drain(node, before, after, is_updated):
    for line in before, after:
        node.doctor_says(line, 1)
        node.check()

    assert node.facts == (after if is_updated else before)


def test_resuming_can_be_switched_off(drained):
    drained.settings["RESUME"] = "no"
    drained.doctor_says("ok", 0)

    drained.check()

    assert drained.updates == []


def test_a_drain_from_before_an_upgrade_is_its_own(node):
    node.set("IDLE+DRAIN", OLD_REASON)

    for verdict in ("mlx5_0 adapter_vanished: gone for 9m", 1), ("ok", 0):
        node.doctor_says(*verdict)
        node.check()

    assert node.state == "IDLE"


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

    for verdict in ("mlx5_1 port_down: down", 1), ("mlx5_1 link_dropped: down", 0), ("ok", 0):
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
        ("exit 0", "exited with 0"),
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


def test_no_step_can_outlast_slurms_time_limit(drained):
    limits = drained.folder / "limits"
    drained.program("timeout", f'echo "$1 $2" >>{limits}; exec {shutil.which("timeout")} "$@"')
    drained.doctor_says("ok", 0)
    drained.settings["SECONDS"] = seconds_used = 35

    drained.check()

    calls = re.findall(r"--kill-after=(\d+) (\d+)", limits.read_text())
    assert (drained.state, len(calls)) == ("MIXED", 3)
    assert seconds_used + max(int(grace) + int(limit) for grace, limit in calls) < 60


def test_settings_that_were_saved_on_windows(drained):
    drained.saved_as = {"encoding": "utf-8-sig", "newline": "\r\n"}
    drained.settings["RESUME"] = "yes"
    drained.doctor_says("ok", 0)

    drained.check()

    assert "DRAIN" not in drained.state
