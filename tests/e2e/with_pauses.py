"""The exporter, with ethtool statistics from the file that PAUSES names.

It is a JSON object of how much each statistic grows in a second.
"""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from mlx_exporter.cli import main
from mlx_exporter.host import ethtool
from tests.host.trees import write_files
from tests.support.exporter import ForkedExporter


class Pausing(ForkedExporter):
    def __init__(self, directory, config, machine, **rates):
        self._file = machine.sysfs / "pauses"
        self.grow(**rates)
        write_files(machine.folder(0) / "device", {"net/eth0/dev_port": 0})
        env = os.environ | {"PAUSES": str(self._file)}
        config = config | {"collectors": {"ethtool_interval": "1s"}}
        super().__init__(directory, config, sysfs=machine.sysfs, env=env)

    def grow(self, **rates):
        self._file.write_text(json.dumps(rates))

    def command(self):
        return [sys.executable, "-m", __name__, *super().command()[1:]]


if __name__ == "__main__":
    totals, polls = Counter(), [time.monotonic()]

    def read_statistics(_netdev):
        polls.append(time.monotonic())
        for name, rate in json.loads(Path(os.environ["PAUSES"]).read_text() or "{}").items():
            totals[name] += rate * (polls[-1] - polls[-2])
        return {name: int(total) for name, total in totals.items()}

    ethtool.read_statistics = read_statistics
    sys.exit(main())
