"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all, and fails on a miss."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Targets

NAMES = (
    "scan",
    "tailing",
    "jobs",
    "busy",
    "scrape",
    "fleet",
    "paging",
    "postmortem",
    "asking",
    "review",
    "soak",
)


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if len(names) > 1:
        # Each in a process of its own: a child's peak memory starts at its parent's.
        return max(
            subprocess.call([sys.executable, "-m", "benchmarks", name]) != 0 for name in names
        )
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n== {names[0]} ({machine})", flush=True)
    targets = Targets()
    with TemporaryDirectory(prefix="mlx-bench-") as folder:
        import_module(f"benchmarks.{names[0]}").run(Path(folder), targets)
    return 1 if targets.missed else 0


sys.exit(main())
