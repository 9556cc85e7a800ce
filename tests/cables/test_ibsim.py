"""The real smpquery, on a fabric that ibsim simulates. No subnet manager runs."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.tools import tool
from tests.support.waiting import wait_for

NODE, LEAF1, LEAF2 = '"node17 mlx5_0"', '"MF0;leaf01:MQM9700/U1"', '"MF0;leaf02:MQM9700/U1"'
ROOTS = ROOT / ".tools" / "ibsim-utils", Path("/")
FABRIC = f"""\
Switch 8 {LEAF1}
[3] {NODE}[1]
[8] {LEAF2}[8]

Switch 8 {LEAF2}
[8] {LEAF1}[8]

Hca 1 {NODE}
[1] {LEAF1}[3]
"""


@pytest.fixture
def console(rig):
    """Takes a command for the simulator, and returns once it is carried out."""
    (rig.root / "fabric.net").write_text(FABRIC)
    log, socket_name = rig.root / "ibsim.log", f"mlx-test-{os.getpid()}"
    # It is only unpacked where it is not installed.
    shims = (root.glob("usr/lib/*/umad2sim/libumad2sim.so") for root in ROOTS)
    shim = next(path for found in shims for path in found)
    variables = f"IBSIM_SOCKNAME={socket_name} SIM_HOST={NODE} LD_PRELOAD={shlex.quote(str(shim))}"
    smpquery = next(ROOT.glob(".tools/infiniband-diags/usr/sbin/smpquery"), tool("smpquery"))
    libraries = ":".join(map(str, ROOT.glob(".tools/infiniband-diags/usr/lib/*-linux-gnu")))
    rig.tool(
        "smpquery",
        f'cd {rig.root}; LD_LIBRARY_PATH={shlex.quote(libraries)} {variables} exec {smpquery} "$@"',
    )
    rig.hide(1)
    rig.folder(0).rename(rig.folder(0).with_name("ibsim0"))  # The shim's name for any adapter.
    with (
        log.open("w") as output,
        subprocess.Popen(
            [tool("ibsim"), "-s", rig.root / "fabric.net"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={"IBSIM_SOCKNAME": socket_name, "PATH": "/usr/bin:/bin"},
        ) as simulator,
    ):

        def say(command):
            prompts = log.read_text().count("sim>")
            os.write(simulator.stdin.fileno(), f"{command}\n".encode())
            wait_for(lambda: log.read_text().count("sim>") > prompts, "ibsim's prompt")

        try:
            wait_for(lambda: "sim>" in log.read_text(), "ibsim to start")
            yield say
        finally:
            simulator.kill()


def test_the_neighbour_is_found_outlasts_a_dead_link_and_follows_a_moved_cable(rig, console):
    def neighbor():
        found = rig.survey()[0]["neighbor"]
        return found["description"], found["switch_id"], found["switch_port"]

    first = "MF0;leaf01:MQM9700/U1", "0x0000000000200000", "3"
    assert (neighbor(), "smpquery" in rig.err) == (first, False)

    console(f"Unlink {NODE}[1]")
    assert neighbor() == first
    assert "smpquery on ibsim0" in rig.err
    assert "leaf01 port 3 (last seen" in rig.out

    console(f"Link {NODE}[1] {LEAF2}[2]")
    assert neighbor() == ("MF0;leaf02:MQM9700/U1", "0x0000000000200001", "2")
