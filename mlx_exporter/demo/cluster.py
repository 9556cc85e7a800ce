"""A simulated cluster of two models, each host on a loopback port of its own, and its faults."""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from mlx_exporter.config.load import load
from mlx_exporter.config.schema import Config
from mlx_exporter.demo.pages import routes_of
from mlx_exporter.demo.past import HOUR, WHOLE_FLAP_SECONDS, SimulatedHost
from mlx_exporter.demo.sysfs import DEVICES, SLOTS, SimulatedSysfs
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.web.server import Server, address_of

WITH_ACS, RETURNING = "gpu003", "gpu014"
RESTARTED_LEAF = 11
_NOTICE = "This host is simulated. Its sysfs is made up; the checks and this page are real."
_DAY = 24 * HOUR


class Cluster:
    """Its hosts are sound until something is done to them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.hosts_file = folder, folder / "hosts"
        # For Prometheus's `file_sd_configs`.
        self.targets_file = folder / "targets.json"
        self.hosts: dict[str, SimulatedHost] = {}
        # Those whose exporter does not run.
        self.silent: set[str] = set()

    def close(self) -> None:
        for host in self.hosts.values():
            host.close()

    def add(self, name: str, *, is_roce: bool = False, without_slot: int | None = None) -> None:
        folder, slots = self.folder / name, (slot for slot in SLOTS if slot != without_slot)
        sysfs = SimulatedSysfs(folder, len(self.hosts), is_roce=is_roce, slots=slots)
        config_file, state_dir = folder / "config.yml", folder / "state"
        config = {
            "hostname": name,
            "state_dir": str(state_dir),
            "survey_file": str(sysfs.survey_file),
            "web": {"notice": _NOTICE},
            # These would show the real host's logs, netdevs and jobs.
            "logs": [],
            "collectors": {"ethtool": False, "addresses": False},
            "jobs": {"enabled": False},
        }
        config_file.write_text(yaml.safe_dump(config))
        self.hosts[name] = SimulatedHost(sysfs, load(config_file, Config), state_dir, config_file)

    def behind(self, leaf: int) -> Iterator[tuple[SimulatedHost, str]]:
        """The hosts of a leaf, each with its device there."""
        for host in self.hosts.values():
            yield from ((host, name) for name, own in host.sysfs.leaves.items() if own == leaf)

    @contextmanager
    def serving(self) -> Iterator[Mapping[str, str]]:
        """Gives each host's address, and lists them in two files. One thread judges for all."""
        with ExitStack() as stack:
            sockets = {name: stack.enter_context(socket.socket()) for name in self.hosts}
            runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
            loop, servers = runner.get_loop(), []
            worker = stack.enter_context(Worker("simulated hosts"))
            stack.callback(lambda: worker.submit(lambda: None).result())  # It may be saving.
            for name, own in sockets.items():
                own.bind(("127.0.0.1", 0))
                if name not in self.silent:
                    host = self.hosts[name]
                    host.saved_health()  # The first is slow, and clients have a deadline.
                    own.listen()
                    server = Server(own, routes_of(name, host, worker).handle)
                    servers.append(loop.create_task(server.run()))
            addresses = {name: address_of(own) for name, own in sockets.items()}
            self._write_lists(addresses)
            thread = threading.Thread(target=loop.run_forever, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            yield addresses

    def _write_lists(self, addresses: Mapping[str, str]) -> None:
        self.hosts_file.write_text("".join(f"{a}  # {n}\n" for n, a in addresses.items()))
        # The rules take a host's name from `instance`, and these hosts share one IP address.
        targets = [{"targets": [a], "labels": {"instance": n}} for n, a in addresses.items()]
        self.targets_file.write_text(json.dumps(targets))


def add_faulty_hosts(cluster: Cluster, infiniband: int = 24, roce: int = 8) -> None:
    """Adds at least the default numbers of hosts, and gives some of them a fault each."""
    hosts, now = cluster.hosts, time.time()
    for number in range(1, infiniband + 1):
        # gpu012 is diskless, and booted without a card. It cannot know that it ever had one.
        cluster.add(f"gpu{number:03}", without_slot=1 if number == 12 else None)
    for number in range(1, roce + 1):
        cluster.add(f"roce{number:02}", is_roce=True)

    hosts[WITH_ACS].sysfs.acs = 0x1D
    hosts["gpu005"].sysfs.write("module/mlx5_core/version", "5.4-3.7.5")
    for device in DEVICES:
        hosts["gpu005"].sysfs.set(device, "fw_ver", "28.36.1010")
        hosts["roce07"].sysfs.set(device, "tc/1/traffic_class", "")
    hosts["gpu007"].sysfs.set("mlx5_2", "ports/1/rate", "200 Gb/sec (4X HDR)")
    leaves = hosts["gpu010"].sysfs.leaves
    leaves["mlx5_0"], leaves["mlx5_1"] = leaves["mlx5_1"], leaves["mlx5_0"]
    hosts["roce02"].sysfs.write("class/net/eth3/mtu", 1500)
    hosts["roce04"].sysfs.move_gids("mlx5_1")
    cluster.silent.add("gpu016")

    hosts["gpu009"].flap("mlx5_3", now - 3 * _DAY)
    for days in 19, 11:
        hosts[RETURNING].flap("mlx5_0", now - days * _DAY)
        hosts[RETURNING].repair("mlx5_0", now - (days - 1) * _DAY, "reseated")
    hosts[RETURNING].flap("mlx5_0", now - 5 * HOUR)
    # It restarted three times, and last just now: the rules know an outage only by recent drops.
    for host, device in cluster.behind(RESTARTED_LEAF):
        host.flap(device, now - WHOLE_FLAP_SECONDS)
