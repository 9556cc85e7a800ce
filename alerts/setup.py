"""Programs that failed before their first request. Any user can print such a line, so none pages."""

from alerts.batch_hosts import NAMED_FRESH, first_seen, unless_named
from alerts.model import AlertRule, Record

_FAILURES = "mlx_setup_last_failure_timestamp_seconds"

RULES: list[Record | AlertRule] = [
    Record(
        "mlx:setup_fresh_failure:timestamp",
        comment="The failures of the last five minutes.",
        expr=f'{first_seen(_FAILURES)}\n{unless_named(_FAILURES)}\nor {NAMED_FRESH}{{failure!=""}}',
    ),
    AlertRule(
        "MlxSetupFailure",
        "warning",
        None,
        comment="""
            NCCL carries on without a device. At NCCL_DEBUG=WARN nothing shows whether it
            found another. So do NVSHMEM, and UCX unless its failure has an errno, as in a job of
            one node. The kernel logs a queue that it refuses although the library that asked goes
            on to try a smaller one.
        """,
        expr="""
            mlx:setup_fresh_failure:timestamp{failure!="gpudirect_unavailable"}
            unless
            mlx:setup_fresh_failure:timestamp{
              producer=~"nccl|nvshmem",
              failure=~"open_device_failed|no_device|verbs_library_missing"
            }
            unless
            mlx:setup_fresh_failure:timestamp{producer="ucx", failure="no_device", errno="unknown"}
            unless
            mlx:setup_fresh_failure:timestamp{producer="mlx5_ib", failure="create_queue_failed"}
        """,
        summary="RDMA set-up failure {failure} on {host}",
        description="""
            {producer} logged {failure} (errno {errno}, device {device}) in source {source}.
            For the likely causes, run `mlx-exporter explain {failure} {errno}`.
        """,
    ),
    Record(
        "mlx:host_active:info",
        expr="group by (job, instance) (mlx_port_state_id >= 4)",
    ),
    AlertRule(
        "MlxSocketFallback",
        "warning",
        None,
        comment="""
            On a host with no working port, sockets are no fault. A central source's own ports say
            nothing of the hosts whose logs it reads, so those hosts are found by name. Matching
            GIDs and LIDs too would double the cost.
        """,
        expr="""
            max without (device, errno) (
              mlx:setup_fresh_failure:timestamp{
                producer="nccl", failure=~"no_device|verbs_library_missing", origin_host=""
              }
              and on (job, instance) mlx:host_active:info
              or
              mlx:setup_fresh_failure:timestamp{
                producer="nccl", failure=~"no_device|verbs_library_missing", origin_host!=""
              }
              and on (origin_host) label_replace(
                mlx_host_address_info{address!~".*:.*"} and on (job, instance) mlx:host_active:info,
                "origin_host", "$1", "address", "(.+)"
              )
            )
        """,
        summary="A job on {host} fell back to sockets",
        description="""
            NCCL logged {failure} in source {source}, although the host has an active RDMA
            port. The job runs, but slowly. Run `ibv_devinfo` inside its container.
        """,
    ),
    AlertRule(
        "MlxGpuDirectUnavailable",
        "info",
        None,
        comment="NCCL logs it for each adapter, and on some platforms at every start.",
        expr="""
            max without (device, errno, producer, source) (
              mlx:setup_fresh_failure:timestamp{failure="gpudirect_unavailable"}
            )
        """,
        summary="GPUDirect RDMA is not available on {host}",
        description="""
            A program could not use GPU memory for RDMA, so it is slower or has stopped. See
            that the peer-memory module is loaded: `lsmod | grep peermem`.
        """,
    ),
]
