# Programs that failed before their first request. Any user can print such a line, so none pages.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-setup
    rules:
      # The failures of the last five minutes.
      - record: mlx:setup_fresh_failure:timestamp
        expr: |
          mlx_setup_last_failure_timestamp_seconds > time() - 3600
          unless mlx_setup_last_failure_timestamp_seconds
            == last_over_time(mlx_setup_last_failure_timestamp_seconds[1h] offset 5m)
          unless on (job, instance, origin_host) (
            mlx_setup_last_failure_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
            unless on (job, instance, origin_host) mlx:origin_unknown:info
          )
          or mlx:named_fresh_fault:timestamp{failure!=""}

      # NCCL carries on without a device. At NCCL_DEBUG=WARN nothing shows whether it found another. So do
      # NVSHMEM, and UCX unless its failure has an errno, as in a job of one node. The kernel logs a queue
      # that it refuses although the library that asked goes on to try a smaller one.
      - alert: MlxSetupFailure
        expr: |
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
        labels: {severity: warning}
        annotations:
          runbook: alerts/runbooks.md#mlxsetupfailure
          summary: >-
            RDMA set-up failure {{ $labels.failure }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ $labels.producer }} logged {{ $labels.failure }} (errno {{ $labels.errno }}, device
            {{ $labels.device }}) in source {{ $labels.source }}. For the likely causes, run `mlx-exporter
            explain {{ $labels.failure }} {{ $labels.errno }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxsetupfailure
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - record: mlx:host_active:info
        expr: |
          group by (job, instance) (mlx_port_state_id >= 4)

      # On a host with no working port, sockets are no fault. A central source's own ports say nothing of
      # the hosts whose logs it reads, so those hosts are found by name. Matching GIDs and LIDs too would
      # double the cost.
      - alert: MlxSocketFallback
        expr: |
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
        labels: {severity: warning}
        annotations:
          runbook: alerts/runbooks.md#mlxsocketfallback
          summary: >-
            A job on {{ or $labels.origin_host $labels.instance }} fell back to sockets
          description: >-
            NCCL logged {{ $labels.failure }} in source {{ $labels.source }}, although the host has an active
            RDMA port. The job runs, but slowly. Run `ibv_devinfo` inside its container.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxsocketfallback
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # NCCL logs it for each adapter, and on some platforms at every start.
      - alert: MlxGpuDirectUnavailable
        expr: |
          max without (device, errno, producer, source) (
            mlx:setup_fresh_failure:timestamp{failure="gpudirect_unavailable"}
          )
        labels: {severity: info}
        annotations:
          runbook: alerts/runbooks.md#mlxgpudirectunavailable
          summary: >-
            GPUDirect RDMA is not available on {{ or $labels.origin_host $labels.instance }}
          description: >-
            A program could not use GPU memory for RDMA, so it is slower or has stopped. See that the
            peer-memory module is loaded: `lsmod | grep peermem`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxgpudirectunavailable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
