rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-cqe, mlx-setup]

tests:
  - name: a first failure warns its owner for five minutes, and an old one nobody
    interval: 1m
    input_series:
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          failure="modify_qp_failed", errno="ETIMEDOUT", device="mlx5_0", producer="nccl",
          owner="fabric", source="jobs"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="old",
          failure="reg_mr_failed", errno="ENOMEM", device="unknown", producer="ucx", owner="host",
          source="jobs"}
        values: _x10 -7200x20
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxSetupFailure
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, failure: modify_qp_failed,
              errno: ETIMEDOUT, device: mlx5_0, producer: nccl, owner: fabric, source: jobs,
              severity: warning}
            exp_annotations:
              summary: RDMA set-up failure modify_qp_failed on n1
              description: nccl logged modify_qp_failed (errno ETIMEDOUT, device mlx5_0) in
                source jobs. For the likely causes, run `mlx-exporter explain modify_qp_failed
                ETIMEDOUT`.
              runbook: alerts/runbooks.md#mlxsetupfailure
              runbook_url: alerts/runbooks.md#mlxsetupfailure
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 9m, alertname: MlxSetupFailure, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxSetupFailure, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxGpuDirectUnavailable, exp_alerts: []}

  - name: what programs carry on after warns nobody
    interval: 1m
    input_series:
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1", source="jobs",
          failure="no_device", errno="unknown", device="mlx5_8", producer="ucx", owner="host"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1", source="jobs",
          failure="no_device", errno="unknown", device="unknown", producer="nvshmem", owner="host"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1", source="kernel",
          failure="create_queue_failed", errno="unknown", device="mlx5_0", producer="mlx5_ib",
          owner="unknown"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="stopped",
          failure="no_device", errno="ENODEV", device="mlx5_8", producer="ucx", owner="host",
          source="jobs"}
        values: _x10 590x20
      - series: mlx_port_state_id{job="rdma", instance="n1", device="mlx5_0", port="1"}
        values: 4x30
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname=~"MlxSetupFailure|MlxSocketFallback"})
        eval_time: 11m
        exp_samples: [{labels: '{instance="stopped"}', value: 1}]

  - name: sockets are a fault only on a host that has a working port
    interval: 1m
    input_series:
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="up",
          failure="no_device", errno="unknown", device="unknown", producer="nccl", owner="host",
          source="jobs"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="down",
          failure="no_device", errno="unknown", device="unknown", producer="nccl", owner="host",
          source="jobs"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="up",
          failure="open_device_failed", errno="unknown", device="mlx5_59", producer="nccl",
          owner="host", source="jobs"}
        values: _x10 590x20
      - series: mlx_port_state_id{job="rdma", instance="up", device="mlx5_0", port="1"}
        values: 4x30
      - series: mlx_port_state_id{job="rdma", instance="down", device="mlx5_0", port="1"}
        values: 1x30
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxSocketFallback
        exp_alerts:
          - exp_labels: {job: rdma, instance: up, failure: no_device, producer: nccl, owner: host,
              source: jobs, severity: warning}
            exp_annotations:
              summary: A job on up fell back to sockets
              description: NCCL logged no_device in source jobs, although the host has an active
                RDMA port. The job runs, but slowly. Run `ibv_devinfo` inside its container.
              runbook: alerts/runbooks.md#mlxsocketfallback
              runbook_url: alerts/runbooks.md#mlxsocketfallback
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=up
      - {eval_time: 15m, alertname: MlxSocketFallback, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxSetupFailure, exp_alerts: []}

  - name: a central source goes by the ports of the host that logged
    interval: 1m
    input_series:
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", failure="verbs_library_missing", errno="unknown", device="unknown",
          producer="nccl", owner="application", source="all"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="logs",
          origin_host="cpu1", failure="verbs_library_missing", errno="unknown", device="unknown",
          producer="nccl", owner="application", source="all"}
        values: _x10 590x20
      - series: mlx_port_state_id{job="rdma", instance="logs", device="mlx5_0", port="1"}
        values: 4x30
      - series: mlx_port_state_id{job="rdma", instance="n1", device="mlx5_0", port="1"}
        values: 4x30
      - series: mlx_host_address_info{job="rdma", instance="n1", address="gpu1"}
        values: 1x30
      - series: mlx_host_address_info{job="rdma", instance="n2", address="cpu1"}
        values: 1x30
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxSocketFallback
        exp_alerts:
          - exp_labels: {job: rdma, instance: logs, origin_host: gpu1, source: all, producer: nccl,
              failure: verbs_library_missing, owner: application, severity: warning}
            exp_annotations:
              summary: A job on gpu1 fell back to sockets
              description: NCCL logged verbs_library_missing in source all, although the host
                has an active RDMA port. The job runs, but slowly. Run `ibv_devinfo` inside
                its container.
              runbook: alerts/runbooks.md#mlxsocketfallback
              runbook_url: alerts/runbooks.md#mlxsocketfallback
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=logs

  - name: GPUDirect is one notice for a host, however many adapters lack it
    interval: 1m
    input_series:
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1",
          failure="gpudirect_unavailable", errno="unknown", device="mlx5_0", producer="nccl",
          owner="host", source="jobs"}
        values: _x10 590x20
      - series: mlx_setup_last_failure_timestamp_seconds{job="rdma", instance="n1",
          failure="gpudirect_unavailable", errno="unknown", device="mlx5_1", producer="nccl",
          owner="host", source="jobs"}
        values: _x10 590x20
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxGpuDirectUnavailable
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, failure: gpudirect_unavailable, owner: host,
              severity: info}
            exp_annotations:
              summary: GPUDirect RDMA is not available on n1
              description: 'A program could not use GPU memory for RDMA, so it is slower or
                has stopped. See that the peer-memory module is loaded: `lsmod | grep peermem`.'
              runbook: alerts/runbooks.md#mlxgpudirectunavailable
              runbook_url: alerts/runbooks.md#mlxgpudirectunavailable
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 10m, alertname: MlxSetupFailure, exp_alerts: []}
