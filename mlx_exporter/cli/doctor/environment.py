"""Checks of this process: what would hinder an exporter that is started in the same way."""

import os
import shutil
from collections.abc import Iterator

from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.health.observation import Observation, Problem
from mlx_exporter.host.memlock import has_ipc_lock, in_words, own_limit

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
    if (limit := own_limit().soft) < _ENOUGH_MEMLOCK_BYTES and not has_ipc_lock():
        message = (
            f"This command may lock only {in_words(limit)} of memory, which can stop a probe that "
            "is started in the same way. Jobs have a limit of their own."
        )
        yield Problem(_severity_for_probes(seen), message)


def _severity_for_probes(seen: Observation) -> Severity:
    return "warning" if seen.config.probes or seen.config.responder.enabled else "info"
