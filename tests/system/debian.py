"""Debian root file systems, made from this machine's own mirror and kept between runs.

Delete ${XDG_CACHE_HOME:-~/.cache}/mlx-exporter-tests to pick up newer packages.
"""

import fcntl
import os
import platform
import shutil
from pathlib import Path

from tests.support.tools import run, tool, unavailable

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = USER_CACHE / "mlx-exporter-tests"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PATIENCE_SECONDS = 1200


def cached(name, build):
    """A folder that `build(folder)` makes once, however many runs ask for it at a time."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            build(partial)
            partial.rename(folder)
    return folder


def bare_root():
    """The smallest Debian of this machine's release. It has no Python. Change only a `copy`."""
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME")
    return cached(f"bare-{suite}", lambda root: _bootstrap(suite, root))


def copy(root, destination):
    run("cp", "--archive", "--reflink=auto", root, destination)
    return destination


def chroot(root):
    """The words that run a command in the root, with none of this machine's environment."""
    return ["env", "-i", f"PATH={PATH}", "DEBIAN_FRONTEND=noninteractive", tool("chroot"), root]


def install(root, *packages):
    """Install packages from the mirror. None of their services starts."""
    # The root reaches the mirror as this machine does.
    for name in ("hosts", "resolv.conf"):
        shutil.copyfile(f"/etc/{name}", root / "etc" / name)
    proxies = [f"{key}={value}" for key, value in os.environ.items() if key.endswith("_proxy")]
    apt_get = [*chroot(root), "env", *proxies, "apt-get", "-qq"]
    for words in (["update"], ["install", "--no-install-recommends", *packages], ["clean"]):
        run(*apt_get, *words, timeout=PATIENCE_SECONDS, umask=0o022)


def make_package(source):
    """Builds the packages in `source`/dist. A strict umask is the harder case."""
    alone = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    run("make", "package", cwd=source, env=alone, umask=0o077, timeout=PATIENCE_SECONDS)


def _mirror(suite):
    wanted = ("Origin: Debian", f"Codename: {suite}")
    mirrors = run(
        tool("apt-get"), "indextargets", "--format", "$(REPO_URI)", *wanted
    ).stdout.split()
    if not mirrors:
        unavailable(f"apt knows no Debian mirror for {suite}; run `apt-get update`")
    return mirrors[0]


def _bootstrap(suite, root):
    if os.geteuid() != 0:
        unavailable("debootstrap needs root")
    command = (tool("debootstrap"), "--variant=minbase", suite, root, _mirror(suite))
    # In a namespace of its own, its mounts end with it.
    run(tool("unshare"), "--mount", *command, timeout=PATIENCE_SECONDS, umask=0o022)
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    (root / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
    acquire = run("apt-config", "dump", "--no-empty", "Acquire").stdout.splitlines()
    shared = [line for line in acquire if "::Proxy" in line or "::Check-" in line]
    (root / "etc/apt/apt.conf.d/99host").write_text(
        "\n".join([*shared, 'Acquire::Languages "none";', ""])
    )
    run(*chroot(root), "apt-get", "clean")
