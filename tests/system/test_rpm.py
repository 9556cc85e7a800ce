"""The rpm, handled by real rpm in a Debian root. There, systemctl only notes its arguments."""

import shutil

import pytest

from mlx_exporter.version import __version__
from tests.support.tools import run, tool
from tests.system import debian


@pytest.fixture
def root(tmp_path):
    root = debian.copy(debian.bare_root(), tmp_path / "root")
    (root / "run/systemd/system").mkdir(parents=True)
    (root / "usr/bin/systemctl").write_text('#!/bin/sh\necho "$*" >>/calls\n')
    (root / "usr/bin/systemctl").chmod(0o755)
    yield root
    shutil.rmtree(root)


def rpm(root, *words):
    """Gives what systemctl was asked. The root's glibc is not in rpm's database."""
    (root / "calls").write_text("")
    run(tool("rpm"), "--root", root, "--dbpath=/var/lib/rpm", *words, "--nodeps", umask=0o077)
    return (root / "calls").read_text()


def test_install_upgrade_and_erase(dist, root):
    (package,) = dist.glob("mlx-exporter*.x86_64.rpm")
    config = root / "etc/mlx-exporter.yml"
    as_nobody = *debian.chroot(root), "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"

    rpm(root, "--install", package)
    rpm(root, "--verify", "mlx-exporter")
    assert __version__ in run(*as_nobody, "mlx-exporter", "--version").stdout
    run(*as_nobody, "mlx-exporter", "check-config", "/etc/mlx-exporter.yml")

    config.write_text("logs: []\n")
    # This runs the new package's scripts and then the old one's, as an upgrade does.
    calls = rpm(root, "--reinstall", package)
    assert config.read_text() == "logs: []\n"
    assert "try-restart mlx-exporter.service" in calls
    assert {"stop", "disable"}.isdisjoint(calls.split())

    calls = rpm(root, "--erase", "mlx-exporter")
    assert {"stop", "disable", "mlx-exporter.service"} <= set(calls.split())
    assert not (root / "opt/mlx-exporter").exists()
    assert config.with_suffix(".yml.rpmsave").read_text() == "logs: []\n"


def test_a_configuration_from_before_the_package_stays_in_use(dist, root):
    (config := root / "etc/mlx-exporter.yml").write_text("logs: []\n")

    rpm(root, "--install", *dist.glob("mlx-exporter*.x86_64.rpm"))

    assert config.read_text() == "logs: []\n"
