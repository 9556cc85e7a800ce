"""The CPU time of a scrape, beside node_exporter's, on synthetic devices. Nothing is cached."""

import gzip
import random
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks.make_sysfs import device_files
from benchmarks.measure import Targets, cpu_seconds, running
from benchmarks.peers import NodeExporter
from mlx_exporter.config.schema import Config
from tests.health.machine import guid_of
from tests.health.simulation import Host, SetClock
from tests.health.steps import DAY, have_a_year_of_faults
from tests.host.trees import add_card, add_device
from tests.support.exporter import Exporter
from tests.support.server import Server

_ROUNDS = 25
_GZIP = {"Accept-Encoding": "gzip"}


def run(folder: Path, targets: Targets) -> None:
    costs = []
    for devices, scrapes in (8, 20), (128, 3):
        sysfs = make_sysfs(folder / f"sys{devices}", devices)
        with (
            running(Exporter(folder / f"ours{devices}", sysfs=sysfs)) as exporter,
            running(NodeExporter(folder / f"theirs{devices}", sysfs)) as peer,
        ):
            # In short turns, so that a change in the machine's load falls on both.
            rounds = [(_cost(exporter, scrapes), _cost(peer, scrapes)) for _ in range(_ROUNDS)]
            ours, theirs = (median(side) for side in zip(*rounds, strict=True))
            series = _series(exporter), _series(peer)
        print(f"{devices} devices, medians of {_ROUNDS} rounds of {scrapes} gzip scrapes")
        for who, cost, count in (
            ("mlx-exporter", ours, series[0]),
            ("node_exporter", theirs, series[1]),
        ):
            each = cost / count * 1e6
            print(f"  {who:<14}{count:6,} series{cost * 1e3:7.1f} ms{each:6.1f} us/series")
        # Within each round: the machine's speed drifts by more than the two differ.
        ratio = median(one / other for one, other in rounds) * series[1] / series[0]
        targets.at_most("CPU per series, of node_exporter's", ratio, 1)
        costs.append(ours)
    targets.at_most("CPU for 16 times the devices", costs[1] / costs[0], 16 * 1.2)
    _with_history(folder, targets)


def _with_history(folder: Path, targets: Targets) -> None:
    """Beside an exporter with no history, on the same 16 devices."""
    (clock := SetClock()).now = time.time() - 366 * DAY
    config = Config(survey_file=str(folder / "year" / "survey.json"))
    with closing(Host(folder / "year", clock, devices=16, config=config)) as host:
        before = host.save()
        have_a_year_of_faults(host, 16)
        host.command("repaired")
        host.health()
        grown = host.save() - before
    sysfs = folder / "year" / "full"
    for number in range(16):
        add_card(
            sysfs, number, device_files(number, random.Random(1)) | {"node_guid": guid_of(number)}
        )
    saved = {"state_dir": str(host.state_dir)}
    with (
        running(Exporter(folder / "old", saved, sysfs=sysfs)) as old,
        running(Exporter(folder / "new", sysfs=sysfs)) as new,
    ):
        rounds = [(_cost(old, 10), _cost(new, 10)) for _ in range(_ROUNDS)]
    print("16 devices, after a year of two episodes a day on each")
    targets.at_most("KiB added to the state", grown / 1024, 1024)
    targets.at_most(
        "CPU of a scrape, of one with no history", median(a / b for a, b in rounds), 1.05
    )


def make_sysfs(root: Path, devices: int) -> Path:
    rng = random.Random(1)
    for index in range(devices):
        add_device(root, f"mlx5_{index}", device_files(index, rng))
    return root


def _cost(server: Server, scrapes: int) -> float:
    """Over one connection, as Prometheus scrapes."""
    with closing(HTTPConnection(server.address)) as connection:
        before = cpu_seconds(server)
        for _ in range(scrapes):
            connection.request("GET", "/metrics", headers=_GZIP)
            connection.getresponse().read()
        return (cpu_seconds(server) - before) / scrapes


def _series(server: Server) -> int:
    lines = gzip.decompress(server.get("/metrics", _GZIP).body).splitlines()
    return sum(not line.startswith(b"#") for line in lines)
