"""From log lines to notifications, through the shipped rules, Prometheus and Alertmanager."""

from tests.host.trees import add_card, write_files
from tests.logs.parse.samples import dump, lines
from tests.support.exporter import append, following
from tests.support.netlink import Kernel
from tests.support.paths import RULE_FILES
from tests.support.waiting import wait_for, wait_until_equal


class Node:
    def __init__(self, folder, number, start_exporter):
        self.ip = f"192.0.2.{number}"
        gid = f"0000:0000:0000:0000:0000:ffff:c000:02{number:02x}"
        self.device = add_card(folder / "sys", 0, {"ports/1/gids/0": gid})
        self.log = folder / "job.log"
        self.log.touch()
        config = {**following(self.log), "hostname": f"node{number}"}
        # The machine's own kernel does not know this device, which would raise MlxJobsHidden.
        kernel = Kernel(folder / "kernel", ["mlx5_0"])
        self.exporter = start_exporter(config, sysfs=folder / "sys", program=kernel.program)
        self.instance = self.exporter.address

    def time_out(self, peer, count):
        lines = (
            f"node:{pid}:1 [0] transport/net_ib.cc:1696 NCCL WARN NET/IB: Got completion from peer "
            f"{peer}<39936> with status=12 opcode=129 len=0 vendor err 129 (Recv) hca mlx5_0\n"
            for pid in range(100, 100 + count)
        )
        append(self.log, "".join(lines))


def named(alerts):
    return sorted((alert["labels"]["alertname"], alert["labels"]["instance"]) for alert in alerts)


def test_each_fault_reaches_its_owner_once(
    tmp_path, start_exporter, start_prometheus, alertmanager, webhook
):
    nodes = [Node(tmp_path / f"node{n}", n, start_exporter) for n in range(1, 5)]
    dead, *victims, cabled = nodes
    exporters = [node.exporter for node in nodes]
    prometheus = start_prometheus(exporters, rule_files=RULE_FILES, alertmanager=alertmanager)
    prometheus.wait_for_series("count(mlx:exporter:up == 1) == 4")
    assert prometheus.query("mlx_cqe_errors_total or ALERTS") == []

    # An application's first error ever.
    append(victims[0].log, lines(dump()))

    [alert] = wait_for(lambda: webhook.firing("application"), "the application's warning")
    expected = {
        "alertname": "MlxCqeError",
        "severity": "warning",
        "instance": victims[0].instance,
        "status": "rem_access_err",
        "syndrome": "0x13",
        "vendor_syndrome": "0x88",
    }
    assert expected.items() <= alert["labels"].items()
    assert "the peer refused its key" in alert["annotations"]["description"]
    assert len(webhook.firing()) == 1

    # A node dies, and its peers time out.
    dead.exporter.kill()
    prometheus.wait_for_series("up == 0")
    for victim in victims:
        victim.time_out(dead.ip, 20)

    [page] = wait_for(lambda: webhook.firing("fabric-pager"), "the dead peer's page")
    assert named([page]) == [("MlxCqePeerDown", dead.instance)]
    assert dead.instance in page["annotations"]["summary"]
    # Without group_wait, the first victim to be scraped may have warned. It must not stay.
    wait_until_equal(
        lambda: [a["alertname"] for a in alertmanager.uninhibited() if a["owner"] == "fabric"],
        ["MlxCqePeerDown"],
    )

    # A burst only warns, until the hardware bears it out.
    cabled.time_out("198.51.100.9", 20)

    spike = ("MlxCqeErrorSpike", cabled.instance)
    wait_for(lambda: spike in named(webhook.firing("fabric")), "the spike's warning")
    assert len(webhook.firing("fabric-pager")) == 1

    write_files(cabled.device, {"ports/1/state": "1: DOWN"})

    wait_until_equal(
        lambda: named(webhook.firing("fabric-pager")),
        [("MlxCqeErrorSpikeOnBadLink", cabled.instance), ("MlxCqePeerDown", dead.instance)],
    )
    assert webhook.firing("application-pager") == webhook.firing("operations-pager") == []


def test_a_dead_port_inhibits_only_what_follows_from_it(alertmanager):
    port = {"instance": "node1", "device": "mlx5_0", "owner": "fabric"}
    follow_ons = [
        port | {"alertname": "MlxLinkDropped"},
        port | {"alertname": "MlxProbeFailing"},
        port | {"alertname": "MlxCqeError", "device": "unknown"},
        {"alertname": "MlxCqeErrorSpikeOnBadLink", "instance": "node1", "owner": "fabric"},
        {"alertname": "MlxPortsMissing", "instance": "node1", "owner": "fabric"},
    ]
    others = [
        port | {"alertname": "MlxLinkDropped", "device": "mlx5_1"},
        port | {"alertname": "MlxCqeError", "instance": "node2"},
        port | {"alertname": "MlxCqeError", "owner": "application"},
        port | {"alertname": "MlxCqeError", "origin_host": "node3"},
        port | {"alertname": "MlxPortDown"},
    ]

    for labels in follow_ons + others:
        alertmanager.add(**labels)

    wait_until_equal(
        lambda: {frozenset(labels.items()) for labels in alertmanager.uninhibited()},
        {frozenset(labels.items()) for labels in others},
    )
