"""A busy node: a log for each of thousands of ranks, what an error writes, and floods."""

import re
import time
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.measure import Targets, cpu_seconds, memory_mib, running
from benchmarks.peers import Mtail
from tests.logs.parse.samples import echo, lines, nccl
from tests.logs.sources.logs import ERRORS, record
from tests.support.exporter import Exporter, append, following
from tests.support.server import Server
from tests.support.waiting import wait_for

_RANKS = 1000
_FILES = 5000
_ERRORS = 120  # Two a second, so that routine saves are paid for too.
_FLOODS = 8
# Each is about as slow to parse as its kind of text can be.
_SLOW_LINES = {
    "folded repeats": "message repeated 999 times: [\n",
    "folded errors": f"message repeated 999 times: [ {nccl()}]\n",
    "anchors alone": "Got completion from peer " * 2000 + "\n",
    "unknown programs": "ibv_reg_mr error: local length error " * 1500 + "\n",
    "nested escapes": '{"log":"' + r"dump error cqe\\n" * 2000 + '\\n"}\n',
}


def run(folder: Path, targets: Targets) -> None:
    def play(part, *args):
        (logs := Path(mkdtemp(dir=folder)) / "logs").mkdir()
        with running(Exporter(logs.parent / "exporter", following(logs / "*.log"))) as exporter:
            return part(exporter, logs, *args)

    play(_ranks, targets, _RANKS)
    play(_ranks, targets, 10 * _RANKS)
    rounds = [play(_kilobytes_for_each_error) for _ in range(3)]
    print(f"{_FILES:,} logs that all grow, and two errors a second")
    print(f"  rounds: {min(rounds):.0f} to {max(rounds):.0f} kB")
    targets.at_least("kB written for each error (none on tmpfs)", median(rounds), 1)
    targets.at_most("kB written for each error", median(rounds), 100)
    play(_floods, targets)


def _ranks(exporter: Exporter, logs: Path, targets: Targets, ranks: int) -> None:
    paths = _make_logs(exporter, logs, ranks)
    with running(Mtail(logs.parent / "mtail", logs / "*.log")) as mtail:
        time.sleep(10)
        before = cpu_seconds(exporter), cpu_seconds(mtail)
        for message in nccl, echo:
            for rank, path in enumerate(paths):
                append(path, lines(message(port=rank)))
            _wait_until_read(exporter, paths)
            time.sleep(10)
        cpu, theirs = cpu_seconds(exporter) - before[0], cpu_seconds(mtail) - before[1]
        scrape = exporter.scrape()
        print(f"{ranks:,} rank logs print an error, and later its echo")
        print(f"  CPU seconds: mlx-exporter {cpu:.1f}, mtail {theirs:.1f}")
        targets.at_most("CPU, of mtail's", cpu / theirs, 1)
        ours, theirs = memory_mib(exporter, peak=True), memory_mib(mtail, peak=True)
        print(f"  peak MiB: mlx-exporter {ours:.1f}, mtail {theirs:.0f}")
    print(f"  errors counted: {scrape.total(ERRORS):,.0f}")
    targets.exactly("errors counted", scrape.total(ERRORS), ranks)
    targets.exactly("drops", scrape.total("mlx_log_dropped_total"), 0)


def _kilobytes_for_each_error(exporter: Exporter, logs: Path) -> float:
    """mtail saves nothing, so there is no peer."""
    paths = _make_logs(exporter, logs, _FILES)
    time.sleep(5)
    before = _written_bytes(exporter)
    for number in range(_ERRORS):
        append(paths[number * 41], record(number))
        for path in paths[number % 20 :: 20]:
            append(path, "step done\n")
        time.sleep(0.5)
    exporter.wait_for_total(ERRORS, _ERRORS)
    return (_written_bytes(exporter) - before) / _ERRORS / 1000


def _floods(exporter: Exporter, logs: Path, targets: Targets) -> None:
    *floods, quiet = _make_logs(exporter, logs, _FLOODS + 1)
    with running(Mtail(logs.parent / "mtail", logs / "*.log")) as mtail:
        print(f"an error beside {_FLOODS} logs of 4 MiB of slow text, worst of 3")
        for number, (name, line) in enumerate(_SLOW_LINES.items()):
            for path in floods:
                append(path, line * (4 * 2**20 // len(line)))
            delays = [_delays(quiet, 3 * number + n, exporter, mtail) for n in range(3)]
            ours, theirs = map(max, zip(*delays, strict=True))
            targets.at_most(f"{name}, seconds (mtail {theirs:.1f})", ours, 2)


def _delays(log: Path, number: int, exporter: Exporter, mtail: Mtail) -> tuple[float, float]:
    started, delays = time.monotonic(), {}
    append(log, record(0).replace(b"0x81", b"0x%x" % (vendor := 0xA0 + number)))
    labels = {exporter: f'vendor_syndrome="{vendor:#x}"', mtail: f'vendor="{vendor:x}"'}
    while len(delays) < len(labels) and time.monotonic() < started + 60:
        for server in labels.keys() - delays.keys():
            if labels[server] in server.get("/metrics").text:
                delays[server] = time.monotonic() - started
        time.sleep(0.05)
    return delays.get(exporter, 60), delays.get(mtail, 60)


def _make_logs(exporter: Exporter, logs: Path, count: int) -> list[Path]:
    paths = [logs / f"rank{number}.log" for number in range(count)]
    for path in paths:
        append(path, f"{path.stem} is ready\n")
    _wait_until_read(exporter, paths)
    return paths


def _wait_until_read(exporter: Exporter, paths: list[Path]) -> None:
    size = sum(path.stat().st_size for path in paths)
    wait_for(lambda: time.sleep(0.5) or exporter.scrape().total("mlx_log_read_bytes_total") == size)


def _written_bytes(server: Server) -> int:
    """What it has sent towards the disk, in whole pages."""
    io = Path(f"/proc/{server.process.pid}/io").read_text()
    return int(re.findall(r"^write_bytes: (\d+)", io, re.MULTILINE)[0])
