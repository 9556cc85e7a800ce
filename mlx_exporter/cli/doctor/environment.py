"""Checks of this process: what would hinder an exporter that is started in the same way."""

import os
import resource
import shutil
from collections.abc import Iterator

from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.health.observation import Observation, Problem
from mlx_exporter.host.sysfs import read_text

_CAP_IPC_LOCK = 1 << 14
# Comfortably above what a probe pins, and what distributions allow by default.
_ENOUGH_MEMLOCK_BYTES = 64 * 1024 * 1024


def kernel_log(seen: Observation) -> Iterator[Problem]:
    for path in (log.path for log in seen.config.logs if isinstance(log, KmsgLog)):
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except OSError as error:
            yield Problem(
                "warning",
                f"{path} cannot be read ({error.strerror}), so kernel errors would be missed.",
            )


def perftest_missing(seen: Observation) -> Iterator[Problem]:
    programs = {f"ib_{probe.test}" for probe in seen.config.probes} or {"ib_write_bw"}
    if missing := sorted(name for name in programs if not shutil.which(name)):
        message = f"{', '.join(missing)} is not on PATH, so probes cannot run."
        yield Problem(_severity_for_probes(seen), message)


def memlock(seen: Observation) -> Iterator[Problem]:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if 0 <= limit < _ENOUGH_MEMLOCK_BYTES and not _capabilities() & _CAP_IPC_LOCK:
        message = f"Locked memory is limited to {limit // 1024:,} KiB, which can stop a probe."
        yield Problem(_severity_for_probes(seen), message)


def _severity_for_probes(seen: Observation) -> Severity:
    return "warning" if seen.config.probes or seen.config.responder.enabled else "info"


def _capabilities() -> int:
    status = read_text("/proc/self/status") or ""
    return int(status.partition("CapEff:")[2].partition("\n")[0] or "0", 16)
