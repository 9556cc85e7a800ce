"""How long `postmortem --exporters` takes to ask 1,000 simulated exporters, 50 of them silent."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

from benchmarks.measure import Targets
from mlx_exporter.cli.postmortem.answers import Answers
from mlx_exporter.health.report import HostReport
from mlx_exporter.health.reporting import report_of
from mlx_exporter.runtime.resources import allow_descriptors
from tests.health.simulation import Host, SetClock
from tests.support.exporter import MLX_EXPORTER
from tests.support.simulated_exporters import hanging, reporting, serving
from tests.support.tools import tool

_EXPORTERS, _SILENT = 1000, 50


def run(folder: Path, targets: Targets) -> None:
    allow_descriptors()
    (clock := SetClock()).now = time.time()
    with closing(Host(folder, clock, devices=8)) as host:
        report = report_of("gpu", host.health())
    behaviours = [
        reporting(report, host=f"gpu{n}") if n % (_EXPORTERS // _SILENT) else hanging
        for n in range(_EXPORTERS)
    ]
    with serving(*behaviours) as addresses:
        words = MLX_EXPORTER, "postmortem", "--exporters", ",".join(addresses)
        for name, limit in ("soft", "1024:"), ("hard", "1024"):
            print(f"with a {name} limit of 1,024 open files")
            command = [tool("prlimit"), f"--nofile={limit}", *words]
            began = time.monotonic()
            done = subprocess.run(command, capture_output=True, check=True)
            targets.at_most("seconds to a conclusion", time.monotonic() - began, 15)
            targets.at_least("lines of progress", done.stderr.count(b"Asking 1,000 exporters"), 2)
            done = subprocess.run([*command, "--write-answers"], capture_output=True, check=True)
            answers = Answers.unpacked(done.stdout)
            targets.exactly("answers", len(answers.answered), _EXPORTERS - _SILENT)
            targets.exactly("silent", sum(e.kind == "silent" for e in answers.evidence), _SILENT)
    _tenfold(report, targets)


def _tenfold(report: HostReport, targets: Targets) -> None:
    """With no silent exporter. These share ports, and differ in the paths of their URLs."""

    def answer(request: bytes) -> bytes:
        return reporting(report, host=request.split(b"/")[1].decode())(request)

    seconds = []
    with serving(answer) as (address,):
        for size in 400, 4000:  # The command takes up to 4,096.
            urls = f"http://{address}/gpu[1-{size}]"
            before = os.times()
            words = MLX_EXPORTER, "postmortem", "--exporters", urls, "--write-answers"
            done = subprocess.run(words, capture_output=True, check=True)
            seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))
            print(f"{size:,} exporters that all answer: {seconds[-1]:.1f} CPU s")
            targets.exactly("answers", len(Answers.unpacked(done.stdout).answered), size)
    targets.tenfold("CPU", seconds[1] / seconds[0])
