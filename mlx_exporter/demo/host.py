"""The simulated host: a sysfs with four ConnectX-7, a job, and three incidents."""

import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from mlx_exporter.cables.cabling import Cable, Link, Neighbor, Survey
from mlx_exporter.cables.survey_file import write_survey
from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.host.values import NARROW_COUNTER_BITS
from mlx_exporter.jobs.poller import DeviceUserReader, DeviceUsers, JobPoller
from mlx_exporter.jobs.usage import Job
from mlx_exporter.runtime.clock import Clock

DEVICES = [f"mlx5_{number}" for number in range(4)]
_WORDS_PER_SECOND = 400e9 / 32
_PACKET_WORDS = 1024
_HW_COUNTERS = """
    req_cqe_error resp_cqe_error req_cqe_flush_error resp_cqe_flush_error req_remote_access_errors
    req_transport_retries_exceeded local_ack_timeout_err packet_seq_err out_of_buffer
""".split()

HOST = "simulated-node"
_SECONDS_BETWEEN_INCIDENTS = 3
# The first two incidents repeat, so that they are still recent for someone who looks later.
_ERROR_SECONDS, _DROP_SECONDS = 240, 600
_UPTIME_SECONDS = 30 * 86400
_JOB = Job("slurm", "884377")

_DUMP = f"""\
ERROR: daos_engine:1 mlx5: {HOST}: got completion with error:
00000000 00000000 00000000 00000000
00000000 00000000 00000000 00000000
00000289 00000000 00000000 00000000
00000000 00008813 10002a9b 00589bd2
"""
_BANNER = """\
                    RDMA_Write Bidirectional BW Test
 Dual-port       : OFF		Device         : mlx5_3
"""
_FAILURE = """\
 Completion with error at client
 Failed status 12: wr_id 1 syndrom 0x81
scnt=256, ccnt=0
"""


def _address(number: int) -> str:
    return f"0000:{0x18 + 0x20 * number:02x}:00.0"


