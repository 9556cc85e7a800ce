"""Every log format, one module per family of producers. `syntax` says how to write one."""

from mlx_exporter.logs.parse.formats import (
    async_events,
    drivers,
    kernel_consumers,
    mpi,
    nccl,
    nic_events,
    perftest,
    storage,
    training,
    ucx,
    unknown_completions,
    unknown_setup,
    verbs_stack,
)

# Formats that share an anchor are tried in this order, so the commonest come first.
FORMATS = (
    *nccl.FORMATS,
    *ucx.FORMATS,
    *drivers.FORMATS,
    *kernel_consumers.FORMATS,
    *perftest.FORMATS,
    *mpi.FORMATS,
    *storage.FORMATS,
    *training.FORMATS,
    *nic_events.FORMATS,
    *async_events.FORMATS,
    *verbs_stack.FORMATS,
)
# For lines that none of those has read.
FALLBACKS = (*training.FALLBACKS, *unknown_completions.FORMATS, *unknown_setup.FORMATS)

# A completion or set-up failure from one of these producers is on the kernel's own connection.
KERNEL_PRODUCERS = frozenset(row.producer for row in FORMATS if row.is_kernel and row.producer)
