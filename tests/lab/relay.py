"""Runs pytest inside the lab, and carries each test's outcome back to the pytest outside."""

import faulthandler
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.tools import unavailable

RDMA_LAB = Path(__file__).with_name("rdma-lab")
REPORTS_VARIABLE = "LAB_REPORTS"
LAB_FAILED = 125


def record(report):
    """Inside: save each phase as it ends, so that a later hang loses nothing."""
    if not (path := os.environ.get(REPORTS_VARIABLE)):
        return
    sections = [f"--- {title} ---\n{text}" for title, text in report.sections]
    is_plain_skip = isinstance(report.longrepr, tuple)  # File, line and reason.
    entry = {
        "test": report.nodeid,
        "phase": report.when,
        "outcome": report.outcome,
        "problem": report.longrepr[2] if is_plain_skip else report.longreprtext,
        "output": "\n".join(sections),
    }
    with open(path, "a") as file:
        print(json.dumps(entry), file=file)


class LabRun:
    """One boot, made when its results are first asked for."""

    def __init__(self, session):
        self._session = session

    @cached_property
    def results(self):
        """The finished lab process, and the recorded phases of each test."""
        # One test's time limit is too short for all of them. The lab has a limit of its own.
        faulthandler.cancel_dump_traceback_later()
        tests = [item.test_id for item in self._session.items if isinstance(item, StandIn)]
        # The lab writes only to its working directory, which keeps the checkout untouched.
        with tempfile.TemporaryDirectory() as directory:
            reports = Path(directory, "reports.jsonl").resolve()
            reports.touch()
            process = _boot(tests, reports)
            phases = defaultdict(list)
            for entry in map(json.loads, reports.read_text().splitlines()):
                phases[entry["test"]].append(entry)
        return process, phases


def _boot(tests, reports):
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    env |= {
        REPORTS_VARIABLE: str(reports),
        "RDMA_LAB_ENV": f"{REPORTS_VARIABLE} {env.get('RDMA_LAB_ENV', '')}",
        # Only for a hang. Emulation beside other tests can take twice its usual time.
        "RDMA_LAB_TIMEOUT": env.get("RDMA_LAB_TIMEOUT", "1200"),
        # A second CPU costs more than it saves: both spin in perftest, and wait for each other.
        "RDMA_LAB_CPUS": env.get("RDMA_LAB_CPUS", "1"),
        # Every import costs seconds under emulation.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    options = ["-v", "--tb=short", "-p", "no:cacheprovider", "--basetemp=/run/pytest"]
    # The lab takes longest, and its transfers time out if other tests starve it. Without the right
    # to raise its priority, nice runs it as it is.
    lab = "nice", "-n", "-5", RDMA_LAB
    return subprocess.run(
        [*lab, sys.executable, "-m", "pytest", *options, *(f"{ROOT}/{t}" for t in tests)],
        cwd=reports.parent,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


class StandIn(pytest.Item):
    """Passes, fails or skips as the test of the same name did in the lab."""

    def __init__(self, *, lab_run, **options):
        super().__init__(**options)
        self._lab_run = lab_run
        # pytest-xdist appends the group's name to `nodeid` later.
        self.test_id = self.nodeid

    def runtest(self):
        process, phases_by_test = self._lab_run.results
        if process.returncode == LAB_FAILED and not phases_by_test:
            unavailable(f"the RDMA lab cannot run here: {process.stdout.strip()}")
        phases = phases_by_test.get(self.test_id, [])
        problems = "\n".join(phase["problem"] for phase in phases if phase["problem"])
        outcomes = {phase["outcome"] for phase in phases}
        if "failed" in outcomes:
            pytest.fail(f"{problems}\n{phases[-1]['output']}", pytrace=False)
        if not phases or phases[-1]["phase"] != "teardown":
            pytest.fail(f"the lab ended before this test did:\n{process.stdout}", pytrace=False)
        if "skipped" in outcomes:
            pytest.skip(problems)

    def reportinfo(self):
        return self.path, 0, f"{self.name} (in the lab)"
