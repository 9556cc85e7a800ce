"""Real exporters on synthetic hosts under a real Prometheus, and an incident among them."""

import random
import shlex
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import yaml

from benchmarks.make_sysfs import device_files
from tests.grafana import cabling
from tests.host.trees import add_card, write_files
from tests.logs.parse.samples import case, dump, lines
from tests.probes.rig import GOOD_RUN, Rig
from tests.support.exporter import Exporter, append, following
from tests.support.netlink import ERR, GET, POD_UID, SERVICE, Kernel, pod, slurm
from tests.support.paths import RULE_FILES
from tests.support.prometheus import Prometheus
from tests.support.surveys import save
from tests.support.waiting import wait_for, wait_until_equal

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
    *("hw_counters/local_ack_timeout_err", "hw_counters/packet_seq_err"),
    "hw_counters/rnr_nak_retry_err",
)
_UNCABLED = {
    "ports/1/state": "1: DOWN",
    "ports/1/phys_state": "2: Polling",
    "ports/1/counters/port_xmit_wait": 2**32 - 1,
}
SHARED_ADDRESS = "192.0.2.99"
FIRMWARE, OLD_FIRMWARE = "28.39.1002", "28.36.1010"
_UP_AND_KNOWN = "sum(up and mlx:exporter:up)"


