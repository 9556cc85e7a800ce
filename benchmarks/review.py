"""What `fleet` costs for 1,000 and 10,000 simulated exporters, beside curl's fetching them."""

import os
import random
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from benchmarks.make_sysfs import device_files
from benchmarks.measure import Targets
from mlx_exporter.health.report import HostReport, SwitchPortReport
from mlx_exporter.health.reporting import report_of
from mlx_exporter.runtime.resources import allow_descriptors
from mlx_exporter.store.state import State
from tests.health.simulation import Host, SetClock
from tests.host.trees import write_files
from tests.support.exporter import MLX_EXPORTER
from tests.support.simulated_exporters import response, serving
from tests.support.tools import tool

_SIZES, _ROUNDS = (1000, 10_000), 3
_PORTS, _RAILS, _RACK = 200, 8, 32
_ODD_ONE_IN, _SILENT = 100, 5


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    output: str


def run(folder: Path, targets: Targets) -> None:
    allow_descriptors()
    report = _report(folder)

    def answer(request: bytes) -> bytes | None:
        number = int(request.split(b"/")[1])
        return response(msgspec.json.encode(_of_host(report, number))) if number >= 0 else None

    print(f"an answer has {len(msgspec.json.encode(report)):,} bytes")
    costs = []
    with serving(*[answer] * _PORTS) as addresses:

        def ask(numbers: range) -> Cost:
            urls = (f"http://{addresses[n % _PORTS]}/{n}\n" for n in numbers)
            (folder / "hosts").write_text("".join(urls))
            return _cost(folder, MLX_EXPORTER, "fleet", "--hosts-file", folder / "hosts")

        for size in _SIZES:
            costs.append(cost := _median([ask(range(size)) for _ in range(_ROUNDS)]))
            urls = (
                f'url="{url}/api/v1/history"\n' for url in (folder / "hosts").read_text().split()
            )
            (folder / "curl").write_text("".join(urls))
            curl = _cost(folder, tool("curl"), "-sZ", "--noproxy", "*", "-K", folder / "curl")
            print(
                f"{size:,} hosts: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, "
                f"{cost.mib:.0f} MiB; curl: {curl.seconds:.1f} s, {curl.cpu_seconds:.1f} CPU s"
            )
            found = f"{size:,} hosts: {size:,} ok. {size // _ODD_ONE_IN} differ"
            targets.exactly("reviews that found the odd hosts", cost.output.count(found), 1)
        silent = ask(range(-_SILENT, _SIZES[0] - _SILENT))
    small, large = costs
    targets.at_most(f"seconds for 1,000 hosts, {_SILENT} of which hang", silent.seconds, 10)
    targets.at_most("CPU seconds for 1,000 hosts", small.cpu_seconds, 3)
    targets.at_most("MiB for 1,000 hosts", small.mib, 200)
    targets.tenfold("CPU", large.cpu_seconds / small.cpu_seconds)
    targets.tenfold("memory", large.mib / small.mib)


def _median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.cpu_seconds)[len(costs) // 2]


def _report(folder: Path) -> HostReport:
    (clock := SetClock()).now = time.time()
    with closing(Host(folder, clock, devices=_RAILS)) as host:
        for number in range(_RAILS):
            files = device_files(number, random.Random(number)).items()
            write_files(host.folder(number), {k: v for k, v in files if "counters/" in k})
        host.restart(State())
        return replace(report_of("gpu", host.health()), verdict="ok", findings=())


def _of_host(report: HostReport, number: int) -> HostReport:
    adapters = []
    for rail, adapter in enumerate(report.adapters):
        leaf = SwitchPortReport(name := f"leaf{number // _RACK}-{rail}", name, "1")
        firmware = adapter.firmware if number % _ODD_ONE_IN else "28.36.1010"
        links = (replace(adapter.links[0], far_end=leaf),)
        adapters.append(replace(adapter, links=links, firmware=firmware, findings=()))
    return replace(report, host=f"gpu{number}", adapters=tuple(adapters))


def _cost(folder: Path, *command: object) -> Cost:
    began = time.monotonic()
    with (folder / "output").open("w+") as output:
        words = list(map(str, command))
        process = subprocess.Popen(words, stdout=output, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        output.seek(0)
        return Cost(
            seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read(4096)
        )
