"""`mlx-exporter demo`, in a child process."""

import re

from tests.support.exporter import Exporter
from tests.support.server import ANY_LOOPBACK_PORT


class Demo(Exporter):
    def command(self):
        return [self.program, "demo", "--web.listen-address", ANY_LOOPBACK_PORT]


class ClusterDemo(Exporter):
    def command(self):
        return [self.program, "demo", "--cluster", "--keep"]

    def wait_until_ready(self):
        self._wait_while_alive(lambda: "misses the outage" in self.log)

    @property
    def suggestions(self):
        """The commands that it says to try, each as a shell would be given it."""
        lines = re.findall(r"(?m)^  (\S.*)", self.log.partition("try:\n\n")[2])
        return [["sh", "-c", line] for line in lines]
