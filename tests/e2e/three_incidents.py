"""A flapping port, a leaf outage and a dead host with one accuser, all at once, on 12 exporters."""

import time

from tests.health.machine import Machine, timeouts
from tests.support.exporter import append, following
from tests.support.netlink import Kernel, slurm
from tests.support.surveys import link, save

# By node. Two of the six hosts on the leaf that fails have no survey.
_LINKS = {1: {"number": 0, "switch": 11, "switch_port": 17, "serial": "SN123"}} | {
    node: {"number": 1, "switch": 12, "switch_port": node, "serial": f"SN{node}"}
    for node in range(4, 8)
}
_JOBS = {1: 7002, 4: 7003}


class Node(Machine):
    def __init__(self, folder, number, start_exporter):
        super().__init__(folder, number)
        self.log = folder / "job.log"
        self.log.touch()
        config = {**following(self.log), "hostname": self.name}
        options = {"sysfs": self.sysfs}
        if number in _LINKS:
            config |= save(folder / "survey.json", link(**_LINKS[number]))
        if number in _JOBS:
            kernel = Kernel(folder / "kernel", ["mlx5_0", "mlx5_1"])
            kernel.start(100, slurm(_JOBS[number]), "mlx5_0", "mlx5_1")
            options["program"] = kernel.program
        self.exporter = start_exporter(config, **options)
        self.instance = self.exporter.address

    def time_out(self, peer, device):
        append(self.log, timeouts(peer, device))


class Incidents:
    def __init__(self, folder, start_exporter):
        self.nodes = [Node(folder / f"node{n}", n, start_exporter) for n in range(1, 13)]
        self.exporters = [node.exporter for node in self.nodes]
        self.flapping, self.dead = self.nodes[0], self.nodes[-2]

    def play(self, tick):
        """Takes eight ticks of that many seconds. The third drop comes after four."""
        flapping, left, right, *rack, outsider, dead, accuser = self.nodes
        dead.exporter.kill()
        for node in rack:
            node.drop(1)
        for step in range(8):
            (flapping.recover if step % 2 else flapping.drop)(0)
            if step == 2:
                flapping.time_out(left, 0)
                left.time_out(flapping, 0)
                right.time_out(flapping, 0)
                for number, node in enumerate(rack):
                    node.time_out(rack[number - 1], 1)
                    node.time_out(rack[number - 2], 1)
                outsider.time_out(rack[0], 1)
                accuser.time_out(dead, 0)
            time.sleep(tick)
        for node in rack:
            node.recover(1)

    def expected(self):
        return {
            "MlxCqePeerDown": f"{self.dead.instance} is down, and its peers' RDMA requests fail",
            "MlxLinkFlapping": f"The link of mlx5_0 on {self.flapping.instance} is flapping, "
            "leaf11 port 17, cable SN123, job 7002",
            "MlxSwitchDown": "Switch leaf12 lost 6 links together, job 7003",
        }


def pages(webhook):
    """The name and summary of every critical alert that was delivered."""
    critical = [alert for alert in webhook.firing() if alert["labels"]["severity"] == "critical"]
    return sorted((a["labels"]["alertname"], a["annotations"]["summary"]) for a in critical)
