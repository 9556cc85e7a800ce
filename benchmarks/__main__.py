"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all, and fails on a miss."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Targets

# These two mostly wait and judge no CPU time, so they run beside the others. Those that need an
# idle machine most come last.
BESIDE = ("paging", "soak")
IN_TURN = ("tailing", "jobs", "asking", "busy", "fleet", "review", "postmortem", "scrape", "scan")
NAMES = (*IN_TURN, *BESIDE)


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if len(names) > 1:
        return _run_several(names)
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n== {names[0]} ({machine})", flush=True)
    targets = Targets()
    with TemporaryDirectory(prefix="mlx-bench-") as folder:
        import_module(f"benchmarks.{names[0]}").run(Path(folder), targets)
    return 1 if targets.missed else 0


def _run_several(names: Sequence[str]) -> int:
    """Each runs in a process of its own, since a child's peak memory starts at its parent's."""
    command = sys.executable, "-m", "benchmarks"
    beside = {
        name: subprocess.Popen([*command, name], stdout=subprocess.PIPE, text=True)
        for name in names
        if name in BESIDE
    }
    failed = [name for name in names if name not in BESIDE and subprocess.call([*command, name])]
    for name, process in beside.items():
        print(process.communicate()[0], end="")
        failed += [name] if process.returncode else []
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nAll passed")
    return 1 if failed else 0


sys.exit(main())
