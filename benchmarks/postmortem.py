"""What a post-mortem of a large job costs, beside a search for the same lines with ripgrep."""

import json
import os
import shutil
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
    with (quiet := folder / "quiet.log").open("wb") as file:
        write_log(file, 1e8, 0, seed=1)
    ratio, mib = _compare(folder / "usual", quiet, 1, _ROUNDS, targets)
    # The aim is 3. The ratio differs by half between machines, so this catches only a slowdown.
    targets.at_most("times ripgrep's CPU", ratio, 4)
    targets.at_most("peak MiB", mib, 200)
    large_ratio, large_mib = _compare(folder / "large", quiet, 10, 1, targets)
    # ripgrep's time grows in step with the input, and drifts with the machine as ours does.
    targets.tenfold("CPU, by ripgrep's,", 10 * large_ratio / ratio)
    targets.tenfold("memory", large_mib / mib)


def _compare(
    logs: Path, quiet: Path, size: int, rounds: int, targets: Targets
) -> tuple[float, float]:
    """Returns the multiple of ripgrep's CPU time, and the peak MiB."""
    # Generate the logs in another process, because a child's peak memory starts at its parent's.
    nodes = "--nodes", str(1024 * size)
    subprocess.run([sys.executable, make_postmortem.__file__, logs, *nodes], check=True)
    with (logs / "quiet.log").open("wb") as file:
        for _ in range(10 * size):
            with quiet.open("rb") as part:
                shutil.copyfileobj(part, file)
    ours = [MLX_EXPORTER, "postmortem", "--format", "json", logs]
    theirs = [tool("rg"), "-zc", "-j1", _SEARCH, logs]
    pairs = [(_measure(ours), _measure(theirs)) for _ in range(rounds)]
    shutil.rmtree(logs)
    seconds, peer = (median(run[0] for run in side) for side in zip(*pairs, strict=True))
    mib = max(own[1] for own, _ in pairs)
    print(f"{1024 * size:,} nodes and {size} GB of other output; medians of {rounds}")
    print(f"  mlx-exporter {seconds:.2f} CPU s and {mib:.0f} MiB; ripgrep {peer:.2f} CPU s")
    for (_, _, output), _ in pairs:
        named = [(s["host"], s["device"], s["drain"]) for s in json.loads(output)["suspects"]]
        targets.exactly("right conclusions", named == [("gpu037", "mlx5_3", True)], 1)
    return median(own[0] / other[0] for own, other in pairs), mib


def _measure(command: list[object]) -> tuple[float, float, str]:
    """CPU seconds with those of its children, peak MiB, and the output."""
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output
