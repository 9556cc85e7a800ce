"""How each fault is injected, and undone."""

import subprocess
from contextlib import contextmanager

from tests.drill.programs import Settings
from tests.lab import link
from tests.support.tools import run

_LOW_MEMLOCK = "prlimit --memlock=32768 setpriv --bounding-set=-ipc_lock"


@contextmanager
def _loss(_running):
    run(*"tc qdisc add dev veth0 root netem loss 30%".split())
    try:
        yield
    finally:
        run(*"tc qdisc del dev veth0 root".split())


@contextmanager
def _killed_peer(running):
    running.kill_server()
    # Its end is the fault, and not the program's answer to it.
    del running.tasks[1:]
    yield


@contextmanager
def _deleted_address(_running):
    run(*"ip address del 192.0.2.1/24 dev veth0".split())
    try:
        yield
    finally:
        run(*"ip address add 192.0.2.1/24 dev veth0".split())
        link.restore_link()


@contextmanager
def _deleted_device(_running):
    # This blocks for as long as a process holds the device.
    with subprocess.Popen("rdma link delete rxe0".split()):
        yield


# What a program is started with, for the faults that are there from its start.
AT_START = {
    "none": Settings(),
    "memlock": Settings(client_prefix=_LOW_MEMLOCK),
    "bad_gid": Settings(gid_index=5),
}
# The others come once traffic flows, and last until the cell has been judged.
ENDLESS_RUN = Settings(exchanges=100_000)
MID_RUN = {
    "link_down": lambda _running: link.link_down(),
    "blackhole": lambda _running: link.packets_dropped(),
    "loss": _loss,
    "killed_peer": _killed_peer,
    "deleted_address": _deleted_address,
    "deleted_device": _deleted_device,
}
