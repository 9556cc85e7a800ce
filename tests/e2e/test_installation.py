"""The package works once installed, with no checkout and no development tools beside it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.demo import Demo
from tests.support.exporter import Exporter, append, following
from tests.support.paths import CASES, ROOT
from tests.support.tools import run, tool, unavailable

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OUTSIDE = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "GIT"))}


@pytest.fixture
def source(tmp_path):
    """A copy of the work tree, so that changes count before they are committed."""
    download = [*PIP, "download", "--retries=1", "--no-deps", "--dest", tmp_path, "hatchling"]
    if subprocess.run(download, capture_output=True).returncode:
        unavailable("pip cannot reach a package index")
    ignored = shutil.ignore_patterns(
        ".git", ".tools", ".venv", ".*_cache", "__pycache__", "build", "dist"
    )
    return shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)


def built_wheel(source):
    # By way of the source distribution, which proves that one complete too.
    run(sys.executable, "-m", "build", source, env=OUTSIDE)
    [wheel] = (source / "dist").glob("*.whl")
    return wheel


def git_url(source):
    git = (tool("git"), "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *words, env=OUTSIDE)
    return f"git+{source.as_uri()}"


def image_context(source):
    """Only what the container image's build gets."""
    context = source / "context"
    for name in re.findall(r"^!(.*)", (source / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(context / name)
    return context


@pytest.mark.parametrize("package", [built_wheel, git_url, image_context])
def test_installed_package_serves_and_decodes(package, source, tmp_path, start_server):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    install = ("--python", venv / "bin" / "python", "install", "--no-compile", package(source))
    run(*PIP, *install, cwd=tmp_path, env=OUTSIDE)
    shutil.rmtree(source)
    program = venv / "bin" / "mlx-exporter"
    log = tmp_path / "job.log"
    log.touch()

    exporter = start_server(Exporter, following(log), program=program, env=OUTSIDE)
    append(log, (CASES / "rdmacore-01.log").read_bytes())
    scrape = exporter.wait_for_total("mlx_cqe_errors_total", 1)
    as_json = run(program, "decode", "--format", "json", log, cwd=tmp_path, env=OUTSIDE)
    as_text = run(program, "decode", log, cwd=tmp_path, env=OUTSIDE)
    runbook = run(program, "explain", "MlxLinkFlapping", cwd=tmp_path, env=OUTSIDE)
    run(program, "write-files", "out", cwd=tmp_path, env=OUTSIDE)

    assert scrape.sum_by("mlx_cqe_errors_total", "status") == {"rem_access_err": 1}
    assert json.loads(as_json.stdout)["status"] == "rem_access_err"
    assert "0x88" in as_text.stdout
    assert "Remedy" in runbook.stdout
    for original in ROOT / "alerts" / "rules", ROOT / "grafana" / "dashboards":
        assert set(os.listdir(tmp_path / "out" / original.name)) == set(os.listdir(original))
    assert exporter.stop() == 0
    assert "is simulated" in start_server(Demo, program=program, env=OUTSIDE).get("/").text
