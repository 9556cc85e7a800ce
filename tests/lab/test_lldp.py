"""The survey against a real lldpd. Each switch is another lldpd, in a network namespace."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from mlx_exporter.cables.surveyor import Surveyor, physical_ports_of
from mlx_exporter.config.host import Devices
from mlx_exporter.host.reader import HostReader
from tests.support.tools import run, tool
from tests.support.waiting import wait_until_equal

SYSFS = Path("/sys")


def ip(*commands):
    run("ip", "-batch", "-", input="\n".join(commands))


@pytest.fixture(autouse=True)
def _fabric(tmp_path, monkeypatch):
    """Two switches, the host's own lldpd, and rxe2 on a cable whose other end is loose."""
    monkeypatch.setenv("PATH", str(Path(tool("lldpctl")).parent), prepend=":")
    # The lab's /etc is a throw-away copy.
    for name, line in ("passwd", "_lldpd:x:901:901::/run/lldpd:"), ("group", "_lldpd:x:901:"):
        with open(f"/etc/{name}", "a") as file:
            print(line, file=file)
    with ExitStack() as stack:

        def start(*flags, within=()):
            command = [*within, tool("lldpd"), "-d", "-L", tool("lldpcli"), *flags]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        def start_switch(name):
            settings = f"system hostname {name}", "lldp portidsubtype ifname", "lldp tx-interval 1"
            (path := tmp_path / name).write_text("".join(f"configure {s}\n" for s in settings))
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            files = "-O", path, "-u", f"/run/{name}.socket", "-p", f"/run/{name}.pid"
            start(*files, within=("ip", "netns", "exec", name))

        start_switch("leaf07")
        start_switch("leaf08")
        ip("link add ens1 type veth peer name loose", "link set ens1 up")
        run("rdma", "link", "add", "rxe2", "type", "rxe", "netdev", "ens1")
        stack.callback(run, "rdma", "link", "delete", "rxe2")
        start("-r", "-I", "ens1")
        yield


def test_the_neighbour_is_found_outlasts_a_dead_link_and_follows_a_moved_cable():
    reader, links = HostReader(SYSFS, Devices(include="rxe2"), deadline_seconds=60), ()

    def survey():
        nonlocal links
        snapshot = reader.read()
        surveyor = Surveyor({}, 60, time.time())
        links = surveyor.survey(snapshot, physical_ports_of(SYSFS, snapshot), links).links
        return str(links[0]), snapshot.devices[0].ports[0].state

    ip("link set loose netns leaf07 name swp17 up")
    wait_until_equal(survey, ("leaf07 port swp17", 4))

    run(*"ip -n leaf07 link set swp17 down".split())
    wait_until_equal(survey, ("leaf07 port swp17", 1))

    run(*"ip -n leaf07 link set swp17 netns leaf08 name swp3 up".split())
    wait_until_equal(survey, ("leaf08 port swp3", 4))
    reader.close()
