"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all, and fails on a miss."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Targets

NAMES = ("scan", "tailing", "busy", "scrape", "fleet", "paging", "postmortem", "soak")


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    targets = Targets()
    for name in names:
        print(f"\n== {name}", flush=True)
        with TemporaryDirectory(prefix="mlx-bench-") as folder:
            import_module(f"benchmarks.{name}").run(Path(folder), targets)
    return 1 if targets.missed else 0


sys.exit(main())
