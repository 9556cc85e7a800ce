"""What a post-mortem of a large job costs, beside a search for the same lines with ripgrep."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks import make_postmortem
from benchmarks.make_logs import write_log
from benchmarks.measure import Targets
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import tool

_ROUNDS = 5
_SEARCH = "Got completion|async event|Node failure|Xid|Bootstrap|OOB|oom.kill"


def run(folder: Path, targets: Targets) -> None:
    logs = folder / "job"
    # Generate the logs in another process, because a child's peak memory starts at its parent's.
    subprocess.run([sys.executable, make_postmortem.__file__, logs, "--nodes", "1024"], check=True)
    with (logs / "quiet.log").open("wb") as file:
        write_log(file, 1e9, 0, seed=1)
    commands = {
        "mlx-exporter": [MLX_EXPORTER, "postmortem", "--format", "json", logs],
        "ripgrep": [tool("rg"), "-zc", "-j1", _SEARCH, logs],
    }
    rounds = [{who: _measure(words) for who, words in commands.items()} for _ in range(_ROUNDS)]
    seconds = {who: median(results[who][0] for results in rounds) for who in commands}
    print(f"1,024 nodes and 1 GB of other output; medians of {_ROUNDS}")
    for who, cpu in seconds.items():
        print(f"  {who:<13}{cpu:6.2f} CPU s")
    for _, _, output in (results["mlx-exporter"] for results in rounds):
        named = [(s["host"], s["device"], s["drain"]) for s in json.loads(output)["suspects"]]
        targets.exactly("right verdicts", named == [("gpu037", "mlx5_3", True)], 1)
    targets.at_most("times ripgrep's CPU", seconds["mlx-exporter"] / seconds["ripgrep"], 3)
    targets.at_most("peak MiB", max(results["mlx-exporter"][1] for results in rounds), 200)


def _measure(command: list[object]) -> tuple[float, float, str]:
    """CPU seconds with those of its children, peak MiB, and the output."""
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output
