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
# Of mtail's speed. The aim for a storm is 1 in every scope, and docs/performance.md says how near
# it comes. These limits fail a change that makes it slower.
_QUIET_LIMIT = 45
_STORM_LIMITS = {"local": 0.6, "shared": 0.5, "central": 0.4, "jobs": 0.5}
_CENTRAL_HOSTS = 64


class Log(NamedTuple):
    path: Path
    errors: int


class Result(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    errors: float


def run(folder: Path, targets: Targets) -> None:
    _compare({"local": _write(folder / "quiet.log", 200, 1e-4)}, {"local": _QUIET_LIMIT}, targets)
    make_sysfs(folder / "sys", 8)  # So that errors which name no device are looked up.
    logs = dict.fromkeys(_STORM_LIMITS, _write(folder / "storm.log", 40, 1))
    logs["central"] = _write(folder / "central.log", 40, 1, _CENTRAL_HOSTS)
    _compare(logs, _STORM_LIMITS, targets)


def _write(path: Path, megabytes: int, rate: float, hosts: int = 1) -> Log:
    with path.open("wb") as file:
        return Log(path, write_log(file, megabytes * 1e6, rate, seed=1, hosts=hosts)["errors"])


def _compare(logs: dict[str, Log], limits: dict[str, float], targets: Targets) -> None:
    """The logs, one for each scope, differ only in their hosts' names, which mtail ignores."""
    log = logs["local"]
    megabytes = log.path.stat().st_size / 1e6
    print(f"{log.path.stem}: {megabytes:.0f} MB, {log.errors:,} errors; medians of {_ROUNDS}")
    rounds = [
        {"mtail": _scan_with_mtail(log.path)} | {scope: _scan(logs[scope], scope) for scope in logs}
        for _ in range(_ROUNDS)
    ]
    seconds = {who: median(r[who].cpu_seconds for r in rounds) for who in rounds[0]}
    for who, cpu in seconds.items():
        print(f"  {who:<9}{megabytes / cpu:6.0f} MB/CPU-s{log.errors / cpu:10,.0f} errors/CPU-s")
        for r in rounds:
            targets.exactly(f"errors counted, {who}", r[who].errors, log.errors)
    for scope, limit in limits.items():
        # Within each round, since the machine's speed drifts.
        ratios = [r["mtail"].cpu_seconds / r[scope].cpu_seconds for r in rounds]
        spread = f"rounds {min(ratios):.3g} to {max(ratios):.3g}"
        targets.at_least(f"times mtail's speed, {scope} ({spread})", median(ratios), limit)

    peak = median(r["local"].peak_mib for r in rounds)
    large = _scan(log, "local", copies=10)
    print(f"  peak memory: {peak:.1f} MiB")
    targets.exactly("errors counted in ten times the input", large.errors, 10 * log.errors)
    targets.tenfold("CPU", large.cpu_seconds / seconds["local"])
    targets.at_most("memory for ten times the input", large.peak_mib / peak, 1.05)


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
