"""The image, built and run by Buildah in a chroot, which needs no daemon and no cgroups.

Users, capabilities and volumes are real. The network, the devices and the process ids are the
host's, and the root is writable unless a command asks otherwise.
"""

import json
import os
import re
import signal
from contextlib import suppress

import psutil

from tests.support.exporter import Exporter
from tests.support.paths import ROOT
from tests.support.server import ANY_LOOPBACK_PORT
from tests.support.tools import run, tool
from tests.system import debian

_BASE = "localhost/debian-stand-in"
_NAME = "localhost/mlx-exporter"
_NO_SIGNAL = 0
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_READ_ONLY = 'mount -o remount,bind,ro /; exec setpriv --inh-caps=-all --bounding-set="$0" -- "$@"'


class Image:
    def __init__(self, folder):
        self._buildah = tool("buildah"), *_storage(folder)
        self._make_base()
        self._call(
            *("build", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={_BASE}"),
            *("--file=deploy/container/Dockerfile", f"--tag={_NAME}", "."),
        )
        # Buildah's own --cap-drop=ALL would undo each --cap-add.
        (settings := folder / "containers.conf").write_text("containers.default_capabilities = []")
        self._buildah = "env", f"CONTAINERS_CONF={settings}", *self._buildah
        self._container = self._call("from", "--pull-never", _NAME)
        config = json.loads(self._call("inspect", "--type=image", _NAME))["OCIv1"]["config"]
        self.entrypoint = config["Entrypoint"]

    def close(self):
        self._call("rm", "--all")

    def command(self, words, *, user=None, capabilities=(), volumes=(), env=(), read_only=False):
        """What runs `words` in the image, with no capabilities but those named."""
        if read_only:
            # Buildah has no flag for it. The capability that it takes is dropped afterwards.
            keep = ",+".join(["-all", *map(str.lower, capabilities)])
            words = ["sh", "-ec", _READ_ONLY, keep, *words]
            capabilities = [*capabilities, "sys_admin"]
        flags = [] if user is None else [f"--user={user}"]
        flags += [f"--cap-add=CAP_{name.upper()}" for name in capabilities]
        flags += [f"--volume={volume}" for volume in volumes]
        flags += [f"--env={variable}" for variable in env]
        return [*self._buildah, "run", "--isolation=chroot", *flags, self._container, "--", *words]

    def _make_base(self):
        """In place of debian:12-slim, which would take a container registry."""
        base = self._call("from", "scratch")
        self._call("add", base, debian.bare_root(), "/")
        # pip reaches its index as it does on this machine.
        self._call("add", base, _AUTHORITIES, "/etc/host-ca.crt")
        env = {"PATH": debian.PATH, "PIP_CERT": "/etc/host-ca.crt"}
        if index := os.environ.get("PIP_INDEX_URL"):
            env["PIP_INDEX_URL"] = index
        self._call("config", *(f"--env={key}={value}" for key, value in env.items()), base)
        self._call("commit", "--rm", base, _BASE)

    def _call(self, *words):
        return run(*self._buildah, *words, cwd=ROOT, timeout=debian.PATIENCE_SECONDS).stdout.strip()


class Container(Exporter):
    """The exporter that `command` starts in the image, moved to a loopback port."""

    def __init__(self, directory, command):
        super().__init__(directory)
        self._command = command

    def command(self):
        return [*self._command, f"--web.listen-address={ANY_LOOPBACK_PORT}"]

    def status(self):
        """The fields of the exporter's /proc/PID/status."""
        (exporter,) = (each for each in self._processes() if each.name() == "mlx-exporter")
        with open(f"/proc/{exporter.pid}/status") as file:
            return {key.rstrip(":"): values for key, *values in map(str.split, file)}

    def stop(self, signal_number=signal.SIGTERM):
        """Signal the container's first process, as an engine does, and not Buildah."""
        processes = self._processes()
        try:
            for tini in (each for each in processes if each.name() == "tini"):
                tini.send_signal(signal_number)
            return super().stop(_NO_SIGNAL)
        finally:
            # A chroot does not end its processes with the first.
            for each in processes:
                with suppress(psutil.NoSuchProcess):
                    each.kill()

    def _processes(self):
        if self.process.poll() is not None:
            return []
        return psutil.Process(self.process.pid).children(recursive=True)


def all_capabilities():
    """What a privileged container would get here."""
    return re.search(r"bounding set: (.*)", run(tool("setpriv"), "--dump").stdout)[1].split(",")


def _storage(folder):
    places = "--root", folder / "images", "--runroot", folder / "run"
    # vfs copies every layer, but an overlay cannot lie on another.
    if run("stat", "--file-system", "--format=%T", folder).stdout.strip() == "overlayfs":
        return *places, "--storage-driver=vfs"
    return *places, "--storage-driver=overlay", "--storage-opt=overlay.skip_mount_home=true"
