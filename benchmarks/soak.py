"""Memory over ten minutes of storms, rotations, scrapes and pages, beside two peers."""

import io
import time
from pathlib import Path
from statistics import median

from benchmarks.make_logs import write_log
from benchmarks.measure import Targets, memory_mib, running
from benchmarks.peers import Mtail, NodeExporter
from benchmarks.scrape import make_sysfs
from tests.logs.sources.logs import ERRORS, logrotate
from tests.support.exporter import Exporter, append, following

_ROUNDS = 120
_ROUND_SECONDS = 5


def run(folder: Path, targets: Targets) -> None:
    storm = io.BytesIO()
    errors = write_log(storm, 2e6, rate=1, seed=1)["errors"]
    sysfs, log = make_sysfs(folder / "sys", 8), folder / "logs" / "app.log"
    log.parent.mkdir(mode=0o755)
    log.touch()
    with (
        running(Exporter(folder / "ours", following(log), sysfs=sysfs)) as exporter,
        running(Mtail(folder / "mtail", log)) as mtail,
        running(NodeExporter(folder / "node", sysfs)) as node,
    ):
        exporter.scrape()
        print(f"8 devices and a log, before any error: {memory_mib(exporter):.1f} MiB", flush=True)
        exporter.get("/")
        print(f"with the status page opened: {memory_mib(exporter):.1f} MiB", flush=True)
        readings = []
        for number in range(_ROUNDS):
            ends = time.monotonic() + _ROUND_SECONDS
            # As in a real log, no two rotated files are the same.
            append(log, b"round %d\n%sround %d ends\n" % (number, storm.getvalue(), number))
            while time.monotonic() < ends:
                for server in exporter, mtail, node:
                    server.get("/metrics", {"Accept-Encoding": "gzip"})
                time.sleep(1)
            logrotate(log, "rotate 3", "copytruncate" if number % 2 else "create")
            exporter.get("/")
            readings.append(memory_mib(exporter))
        counted, peak = exporter.scrape().total(ERRORS), memory_mib(exporter, peak=True)
        theirs = memory_mib(mtail) + memory_mib(node)
    tenth = _ROUNDS // 10
    early, late = median(readings[tenth : 2 * tenth]), median(readings[-tenth:])
    print(
        f"{counted:,.0f} errors and {_ROUNDS} rotations; mtail and node_exporter: {theirs:.1f} MiB"
    )
    print(f"second minute {early:.1f} MiB, last {late:.1f}")
    targets.exactly("errors counted", counted, errors * _ROUNDS)
    targets.at_most("peak MiB", peak, 56)
    targets.at_most("growth in MiB", late - early, 0.5)
