"""Every log format, one module per family of producers. `syntax` says how to write one."""

from mlx_exporter.logs.parse.formats import (
    drivers,
    events,
    kernel_consumers,
    mpi,
    nccl,
    perftest,
    storage,
    training,
    unknown,
)

# Formats that share an anchor are tried in this order, so the commonest come first.
FORMATS = (
    *nccl.FORMATS,
    *mpi.FORMATS,
    *drivers.FORMATS,
    *kernel_consumers.FORMATS,
    *perftest.FORMATS,
    *storage.FORMATS,
    *training.FORMATS,
    *events.FORMATS,
)
# These are tried only on a line that matched none of `FORMATS`.
FALLBACKS = (*training.FALLBACKS, *unknown.FALLBACKS)

# A completion or set-up failure from one of these producers is on the kernel's own connection.
KERNEL_PRODUCERS = frozenset(row.producer for row in FORMATS if row.is_kernel and row.producer)
