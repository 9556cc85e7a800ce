"""The exporter with the systemd unit's user, capabilities and limits, but not its sandbox."""

import os
import stat
import sys
from pathlib import Path

from tests.deploy.units import PROBES, UNIT, setting
from tests.support.exporter import MLX_EXPORTER, Exporter
from tests.support.tools import tool

USER = 61184


def capabilities(key):
    names = (name.removeprefix("CAP_").lower() for name in setting(key, UNIT, PROBES))
    return ",+".join(["-all", *names])


class Service(Exporter):
    def command(self):
        # Python may live in root's home, which in here is a throw-away copy.
        for folder in {*Path(sys.executable).resolve().parents, *MLX_EXPORTER.parents}:
            if not (mode := folder.stat().st_mode) & stat.S_IXOTH and folder == Path.home():
                folder.chmod(mode | stat.S_IXOTH)
        self.state_dir.mkdir(mode=0o700, exist_ok=True)
        os.chown(self.state_dir, USER, USER)
        memlock = setting("LimitMEMLOCK", PROBES)[0].replace("infinity", "unlimited")
        ambient = capabilities("AmbientCapabilities")
        return [
            *(tool("prlimit"), f"--memlock={memlock}"),
            *(tool("setpriv"), f"--reuid={USER}", f"--regid={USER}", "--clear-groups"),
            *(f"--inh-caps={ambient}", f"--ambient-caps={ambient}", "--no-new-privs"),
            f"--bounding-set={capabilities('CapabilityBoundingSet')}",
            *super().command(),
        ]
