"""What would blind or block an exporter that is started as this process was."""

import os
import resource
import shutil
from collections.abc import Iterator

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.config.schema import Config
from mlx_exporter.host.sysfs import read_text

_CAP_IPC_LOCK = 1 << 14
# Comfortably above what a probe pins, and what distributions allow by default.
_ENOUGH_MEMLOCK_BYTES = 64 * 1024 * 1024


def check_environment(config: Config) -> Iterator[Finding]:
    for log in config.logs:
        if isinstance(log, KmsgLog):
            yield from _kernel_log(log.path)
    severity: Severity = "warning" if config.probes or config.responder.enabled else "info"
    programs = {f"ib_{probe.test}" for probe in config.probes} or {"ib_write_bw"}
    if missing := sorted(name for name in programs if not shutil.which(name)):
        message = f"{', '.join(missing)} is not on PATH, so probes cannot run."
        yield Finding("perftest_missing", severity, message, "Install the perftest package.")
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if 0 <= limit < _ENOUGH_MEMLOCK_BYTES and not _capabilities() & _CAP_IPC_LOCK:
        yield Finding(
            "memlock",
            severity,
            f"Locked memory is limited to {limit // 1024:,} KiB, which can stop a probe.",
            "Set LimitMEMLOCK=infinity in the unit, or: `ulimit -l unlimited`.",
        )


def _kernel_log(path: str) -> Iterator[Finding]:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        yield Finding(
            "kernel_log",
            "warning",
            f"{path} cannot be read ({error.strerror}), so the kernel's errors would be missed.",
            "Run as root or with CAP_SYSLOG. A container needs the device itself, too.",
        )


def _capabilities() -> int:
    status = read_text("/proc/self/status") or ""
    return int(status.partition("CapEff:")[2].partition("\n")[0] or "0", 16)
