"""What following files costs while nothing happens, how soon an error shows, and hostile logs."""

import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.make_sysfs import device_files
from benchmarks.measure import Targets, cpu_seconds, memory_mib, running
from benchmarks.peers import Mtail
from tests.host.trees import add_card
from tests.logs.sources.logs import ERRORS, record
from tests.support.exporter import Exporter, append, following
from tests.support.netlink import Kernel
from tests.support.surveys import link, save

_FILES = 1000
_HOLDERS, _RAILS = 64, 8
_IDLE_SECONDS = 130  # Long enough to hold one full rescan.
_DEVICES = 50_000


def run(folder: Path, targets: Targets) -> None:
    logs, many = folder / "logs", folder / "many"
    for directory, files in (logs, _FILES), (many, 10 * _FILES):
        directory.mkdir()
        for number in range(files):
            append(directory / f"job{number}.log", "step done\n" * 100)
    config = following(logs / "*.log") | save(folder / "survey.json", *map(link, range(_RAILS)))
    for number in range(_RAILS):
        add_card(folder / "sys", number, device_files(number, random.Random(number)))
    kernel = Kernel(folder / "kernel", [f"mlx5_{n}" for n in range(_RAILS)], real_proc=True)
    host = {"sysfs": folder / "sys", "program": kernel.program}
    with (
        _holding_every_device(kernel),
        running(Exporter(folder / "exporter", config, **host)) as exporter,
        running(Mtail(folder / "mtail", logs / "*.log")) as mtail,
    ):
        with running(
            Exporter(folder / "large", config | following(many / "*.log"), **host)
        ) as large:
            _idle(exporter, large, mtail, targets)
        _delay(exporter, logs, targets)
        _hostile(exporter, mtail, logs, targets)


@contextmanager
def _holding_every_device(kernel: Kernel) -> Iterator[None]:
    """The processes and /proc are real. The netlink that lists them is a stand-in."""
    with ExitStack() as stack:
        for _ in range(_HOLDERS):
            process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
            kernel.open(process.pid, *kernel.contexts)
        yield


def _idle(exporter: Exporter, large: Exporter, mtail: Mtail, targets: Targets) -> None:
    time.sleep(10)
    before = {server: cpu_seconds(server) for server in (exporter, large, mtail)}
    time.sleep(_IDLE_SECONDS)
    ours, tenfold, theirs = (
        (cpu_seconds(server) - seconds) / _IDLE_SECONDS * 100 for server, seconds in before.items()
    )
    print(f"{_FILES} idle files, and {_HOLDERS} processes that each hold {_RAILS} devices")
    print(f"% of a core: mlx-exporter {ours:.3f}, mtail {theirs:.1f}")
    targets.exactly("blind spots", exporter.scrape().total("mlx_job_lookup_problem"), 0)
    targets.at_most("idle % of a core", ours, 0.15)
    print(f"with {10 * _FILES:,} files: {tenfold:.3f}% of a core, {memory_mib(large):.0f} MiB")
    targets.tenfold("CPU", tenfold / ours)


def _delay(exporter: Exporter, logs: Path, targets: Targets) -> None:
    delays = []
    for number in range(10):
        started = time.monotonic()
        append(logs / f"job{number * 97}.log", record(number))
        while f'device="d{number}"' not in exporter.get("/metrics").text:
            time.sleep(0.02)
        delays.append(time.monotonic() - started)
    targets.at_most("seconds until an appended error shows, worst of 10", max(delays), 2)


def _hostile(exporter: Exporter, mtail: Mtail, logs: Path, targets: Targets) -> None:
    before = exporter.scrape().total(ERRORS)
    log = logs / "job0.log"
    for _ in range(100):
        append(log, b"x" * 1_000_000)
    append(log, b" " + b"".join(map(record, range(_DEVICES))))
    time.sleep(5)
    counted = exporter.wait_for_total(ERRORS, before + _DEVICES).total(ERRORS) - before
    for _ in range(10):
        exporter.get("/metrics")
    exporter.get("/")
    ours, theirs = memory_mib(exporter, peak=True), memory_mib(mtail, peak=True)
    print(f"then a 100 MB line and {_DEVICES:,} device names, {counted:,.0f} errors counted")
    print(f"peak MiB: mlx-exporter {ours:.1f}, mtail {theirs:.0f}")
    targets.at_most("peak MiB", ours, 60)
