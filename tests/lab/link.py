"""Faults on the lab's link."""

from contextlib import contextmanager
from pathlib import Path

from tests.support.tools import run
from tests.support.waiting import wait_for

# One packet. When a busy host delays an acknowledgement, Soft-RoCE sends again, and can then reject
# a message of several packets as invalid.
MESSAGE_BYTES = 1024


@contextmanager
def link_down():
    run("ip", "link", "set", "veth0", "down")
    try:
        yield
    finally:
        restore_link()


def restore_link():
    run("ip", "link", "set", "veth0", "up")
    # Going down took this route with it.
    run(*"ip route replace 192.0.2.2 dev veth0 src 192.0.2.1 table 100".split())
    states = list(Path("/sys/class/infiniband").glob("*/ports/1/state"))
    wait_for(lambda: all("ACTIVE" in state.read_text() for state in states), "the ports")


@contextmanager
def packets_dropped(condition=""):
    """RoCE's packets vanish, or those that meet nft's condition. The ports and TCP still work."""
    chain = "add chain inet lab pre { type filter hook prerouting priority 0; }"
    rule = f"add rule inet lab pre udp dport 4791 {condition} drop"
    run("nft", f"add table inet lab; {chain}; {rule}")
    try:
        yield
    finally:
        run("nft", "delete table inet lab")


@contextmanager
def unresolved():
    """Neither end learns the other's address, as over a cable that leads to the wrong network."""
    run("ip", "neighbour", "flush", "all")
    chain = "add chain arp lab in { type filter hook input priority 0; policy drop; }"
    run("nft", f"add table arp lab; {chain}")
    try:
        yield
    finally:
        run("nft", "delete table arp lab")
        run("ip", "neighbour", "flush", "all")
