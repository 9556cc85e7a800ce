"""Whether a probe would disturb someone's work."""

import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from mlx_exporter.config.probes import Busy
from mlx_exporter.host.sysfs import class_folder, read_text
from mlx_exporter.host.values import parse_integer
from mlx_exporter.probes.result import AbandonedError, End, Skip

_SAMPLE_SECONDS = 1


def require_idle(sysfs: Path, ends: Sequence[End], limits: Busy) -> None:
    """Blocks for a second. A GPU job can leave the CPUs idle, so the ports are watched too."""
    before, started = [_traffic(sysfs, end) for end in ends], time.monotonic()
    if psutil.cpu_percent(interval=_SAMPLE_SECONDS) / 100 > limits.cpu_ratio:
        raise AbandonedError(Skip.CPU_BUSY)
    for end, earlier in zip(ends, before, strict=True):
        later = _traffic(sysfs, end)
        moved = max((later[key] - earlier[key] for key in later.keys() & earlier), default=0)
        capacity = (end.data_bytes_per_second or 0) * (time.monotonic() - started)
        if capacity and moved / capacity > limits.port_ratio:
            raise AbandonedError(Skip.PORT_BUSY)


def _traffic(sysfs: Path, end: End) -> dict[str, int]:
    """Bytes so far. The port's counters miss TCP, and the netdev's miss RDMA."""
    port = f"{class_folder(sysfs)}/{end.device}/ports/{end.port}"
    scales = {
        path: 4
        for name in ("port_xmit_data", "port_rcv_data")
        for path in (f"{port}/counters/{name}", f"{port}/counters_ext/{name}_64")
    }
    if end.netdev:
        scales |= {f"{sysfs}/class/net/{end.netdev}/statistics/{d}_bytes": 1 for d in ("rx", "tx")}
    values = {path: parse_integer(read_text(path)) for path in scales}
    return {path: value * scales[path] for path, value in values.items() if value is not None}
