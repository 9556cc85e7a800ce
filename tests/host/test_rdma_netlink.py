"""The netlink parser, on the answers of two real kernels."""

import errno
import json
from types import SimpleNamespace

import pytest

from mlx_exporter.host import netlink, rdma_netlink
from tests.support.paths import FIXTURES


@pytest.fixture(params=["6.1.0-59-amd64", "6.12.122"])
def replay(request, monkeypatch):
    """`replay(name)` gives a conversation that must ask what was asked then, and its meaning."""
    file = FIXTURES / "attribution" / f"nldev-{request.param}.json"

    def replay(name, cut=0):
        exchange = json.loads(file.read_text())["exchanges"][name]
        asked, replies = bytes.fromhex(exchange["request"]), map(bytes.fromhex, exchange["replies"])

        def send(data):
            assert (data[:8], data[12:]) == (asked[:8], asked[12:])  # All but its sequence number.

        link = SimpleNamespace(send=send, recv=lambda _: next(replies)[: -cut or None])
        monkeypatch.setattr(netlink, "open_socket", lambda _: link)
        return rdma_netlink.Netlink(), exchange["decoded"]

    return replay


def test_devices_contexts_and_the_count(replay):
    pid = replay("qps_healthy")[1][0]["pid"]

    assert replay("devices")[0].devices() == {"rxe0": 0, "rxe1": 1}
    assert rdma_netlink.holders(replay("contexts")[0].contexts(0)) == [(0, pid)]
    assert replay("summary")[0].count_queue_pairs(0) == 6


def test_only_the_queue_pairs_in_err_are_listed(replay):
    link, listed = replay("qps_broken_rxe0")
    failed = {(qp["port"], qp["lqpn"], qp["pid"]) for qp in listed if qp["state"] == "err"}

    assert (link.failed_queue_pairs(0), len(failed)) == (failed, 3)
    assert replay("qps_healthy")[0].failed_queue_pairs(0) == set()


def test_one_queue_pair_by_its_number(replay):
    link, qp = replay("qp_by_number")
    pair = rdma_netlink.QueuePair(1, qp["lqpn"], qp["pid"])

    assert link.is_still_failed(0, pair)
    assert not replay("qp_by_number")[0].is_still_failed(0, pair._replace(thread=1))
    assert not replay("qp_missing")[0].is_still_failed(0, pair._replace(number=9999))


def test_an_errno_inside_the_end_of_a_dump_and_a_message_cut_short_are_errors(replay):
    with pytest.raises(netlink.NetlinkError) as refusal:
        replay("bad_device")[0].failed_queue_pairs(99)
    assert refusal.value.errno == errno.EINVAL
    with pytest.raises(OSError, match="cut short"):
        replay("contexts", cut=8)[0].contexts(0)