def retry_exceeded(peer, gid=None, host="gpu"):
    return lines(
        f"{host}:1:2 [1] transport/net_ib/p2p.cc:648 NCCL WARN NET/IB: Got completion from peer "
        f"{peer}<40554> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_RDMA_WRITE(1) "
        f"vendor_err=129 localGid ::ffff:203.0.113.1 remoteGids::ffff:{gid or peer} hca mlx5_0"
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
    """Two cabled cards, and an uncabled one whose wait counter is full."""

    def __init__(
        self, directory, number, *, probes=(), logs=(), expect=(), scope="local", **collectors
    ):
        config = following(directory / "*.log", scope=scope)
        config["logs"] += logs
        config |= {
            "hostname": f"node{number}",
            "collectors": {"ethtool_interval": "1s", **collectors},
            "expect": list(expect),
            "jobs": {"interval": "500ms", "pod_directory": str(directory / "pods")},
            "queue_pairs": {"enabled": True},
            "probes": [
                {"name": test, "test": test, "device": "mlx5_0"}
                | {"interval": "5s", "timeout": "4s", "skip_when_busy": False}
                for test in probes
            ],
        }
        program = directory / "mlx-exporter"
        super().__init__(directory, config, program=program)
        self.env = {"PATH": _stand_in_for_perftest(directory / "bin")}
        self.kernel = Kernel(directory / "kernel", ["mlx5_0", "mlx5_1", "mlx5_2"])
        (directory / "pods" / f"research_train-0_{POD_UID}").mkdir(parents=True)
        self.survey_file = directory / "survey.json"
        if number in cabling.SURVEYS:
            self.config |= save(self.survey_file, *cabling.SURVEYS[number]())
        script = Path(__file__).with_name("with_ethtool.py")
        wrapper = shlex.join(
            map(str, (sys.executable, script, self.kernel.folder, self.kernel.proc))
        )
        program.write_text(f'#!/bin/sh\nexec {wrapper} "$@"\n')
        program.chmod(0o755)
        self.job_log = directory / "job.log"
        self.job_log.touch()
        self.cards = [
            self._add_card(0, f"192.0.2.{number}", SHARED_ADDRESS),
            self._add_card(1, f"198.51.100.{number}"),
            add_card(self.sysfs, 2, _UNCABLED),
        ]
        for card in self.cards:
            write_files(card, {"fw_ver": OLD_FIRMWARE if number == 8 else FIRMWARE})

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

    def lose_port(self, card):
        write_files(self.cards[card], {"ports/1/state": "1: DOWN"})

    def carry_traffic(self):
        for card in (0, 1):
            for counter, amount in _EVERYDAY.items():
                self.count(counter, amount // (card + 1), card)


class Bare(Prometheus):
    """Has no rules, and sees no survey, no jobs, and nothing of the collector `findings`."""

    def __init__(self, directory, exporters):
        super().__init__(directory, exporters)
        names = "mlx_(health_status|link_over_threshold|finding_info)"
        names += "|mlx_(job|queue_pair|survey|cable|port_neighbor|link_(effective|raw|symbol)).*"
        drop = {"action": "drop", "source_labels": ["__name__"], "regex": names}
        self.config["scrape_configs"][0]["metric_relabel_configs"] = [drop]


class WithRules(Prometheus):
    """Has the shipped rules, except that a rail's alert does not wait. Its first host is a pod."""

    def __init__(self, directory, exporters):
        copies = [directory / path.name for path in RULE_FILES]
        super().__init__(directory, exporters, rule_files=copies)
        # As in Kubernetes, where these displace the labels that name a job's pod.
        (others,) = targets = self.config["scrape_configs"][0]["static_configs"]
        own_pod = {"namespace": "monitoring", "pod": "exporter-x"}
        targets.append({"targets": [others["targets"].pop(0)], "labels": own_pod})
        for path, copy in zip(RULE_FILES, copies, strict=True):
            rules = yaml.safe_load(path.read_text())
            for rule in (rule for group in rules["groups"] for rule in group["rules"]):
                if rule.get("alert") == "MlxRailDown":
                    rule.pop("for", None)
            copy.write_text(yaml.safe_dump(rules))


class Site:
    """`start(Harness, ...)` gives a ready server."""

    def __init__(self, start):
        nowhere = {"name": "storage", "type": "file", "paths": ["/nonexistent/storage.log"]}
        self.first = start(Host, 1, probes=list(_CAPTURES))
        self.second = start(Host, 2, logs=[nowhere], expect=[{"active_ports": 3}])
        self.doomed = start(Host, 3)
        self.flapping = start(Host, 4)
        self.rail = [start(Host, 5), start(Host, 6), start(Host, 7, findings=False, profile="lean")]
        self.central = start(Host, 8, scope="central")
        self.hosts = [self.first, self.second, self.doomed, self.flapping, *self.rail, self.central]
        self._start_jobs()
        self.prometheus = start(WithRules, self.hosts)
        self.bare = start(Bare, self.hosts)
        self._wait_for("count(count_over_time(mlx_exporter_build_info[1h]) > 2)", len(self.hosts))
        self.calm_time = wait_for(self._time_when_all_answered, "a scrape of every host")

    def _time_when_all_answered(self):
        """On a busy machine any scrape can time out, and is recorded only once it has."""
        then = time.time() - 2
        answered = self.prometheus.api("query", query=_UP_AND_KNOWN, time=then)["result"]
        return then if [s["value"][1] for s in answered] == [str(len(self.hosts))] else None

    def _start_jobs(self):
        self.first.kernel.start(100, pod(), "mlx5_0", "mlx5_1")
        self.first.kernel.start(200, SERVICE, "mlx5_0")
        self.first.kernel.queue_pairs["mlx5_0"] = {1: [ERR, 100], 2: [ERR, 100], 3: [ERR, 200]}
        self.first.kernel.save()
        self.second.kernel.start(100, slurm(7003), "mlx5_1")
        self.second.kernel.start(200, pod(), "mlx5_1")
        self.flapping.kernel.start(100, slurm(7001), "mlx5_0", "mlx5_2")
        self.flapping.kernel.start(200, slurm(7002), "mlx5_1")
        self.rail[0].kernel.start(100, slurm(7004), "mlx5_0")
        self.rail[0].kernel.start(200, slurm(7005), "mlx5_1")
        self.rail[1].kernel.start(100, pod(cabling.UNNAMED_POD), "mlx5_0")
        self.rail[0].wait_for_total("mlx_job_info", 2)

    def have_incident(self):
        """Three incidents at once, and lesser faults that give every panel something to show."""
        (self.flapping.kernel.folder / "ib1.paused").touch()
        self._kill_a_host()
        self._damage_a_cable()
        self._drop_a_rail()
        self._add_lesser_faults()
        self._wait_for("sum(mlx_cqe_errors_total)", 33)
        self._wait_for("sum(up)", len(self.hosts) - 1)
        self.paged_time = wait_for(self._time_of_all_pages, "the three pages")

    def _time_of_all_pages(self):
        """On a busy machine a missed scrape can make another host look dead for a moment."""
        pages = {
            ("MlxCqePeerDown", self.doomed.address),
            ("MlxLinkFlapping", self.flapping.address),
            ("MlxRailDown", None),
        }
        # Far enough back that no evaluation is still writing to it.
        then = time.time() - 2
        firing = self.prometheus.api("query", query='ALERTS{alertstate="firing"}', time=then)
        found = {(s["metric"]["alertname"], s["metric"].get("instance")) for s in firing["result"]}
        return then if found >= pages else None

    def _kill_a_host(self):
        """The dead host has one accuser, which names two of its addresses."""
        self.doomed.stop()
        blame = retry_exceeded("192.0.2.3", "198.51.100.3")
        flush = blame.replace("RETRY_EXC_ERR(12)", "WR_FLUSH_ERR(5)")
        append(self.first.job_log, blame * 9 + flush * 4)

    def _damage_a_cable(self):
        """The cable's host logs fewer errors than its victims, one of which runs no exporter."""
        self.flapping.count("counters/link_downed", 4, card=1)
        self.flapping.count("counters/symbol_error", 5000, card=1)
        save(self.flapping.survey_file, *cabling.flapping(errors_after_fec=140))
        append(self.flapping.job_log, retry_exceeded("203.0.113.7"))
        append(self.second.job_log, retry_exceeded("192.0.2.4") * 3)
        append(self.central.job_log, retry_exceeded("192.0.2.4", host="node9") * 5)

    def _drop_a_rail(self):
        """Members blame each other or an unknown address. A host on another switch blames one."""
        for host in self.rail:
            host.lose_port(0)
        self.rail[0].kernel.kill(100)
        append(self.rail[0].job_log, retry_exceeded("192.0.2.6") * 4)
        append(self.central.job_log, retry_exceeded("203.0.113.8", host="node7") * 3)
        append(self.central.job_log, retry_exceeded("192.0.2.6", host="node10") * 2)

    def _add_lesser_faults(self):
        append(self.first.job_log, lines(dump()))
        append(self.second.job_log, retry_exceeded(SHARED_ADDRESS))
        now, link_down = time.strftime("%b %e %T"), "mlx5_core 0000:11:00.0 ib1: Link down"
        append(self.second.job_log, lines(link_down))
        append(self.second.job_log, case("modifyqp-03"))
        append(self.central.job_log, lines(f"{now} node9 kernel: {link_down}"))
        append(self.central.job_log, case("modifyqp-03"))
        self.second.lose_port(1)
        self.central.kernel.refused.append(GET)
        self.central.kernel.save()
        write_files(self.first.cards[0] / "device", {"aer_dev_correctable": "TOTAL_ERR_COR 2"})
        for host, errors, flushes in ((self.first, 9, 4), (self.second, 3, 1)):
            host.count("hw_counters/req_cqe_error", errors)
            host.count("hw_counters/req_cqe_flush_error", flushes)
            host.carry_traffic()
        self.first.count("hw_counters/resp_cqe_error", 1)
        for counter in _TROUBLE:
            self.first.count(counter, 1)

    def _wait_for(self, expr, value):
        for server in (self.prometheus, self.bare):
            wait_until_equal(partial(server.query, expr), [({}, value)], expr)
