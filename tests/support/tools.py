"""Finding and running the outside programs that tests need."""

import os
import shutil
import subprocess

import pytest

from tests.support.forked import run_to_end
from tests.support.paths import ROOT


def unavailable(reason):
    """Skip the test; under CI fail it, since a skip there would go unnoticed."""
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def tool(*names):
    """The path of the first of these programs, preferring the copy that `make tools` unpacked."""
    path = os.pathsep.join(
        [str(ROOT / ".tools" / "bin"), *os.get_exec_path(), "/usr/sbin", "/sbin"]
    )
    found = (shutil.which(name, path=path) for name in names)
    return next(filter(None, found), None) or unavailable(
        f"install {' or '.join(names)}: it is not on PATH, and `make tools` has not unpacked it"
    )


def run(*command, status=0, timeout=300, **options):
    """Run a command to its end, and show all its output unless it exits with `status`."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    return _with_status(done, status)


def run_forked(*command, status=0, timeout=300, **options):
    """As `run`, but sooner, for `mlx-exporter`. `forked.py` says how it differs."""
    return _with_status(run_to_end([str(word) for word in command], timeout, **options), status)


def _with_status(done, status):
    assert done.returncode == status, (
        f"{' '.join(done.args)} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done
