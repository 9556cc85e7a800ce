"""Real exporters on synthetic hosts under a real Prometheus, and an incident that befalls them."""

import random
import shlex
import sys
from pathlib import Path

import pytest

from benchmarks.make_sysfs import device_files
from tests.host.trees import add_card, write_files
from tests.parse.samples import case, dump, lines
from tests.perftest.rig import GOOD_RUN, Rig
from tests.support.exporter import Exporter, append, following
from tests.support.prometheus import Prometheus
from tests.support.waiting import wait_until_equal

_CAPTURES = {
    "write_bw": GOOD_RUN,
    "write_lat": "4.5-0.17/ok-write_lat-iters",
    "read_bw": "4.5-0.17/fail-status12-preload-drop-from-start",
}
_EVERYDAY = {
    "counters/port_xmit_data": 9_000_000_000,
    "counters/port_rcv_data": 7_000_000_000,
    "counters/port_xmit_wait": 40_000,
    "hw_counters/rp_cnp_handled": 300,
    "hw_counters/np_cnp_sent": 120,
}
_TROUBLE = (
    *("counters/symbol_error", "counters/port_rcv_errors", "counters/link_error_recovery"),
    *("counters/link_downed", "hw_counters/local_ack_timeout_err"),
    *("hw_counters/packet_seq_err", "hw_counters/rnr_nak_retry_err"),
)
SHARED_ADDRESS = "192.0.2.99"


def retry_exceeded(peer, gid):
    return lines(
        f"gpu:1:2 [1] transport/net_ib/p2p.cc:648 NCCL WARN NET/IB: Got completion from peer "
        f"{peer}<40554> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_RDMA_WRITE(1) "
        f"vendor_err=129 localGid ::ffff:203.0.113.1 remoteGids::ffff:{gid} hca mlx5_0"
    )


def _stand_in_for_perftest(folder):
    folder.mkdir()
    for test, capture in _CAPTURES.items():
        with pytest.MonkeyPatch.context() as monkeypatch:
            rig = Rig(folder / test, monkeypatch)
        rig.play(capture, client={"exit": int("fail" in capture)})
        rig.program.rename(folder / f"ib_{test}")
    return str(folder)


class Host(Exporter):
    """Two cabled cards and an uncabled one."""

    def __init__(self, directory, number, *, probes=(), logs=()):
        config = following(directory / "*.log")
        config["logs"] += logs
        config |= {
            "hostname": f"node{number}",
            "collectors": {"ethtool_interval": "1s"},
            "expect": [{"active_ports": 2}],
            "probes": [
                {"name": test, "test": test, "device": "mlx5_0"}
                | {"interval": "5s", "timeout": "4s", "skip_when_busy": False}
                for test in probes
            ],
        }
        program = directory / "mlx-exporter"
        super().__init__(directory, config, program=program)
        self.env = {"PATH": _stand_in_for_perftest(directory / "bin")}
        wrapper = shlex.join([sys.executable, str(Path(__file__).with_name("with_ethtool.py"))])
        program.write_text(f'#!/bin/sh\nexec {wrapper} "$@"\n')
        program.chmod(0o755)
        self.job_log = directory / "job.log"
        self.job_log.touch()
        self.cards = [
            self._add_card(0, f"192.0.2.{number}", SHARED_ADDRESS),
            self._add_card(1, f"198.51.100.{number}"),
            add_card(
                self.sysfs, 2, {"ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling"}
            ),
        ]

    def _add_card(self, index, *addresses):
        files = device_files(index, random.Random(index))
        files |= {f"ports/1/gids/{n}": f"::ffff:{a}" for n, a in enumerate(addresses, 1)}
        slot = {"aer_dev_correctable": "TOTAL_ERR_COR 0", f"net/ib{index}/dev_port": 0}
        write_files(self.sysfs / f"class/net/ib{index}", {"operstate": "up"})
        return add_card(self.sysfs, index, files, pci_files=slot)

    def count(self, counter, amount, card=0):
        path = self.cards[card] / "ports/1" / counter
        # In place and never shorter: the exporter keeps the file open, and may read at any time.
        with path.open("r+") as file:
            value = int(file.read()) + amount
            file.seek(0)
            file.write(f"{value}\n")

    def carry_traffic(self):
        for card in (0, 1):
            for counter, amount in _EVERYDAY.items():
                self.count(counter, amount // (card + 1), card)


class Site:
    """`start(Harness, ...)` gives a ready server."""

    def __init__(self, start):
        nowhere = {"name": "storage", "type": "file", "paths": ["/nonexistent/storage.log"]}
        self.first = start(Host, 1, probes=list(_CAPTURES))
        self.second = start(Host, 2, logs=[nowhere])
        self.doomed = start(Host, 3)
        self.prometheus = start(Prometheus, [self.first, self.second, self.doomed])
        self._wait_for("count(count_over_time(mlx_exporter_build_info[1h]) > 1)", 3)

    def suffer(self):
        """One host dies and the others blame it; one of them also loses a port."""
        self.doomed.stop()
        blame = retry_exceeded("192.0.2.3", "198.51.100.3")
        flush = blame.replace("RETRY_EXC_ERR(12)", "WR_FLUSH_ERR(5)")
        append(self.first.job_log, blame * 3 + flush * 4 + lines(dump()))
        append(self.second.job_log, blame + retry_exceeded(SHARED_ADDRESS, SHARED_ADDRESS))
        append(self.second.job_log, lines("mlx5_core 0000:11:00.0 ib1: Link down"))
        append(self.second.job_log, case("modifyqp-03"))
        write_files(self.second.cards[1], {"ports/1/state": "1: DOWN"})
        write_files(self.first.cards[0] / "device", {"aer_dev_correctable": "TOTAL_ERR_COR 2"})
        for host, errors, flushes in ((self.first, 9, 4), (self.second, 3, 1)):
            host.count("hw_counters/req_cqe_error", errors)
            host.count("hw_counters/req_cqe_flush_error", flushes)
            host.carry_traffic()
        self.first.count("hw_counters/resp_cqe_error", 1)
        for counter in _TROUBLE:
            self.first.count(counter, 1)
        self._wait_for("sum(mlx_cqe_errors_total)", 10)
        self._wait_for("sum(up)", 2)

    def _wait_for(self, expr, value):
        wait_until_equal(lambda: self.prometheus.query(expr), [({}, value)], expr)
