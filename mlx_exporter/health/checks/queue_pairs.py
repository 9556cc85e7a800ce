"""Queue pairs that stay in ERR. A job can put its own there, so this is no part of the verdict."""

from collections.abc import Iterator

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.host.snapshot import Snapshot


def check(snapshot: Snapshot) -> Iterator[Finding]:
    for device, job, amount in snapshot.stuck:
        whose = f" of {job}" if job else ""
        yield Finding(
            "stuck_queue_pairs",
            "info",
            f"Queue pairs{whose} that stay in the error state: {amount:,}. Their program may hang.",
            f"See whose they are: `rdma resource show qp link {device} state ERR`.",
            device,
        )
