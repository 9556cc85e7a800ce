"""The real exporter, with its time, ethtool and RDMA netlink taken from files in $STEPPED."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

from mlx_exporter.cli import main
from mlx_exporter.host import ethtool, netlink
from mlx_exporter.jobs import owners
from mlx_exporter.probes import schedule
from mlx_exporter.runtime.clock import Clock
from tests.support.netlink import _Socket

if __name__ == "__main__":
    folder = Path(os.environ["STEPPED"])

    def read(name):
        return json.loads((folder / "now.json").read_text())[name]

    Clock.time = lambda _self: read("time")
    ethtool.EthtoolPoller.readings = property(
        lambda _self: [ethtool.NetdevStatistics("mlx5_0", "eth0", read("statistics"))]
    )
    owners.PROC = str(folder / "kernel" / "proc")
    netlink.open_socket = lambda _: _Socket(folder / "kernel", Counter())
    schedule.first_delay_seconds = lambda _probe: 0
    sys.exit(main())
