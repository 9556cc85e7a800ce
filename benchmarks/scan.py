"""How much log the running exporter and mtail each read per CPU second."""

import os
import re
import subprocess
import time
from math import nan
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.make_logs import HOST, write_log
from benchmarks.measure import Targets, cpu_seconds, memory_mib, running
from benchmarks.peers import MTAIL_PROGRAM
from benchmarks.scrape import make_sysfs
from tests.jobs.cluster import Slurm, start_step
from tests.support.exporter import Exporter, following
from tests.support.tools import tool

_ROUNDS = 5
_CENTRAL_HOSTS = 64


class Log(NamedTuple):
    path: Path
    errors: int


class Case(NamedTuple):
    log: Log
    scope: str
    # The least share of mtail's speed that passes.
    limit: float
    copies: int = 1


class Result(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    errors: float


def run(folder: Path, targets: Targets) -> None:
    # The aim is 45. One copy takes only 0.2 s, in which the machine's speed can be half its usual.
    quiet = _write(folder / "quiet.log", 200, 1e-4)
    cases = {"once": Case(quiet, "local", 35), "tenfold": Case(quiet, "local", 45, copies=10)}
    results = _compare(cases, targets)
    _judge_growth(results["once"], results["tenfold"], targets)

    make_sysfs(folder / "sys", 8)  # So that errors which name no device are looked up.
    storm = _write(folder / "storm.log", 40, 1)
    # The aim is 1, and is missed. These limits only fail a change that makes the exporter slower.
    cases = {
        "local": Case(storm, "local", 0.5),
        "shared": Case(storm, "shared", 0.4),
        "jobs": Case(storm, "jobs", 0.4),
        "central": Case(_write(folder / "central.log", 40, 1, _CENTRAL_HOSTS), "central", 0.22),
    }
    results, large = _compare(cases, targets), _scan(storm, "local", copies=10)
    targets.exactly("errors counted in ten times the input", large.errors, 10 * storm.errors)
    _judge_growth(results["local"], large, targets)


def _write(path: Path, megabytes: int, rate: float, hosts: int = 1) -> Log:
    with path.open("wb") as file:
        return Log(path, write_log(file, megabytes * 1e6, rate, seed=1, hosts=hosts)["errors"])


def _compare(cases: dict[str, Case], targets: Targets) -> dict[str, Result]:
    """Returns each case's medians. Their logs differ only in hosts' names, which mtail ignores."""
    log = next(iter(cases.values())).log
    megabytes = log.path.stat().st_size / 1e6
    print(f"{log.path.stem}: {megabytes:.0f} MB, {log.errors:,} errors; medians of {_ROUNDS}")
    peer, rounds = [], {name: [] for name in cases}
    for _ in range(_ROUNDS):
        peer.append(_scan_with_mtail(log.path))
        for name, case in cases.items():
            rounds[name].append(_scan(case.log, case.scope, case.copies))
    for name, results in {"mtail": peer, **rounds}.items():
        copies = cases[name].copies if name in cases else 1
        cpu = median(result.cpu_seconds for result in results) / copies
        print(f"  {name:<9}{megabytes / cpu:6.0f} MB/CPU-s{log.errors / cpu:10,.0f} errors/CPU-s")
        for result in results:
            targets.exactly(f"errors counted, {name}", result.errors, log.errors * copies)
    for name, case in cases.items():
        # Within each round, since the machine's speed drifts.
        pairs = zip(peer, rounds[name], strict=True)
        ratios = [theirs.cpu_seconds * case.copies / ours.cpu_seconds for theirs, ours in pairs]
        spread = f"rounds {min(ratios):.3g} to {max(ratios):.3g}"
        targets.at_least(f"times mtail's speed, {name} ({spread})", median(ratios), case.limit)
    return {name: Result(*map(median, zip(*own, strict=True))) for name, own in rounds.items()}


def _judge_growth(usual: Result, large: Result, targets: Targets) -> None:
    print(f"  peak memory: {usual.peak_mib:.1f} MiB")
    targets.tenfold("CPU", large.cpu_seconds / usual.cpu_seconds)
    targets.at_most("memory for ten times the input", large.peak_mib / usual.peak_mib, 1.1)


def _scan(log: Log, scope: str, copies: int = 1) -> Result:
    """From the file's arrival until its last error shows in a scrape, the scrapes included."""
    folder, sysfs = log.path.with_name(f"run-{time.monotonic_ns()}"), log.path.with_name("sys")
    folder.mkdir()
    sysfs.mkdir(exist_ok=True)
    staged, followed, data = folder / "staged", folder / "1.log", log.path.read_bytes()
    with staged.open("wb") as file:
        for _ in range(copies):
            file.write(data)
        os.fsync(file.fileno())  # Or the exporter's own fsync would wait for this.
    slurm = Slurm(folder / "slurm")
    if scope == "jobs":
        config = {"logs": [{"name": "jobs", "type": "jobs"}]}
        slurm.know(1, followed, ago=2 * 366 * 86400, nodes=f"{HOST},gpu-r12-n08")
    else:
        config = following(folder / "*.log", scope=scope)
    env = {"PATH": f"{slurm.folder}:{os.environ['PATH']}"}
    with running(
        Exporter(folder / "exporter", config | {"hostname": HOST}, sysfs=sysfs, env=env)
    ) as exporter:
        exporter.scrape()
        before = cpu_seconds(exporter)
        staged.rename(followed)
        step = start_step(sysfs, 1)
        for _ in range(120):
            time.sleep(1.5)
            scrape = exporter.scrape()
            # A shared log's lines that name no host are counted as dropped.
            counted = scrape.total("mlx_cqe_errors_total")
            counted += scrape.total("mlx_log_dropped_total", reason="no_host")
            is_read = scrape.total("mlx_log_read_bytes_total") == len(data) * copies
            if is_read and counted >= log.errors * copies:
                break
        result = Result(cpu_seconds(exporter) - before, memory_mib(exporter, peak=True), counted)
    step.rmdir()
    followed.unlink()
    return result


def _scan_with_mtail(log: Path) -> Result:
    command = [tool("mtail"), "--progs", MTAIL_PROGRAM, "--logs", log, "--address", "127.0.0.1"]
    command += ["--port", "0", "--one_shot", "--one_shot_format", "prometheus"]
    command += ["--log_dir", log.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mtail:
        output = mtail.stdout.read()
        _, _, usage = os.wait4(mtail.pid, 0)
    counts = re.findall(r"^cqe_errors_total\{.*\} (\S+)", output, re.MULTILINE)
    return Result(usage.ru_utime + usage.ru_stime, nan, sum(map(float, counts)))
