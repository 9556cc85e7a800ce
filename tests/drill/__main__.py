"""Runs cells of the fault drill in the lab, and prints a row for each. See docs/drill.md."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from tests.drill.cells import CELLS, CLIENT, Observation, mistakes
from tests.lab.relay import RDMA_LAB
from tests.support.paths import ROOT

_FOLDER = ROOT / "build" / "drill"
_ROW = "{:<25} {:<7} {:<8} {:<11} {}"
# Only for a hang. A cell takes about 20 seconds on an idle machine.
_SECONDS_FOR_A_CELL = 400


def chosen(words):
    """The names of the cells that the words select, in the words' order."""
    names = {}
    for word in words or [None]:
        found = ["-".join(key) for key in CELLS if word in (None, *key, "-".join(key))]
        if not found:
            raise ValueError(f"no program, fault or cell is called {word}")
        names |= dict.fromkeys(found)
    return list(names)


def _build():
    _FOLDER.mkdir(parents=True, exist_ok=True)
    # Without its own link to libibverbs, the shim crashes programs that load that later, as UCX.
    shim = "-shared", "-fPIC", RDMA_LAB.with_name("finite_retry.c"), "-Wl,--no-as-needed"
    for command in (
        ["gcc", "-o", "finite_retry.so", *shim, "-libverbs"],
        ["mpicc.openmpi", "-o", "ring", Path(__file__).with_name("ring.c")],
    ):
        subprocess.run(command, cwd=_FOLDER, check=True)


def _boot(names):
    """The observations of these cells in order, up to the first that cannot be run."""
    limit = str(_SECONDS_FOR_A_CELL * len(names))
    env = {"RDMA_LAB_TIMEOUT": limit, **os.environ, "PYTHONPATH": str(ROOT)}
    command = [RDMA_LAB, sys.executable, "-m", "tests.drill.guest", *names]
    with subprocess.Popen(command, cwd=_FOLDER, env=env, stdout=subprocess.PIPE) as lab:
        for line in lab.stdout:
            yield msgspec.json.decode(line, type=Observation)


def _report(name, seen):
    """Print the cell's row and keep its logs. True if it passed."""
    (folder := _FOLDER / name).mkdir(exist_ok=True)
    (folder / "job.out").write_text(seen.output)
    (folder / f"{CLIENT}.dmesg").write_text(seen.kernel_log)
    (folder / "seen.json").write_bytes(msgspec.json.format(msgspec.json.encode(seen)))
    wrong = mistakes(seen)
    counted = ", ".join(f"{c.count} {c.code} on {c.host} ({c.owner})" for c in seen.counted)
    result = "FAILED" if wrong else "passed"
    row = _ROW.format(name, result, seen.verdict, seen.postmortem, counted or "nothing")
    print(row, *(f"    {mistake}" for mistake in wrong), sep="\n", flush=True)
    return not wrong


def main():
    parser = argparse.ArgumentParser(prog="make drill", description=__doc__)
    parser.add_argument("cells", nargs="*", help="such as ucx, blackhole or ucx-blackhole")
    try:
        names = chosen(parser.parse_args().cells)
    except ValueError as error:
        parser.error(str(error))
    _build()
    print(_ROW.format("Cell", "Result", "Verdict", "Post-mortem", "Counted (owner)"), flush=True)
    left, passed = list(names), 0
    while left:
        for seen in _boot(list(left)):
            passed += _report(left.pop(0), seen)
        if left:  # The rest get a new guest.
            print(_ROW.format(left.pop(0), "FAILED", "", "", "it could not be run"), flush=True)
    print(f"{passed} of {len(names)} cells passed. Their logs are in {_FOLDER}.")
    return passed != len(names)


if __name__ == "__main__":
    sys.exit(main())
