"""How much log the running exporter and mtail each read per CPU second."""

import os
import re
import subprocess
import time
from math import nan
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.make_logs import write_log
from benchmarks.measure import Targets, cpu_seconds, memory_mib, running
from benchmarks.peers import MTAIL_PROGRAM
from tests.support.exporter import Exporter, following
from tests.support.tools import tool

_ROUNDS = 3
_TENFOLD = "ten copies"


class Result(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    errors: float


def run(folder: Path, targets: Targets) -> None:
    ratios = _compare(folder / "quiet.log", 200, 1e-4, targets)
    targets.at_least("times mtail's speed", median(ratios), 40)
    _compare(folder / "storm.log", 50, 1, targets)  # Its speed is reported, and has no target.


def _compare(log: Path, megabytes: int, rate: float, targets: Targets) -> list[float]:
    """Returns how many times as fast as mtail the exporter was in each round."""
    with log.open("wb") as file:
        errors = write_log(file, megabytes * 1e6, rate, seed=1)["errors"]
    print(f"{log.stem}: {megabytes} MB with {errors:,} errors; medians of {_ROUNDS}", flush=True)
    scans = {
        _TENFOLD: lambda: scan_with_exporter(log, errors, copies=10),
        "mlx-exporter": lambda: scan_with_exporter(log, errors),
        "mtail": lambda: _scan_with_mtail(log),
    }
    rounds = [{who: scan() for who, scan in scans.items()} for _ in range(_ROUNDS)]
    for who in scans:
        copies = 10 if who == _TENFOLD else 1
        seconds = median(r[who].cpu_seconds for r in rounds) / copies
        print(
            f"  {who:<14}{megabytes / seconds:6.0f} MB/CPU-s{errors / seconds:10,.0f} errors/CPU-s"
        )
        for r in rounds:
            targets.exactly(f"errors counted, {who}", r[who].errors, errors * copies)
    peak = median(r["mlx-exporter"].peak_mib for r in rounds)
    print(f"  mlx-exporter's peak memory: {peak:.1f} MiB")

    # Within each round, since the machine's speed drifts.
    times = median(r[_TENFOLD].cpu_seconds / r["mlx-exporter"].cpu_seconds for r in rounds)
    memory = median(r[_TENFOLD].peak_mib / r["mlx-exporter"].peak_mib for r in rounds)
    targets.at_most("time for ten times the input", times, 12)
    targets.at_most("memory for ten times the input", memory, 1.05)
    ratios = [r["mtail"].cpu_seconds / r["mlx-exporter"].cpu_seconds for r in rounds]
    print("  times mtail's speed, by round:", *(f"{ratio:.3g}" for ratio in ratios))
    return ratios


def scan_with_exporter(log: Path, errors: int, copies: int = 1) -> Result:
    """From the file's arrival until its last error shows in a scrape, the scrapes included."""
    folder = log.with_name(f"run-{time.monotonic_ns()}")
    folder.mkdir()
    staged, data = folder / "staged", log.read_bytes()
    with staged.open("wb") as file:
        for _ in range(copies):
            file.write(data)
        os.fsync(file.fileno())  # Or the exporter's own fsync would wait for this.
    size = len(data) * copies
    with running(Exporter(folder / "exporter", following(folder / "*.log"))) as exporter:
        exporter.scrape()
        before = cpu_seconds(exporter)
        followed = staged.rename(folder / "job.log")
        for _ in range(120):
            time.sleep(1.5)
            scrape = exporter.scrape()
            counted = scrape.total("mlx_cqe_errors_total")
            if scrape.total("mlx_log_read_bytes_total") == size and counted >= errors * copies:
                break
        result = Result(cpu_seconds(exporter) - before, memory_mib(exporter, peak=True), counted)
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
