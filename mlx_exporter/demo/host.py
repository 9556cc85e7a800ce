"""What happens on the one simulated host: a job, and three incidents."""

import itertools
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.demo.sysfs import DEVICES, SimulatedSysfs
from mlx_exporter.jobs.poller import DeviceUserReader, DeviceUsers, JobPoller
from mlx_exporter.jobs.usage import Job
from mlx_exporter.runtime.clock import Clock

HOST = "simulated-node"
_SECONDS_BETWEEN_INCIDENTS = 3
# The first two incidents repeat, so that they are still recent for someone who looks later.
_ERROR_SECONDS, _DROP_SECONDS = 240, 600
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