class SimulatedSysfs:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.survey_file = root.with_name("survey.json")
        self.procfs = root.with_name("proc")
        self._cables = {name: f"SIMULATED{number}" for number, name in enumerate(DEVICES)}
        self._random = random.Random(1)
        self._counters: Counter[tuple[str, str]] = Counter()
        self._write("module/mlx5_core", {"version": "5.8-3.0.7"})
        for number, name in enumerate(DEVICES):
            self._add_card(number, name)
        self.carry_traffic(0)
        self.procfs.mkdir()
        (self.procfs / "uptime").write_text(f"{_UPTIME_SECONDS} 0\n")

    def swap_cable(self, device: str) -> None:
        self._cables[device] += "-NEW"

    def survey(self, now: float) -> None:
        links = (
            Link(
                name,
                1,
                _address(number),
                neighbor=Neighbor(f"{0x200001 + number:#018x}", "17", now, f"leaf{number + 1}"),
                cable=Cable(self._cables[name], now),
            )
            for number, name in enumerate(DEVICES)
        )
        write_survey(self.survey_file, Survey(1, now, tuple(links)))

    def carry_traffic(self, seconds: float) -> None:
        for device in DEVICES:
            for direction in "xmit", "rcv":
                words = int(_WORDS_PER_SECOND * seconds * self._random.uniform(0.55, 0.8))
                self.count(device, f"counters/port_{direction}_data", words)
                self.count(device, f"counters/port_{direction}_packets", words // _PACKET_WORDS)

    def count(self, device: str, counter: str, amount: int) -> None:
        self._counters[device, counter] += amount
        self._write(
            f"class/infiniband/{device}/ports/1", {counter: self._counters[device, counter]}
        )

    def add_connectx3_pro(self) -> None:
        """This OFED does not support the card, so it has a driver but no RDMA device."""
        self._add_function("0000:d8:00.0", "0x1007", "mlx4_core")

    def _add_card(self, number: int, name: str) -> None:
        function = self._add_function(_address(number), "0x1021", "mlx5_core")
        link = {"link_speed": "32.0 GT/s PCIe", "link_width": 16}
        sensor = {"input": 58_000 + 1500 * number, "crit": 105_000, "label": "asic"}
        self._write(
            function, {f"{which}_{k}": v for which in ("current", "max") for k, v in link.items()}
        )
        self._write(function, {f"hwmon/hwmon{number}/temp1_{k}": v for k, v in sensor.items()})
        self._write(function, {"numa_node": number // 2, "aer_dev_correctable": "TOTAL_ERR_COR 0"})
        device = f"class/infiniband/{name}"
        self._write(device, {"hca_type": "MT4129", "fw_ver": "28.39.1002", "board_id": "SIMULATED"})
        port = {
            "state": "4: ACTIVE",
            "phys_state": "5: LinkUp",
            "rate": "400 Gb/sec (4X NDR)",
            "link_layer": "InfiniBand",
            "lid": hex(17 + number),
            **{f"counters/{counter}": 0 for counter in NARROW_COUNTER_BITS},
            **{f"hw_counters/{counter}": 0 for counter in _HW_COUNTERS},
        }
        self._write(f"{device}/ports/1", port)
        (self.root / device / "device").symlink_to(self.root / function)

    def _add_function(self, address: str, device_id: str, driver: str) -> str:
        function = f"bus/pci/devices/{address}"
        self._write(function, {"class": "0x020700", "device": device_id, "vendor": "0x15b3"})
        (self.root / function / "driver").symlink_to(f"../../drivers/{driver}")
        return function

    def _write(self, folder: str, files: Mapping[str, object]) -> None:
        staged = self.root / "staged"
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            staged.write_text(f"{value}\n")
            staged.replace(path)  # A scrape must never see half a value.


class _SimulatedUsers(DeviceUserReader):
    def read(self) -> DeviceUsers:
        """The storage server also holds mlx5_1, so the job is only exposed to its errors."""
        return DeviceUsers({name: {_JOB} for name in DEVICES}, unsure={"mlx5_1"})


class SimulatedJobs(JobPoller):
    def __init__(self, sysfs: Path, selection: Devices, config: Jobs, clock: Clock) -> None:
        super().__init__(sysfs, selection, config, clock)
        self._reader = _SimulatedUsers(sysfs, selection, config.pod_directory)


class SimulatedIncidents:
    def __init__(self, sysfs: SimulatedSysfs, logs: Path, announce: Callable[[str], None]) -> None:
        self._sysfs = sysfs
        self._logs = logs
        self._announce = announce
        self._append("training.log", "starting\n")

    def play(self, stop: threading.Event) -> None:
        for second in itertools.count(1):
            if stop.wait(1):
                return
            self._sysfs.carry_traffic(1)
            self._append("training.log", f"step {second} | loss {2 + 1 / second:.4f}\n")
            if second % _DROP_SECONDS == 0:
                self._sysfs.survey(time.time())
            elif second % _ERROR_SECONDS == _SECONDS_BETWEEN_INCIDENTS:
                self._remote_access_error()
            elif second % _DROP_SECONDS == 2 * _SECONDS_BETWEEN_INCIDENTS:
                self._retries_exceeded()
            elif second == 3 * _SECONDS_BETWEEN_INCIDENTS:
                self._sysfs.add_connectx3_pro()
                self._announce("3. A ConnectX-3 Pro is on the PCI bus, and has no RDMA device.")

    def _remote_access_error(self) -> None:
        self._append("storage.log", _DUMP)
        for counter in "req_cqe_error", "req_remote_access_errors":
            self._sysfs.count("mlx5_1", f"hw_counters/{counter}", 1)
        self._announce("1. A storage server logs `got completion with error` and four rows of hex.")

    def _retries_exceeded(self) -> None:
        self._sysfs.count("mlx5_3", "counters/link_downed", 1)
        self._append("acceptance.log", _BANNER + _FAILURE * 2)
        for counter, amount in (
            ("req_cqe_error", 2),
            ("req_transport_retries_exceeded", 2),
            ("local_ack_timeout_err", 14),
        ):
            self._sysfs.count("mlx5_3", f"hw_counters/{counter}", amount)
        self._announce(
            "2. A link drops, and ib_write_bw prints `Failed status 12 ... syndrom 0x81`."
        )

    def _append(self, name: str, text: str) -> None:
        with (self._logs / name).open("a") as file:
            file.write(text)
