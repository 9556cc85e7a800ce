"""What happens on the simulated host: three incidents among healthy work."""

import itertools
import threading
from collections.abc import Callable
from pathlib import Path

from mlx_exporter.demo.host import SimulatedSysfs

HOST = "simulated-node"
_SECONDS_BETWEEN_INCIDENTS = 3
# The first two come back, so that whoever looks later sees them as news.
_REPEAT_SECONDS = 600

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


class Story:
    def __init__(self, sysfs: SimulatedSysfs, logs: Path, tell: Callable[[str], None]) -> None:
        self._sysfs = sysfs
        self._logs = logs
        self._tell = tell
        self._append("training.log", "starting\n")

    def play(self, stop: threading.Event) -> None:
        for second in itertools.count(1):
            if stop.wait(1):
                return
            self._sysfs.carry_traffic(1)
            self._append("training.log", f"step {second} | loss {2 + 1 / second:.4f}\n")
            if second % _REPEAT_SECONDS == 0:
                self._sysfs.survey()
            elif second % _REPEAT_SECONDS == _SECONDS_BETWEEN_INCIDENTS:
                self._remote_access_error()
            elif second % _REPEAT_SECONDS == 2 * _SECONDS_BETWEEN_INCIDENTS:
                self._retries_exceeded()
            elif second == 3 * _SECONDS_BETWEEN_INCIDENTS:
                self._sysfs.add_connectx3_pro()
                self._tell("3. A ConnectX-3 Pro is on the PCI bus, and has no RDMA device.")

    def _remote_access_error(self) -> None:
        self._append("storage.log", _DUMP)
        for counter in "req_cqe_error", "req_remote_access_errors":
            self._sysfs.count("mlx5_1", f"hw_counters/{counter}", 1)
        self._tell("1. A storage server logs `got completion with error` and four rows of hex.")

    def _retries_exceeded(self) -> None:
        self._sysfs.count("mlx5_3", "counters/link_downed", 1)
        self._append("acceptance.log", _BANNER + _FAILURE * 2)
        for counter, amount in (
            ("req_cqe_error", 2),
            ("req_transport_retries_exceeded", 2),
            ("local_ack_timeout_err", 14),
        ):
            self._sysfs.count("mlx5_3", f"hw_counters/{counter}", amount)
        self._tell("2. A link drops, and ib_write_bw prints `Failed status 12 ... syndrom 0x81`.")

    def _append(self, name: str, text: str) -> None:
        with (self._logs / name).open("a") as file:
            file.write(text)
