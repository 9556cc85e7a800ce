"""The deb of the last release, built from this repository's history and kept between runs."""

import shutil
import subprocess

from tests.support.paths import ROOT
from tests.support.tools import run, tool
from tests.system import debian

COMMIT, VERSION = "1a28886", "0.2.0"


def is_in_history():
    """A shallow clone or an unpacked archive does not have it."""
    command = [tool("git"), "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def deb():
    (package,) = debian.cached(f"release-{COMMIT}", _build).glob("*.deb")
    return package


def _build(folder):
    source = folder / "source"
    source.mkdir(parents=True)
    run(tool("git"), "-C", ROOT, "archive", f"--output={source}/source.tar", COMMIT)
    run("tar", "--extract", "--file=source.tar", cwd=source)
    debian.make_package(source)
    for package in source.glob("dist/*.deb"):
        shutil.move(package, folder)
    shutil.rmtree(source)
