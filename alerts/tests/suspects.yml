# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: a dead peer, blamed by two addresses, is the only alert until it is back
    interval: 1m
    input_series:
      - &n1_up
        series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x8 0x50 1x9
      - &n1_exporter_build
        series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - &n1_host_address
        series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x8 stale
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="lid:7"}
        values: 1x8 stale
      - &n2_cqe_last_error
        series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - &n2_cqe_errors
        series: mlx_cqe_errors_total{job="rdma", instance="n2", rack="r2", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - &n3_cqe_last_error
        series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - &n3_cqe_errors
        series: mlx_cqe_errors_total{job="rdma", instance="n3", rack="r3", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - &n2_cqe_peer_last_error
        series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="192.0.2.1"}
        values: _x10 590x50
      - &n3_cqe_peer_last_error
        series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          peer="192.0.2.1"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="lid:7"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          peer="lid:7"}
        values: _x10 590x50
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqePeerDown, exp_alerts: []}
      - {eval_time: 61m, alertname: MlxCqePeerDown, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqePeerDown
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: critical, owner: fabric}
            exp_annotations:
              summary: n1 is down, and its peers' RDMA requests fail
              description: 2 of its peers got no acknowledgement from it, and it no longer answers
                scrapes or has lost a port. Their own alerts are held back. See if it is alive,
                then run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqepeerdown
              runbook_url: alerts/runbooks.md#mlxcqepeerdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - eval_time: 55m
        alertname: MlxCqePeerDown
        exp_alerts: *firing
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="MlxCqePeerDown", instance="n1"}'
            value: 1

  - name: victims that go on failing stay held back
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590+60x50
      - series: mlx_cqe_errors_total{job="rdma", instance="n2", rack="r2", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50+50x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="192.0.2.1"}
        values: _x10 590+60x50
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590+60x50
      - series: mlx_cqe_errors_total{job="rdma", instance="n3", rack="r3", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50+50x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          peer="192.0.2.1"}
        values: _x10 590+60x50
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", severity="critical"})
        eval_time: 58m
        exp_samples:
          - labels: '{alertname="MlxCqePeerDown", instance="n1"}'
            value: 1

  - name: a peer that is no longer a target is still named
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x8 stale
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x8 stale
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqePeerDown
        exp_alerts: *firing
      - {eval_time: 21m, alertname: MlxCqePeerDown, exp_alerts: []}

  - name: a peer that lost its port pages, and is not called down
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x9 540x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x13 540x16
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqePeerDown
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: critical, owner: fabric}
            exp_annotations:
              summary: n1 has lost mlx5_0, and its peers' RDMA requests fail
              description: 2 of its peers got no acknowledgement from it, and it no longer answers
                scrapes or has lost a port. Their own alerts are held back. See if it is alive,
                then run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqepeerdown
              runbook_url: alerts/runbooks.md#mlxcqepeerdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 10m, alertname: MlxCqePeerSuspect, exp_alerts: []}

  - name: a crashed job on a live host only warns, once
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqePeerSuspect, exp_alerts: []}
      - {eval_time: 21m, alertname: MlxCqePeerSuspect, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqePeerSuspect
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: warning, owner: fabric}
            exp_annotations:
              summary: Several hosts blame n1 for RDMA timeouts
              description: 2 hosts got no acknowledgement from n1, which is up. A process on
                it may have crashed. Their own alerts are held back. Read its job's log, then
                run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqepeersuspect
              runbook_url: alerts/runbooks.md#mlxcqepeersuspect
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 19m, alertname: MlxCqePeerFailing, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="MlxCqePeerSuspect", instance="n1"}'
            value: 1

  - name: a live host that is blamed again and again pages
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="192.0.2.1"}
        values: 0+60x30
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          peer="192.0.2.1"}
        values: 0+60x30
    alert_rule_test:
      - {eval_time: 20m, alertname: MlxCqePeerFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: MlxCqePeerFailing
        exp_alerts: &firing_2
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: critical, owner: fabric}
            exp_annotations:
              summary: n1 keeps failing its peers' RDMA requests
              description: 2 hosts got no acknowledgement from n1. This lasts or recurs, or
                its link shows faults. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqepeerfailing
              runbook_url: alerts/runbooks.md#mlxcqepeerfailing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a live host with a bad link pages at once
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="link_errors", level="warning",
          counter="port_rcv_errors"}
        values: _x9 540x4 stale
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqePeerFailing
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: critical, owner: fabric}
            exp_annotations:
              summary: n1 keeps failing its peers' RDMA requests on mlx5_0
              description: 2 hosts got no acknowledgement from n1. This lasts or recurs, or
                its link shows faults. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqepeerfailing
              runbook_url: alerts/runbooks.md#mlxcqepeerfailing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: victims that blame each other are no suspects
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
      - series: up{job="rdma", instance="n2", rack="r2"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n2", rack="r2"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n2", rack="r2", address="192.0.2.2"}
        values: 1x90
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", rack="r3",
          peer="192.0.2.2"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n4", rack="r4",
          peer="192.0.2.2"}
        values: _x10 590x50
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="MlxCqePeerDown", instance="n1"}'
            value: 1

  - name: a victim's other errors are not held back
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          device="mlx5_0", status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88",
          owner="application", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n2", rack="r2", device="mlx5_0",
          status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88", owner="application",
          producer="nccl", source="jobs"}
        values: _x10 50x40
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeError
        exp_alerts:
          - exp_labels: {job: rdma, instance: n2, rack: r2, device: mlx5_0, status: rem_access_err,
              syndrome: '0x13', vendor_syndrome: '0x88', owner: application, producer: nccl,
              source: jobs, severity: warning}
            exp_annotations:
              summary: RDMA completion error rem_access_err on n2
              description: The fabric delivered the request, and the peer refused its key, range
                or rights. nccl logged status rem_access_err (syndrome 0x13, vendor syndrome
                0x88, device mlx5_0). Run `mlx-exporter decode` on the log of source jobs for
                the cause and what to check first.
              runbook: alerts/runbooks.md#mlxcqeerror
              runbook_url: alerts/runbooks.md#mlxcqeerror
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n2

  - name: a dead host needs only one accuser
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - *n2_cqe_last_error
      - *n2_cqe_peer_last_error
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="MlxCqePeerDown", instance="n1"}'
            value: 1

  - name: a host that is restarted or retired minutes after one accusation is not dead
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x13 0x2 stale
      - *n1_exporter_build
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x13 stale
      - *n2_cqe_peer_last_error
    alert_rule_test:
      - {eval_time: 15m, alertname: MlxCqePeerDown, exp_alerts: []}
      - {eval_time: 19m, alertname: MlxCqePeerDown, exp_alerts: []}

  - name: one host is not several, by however many addresses
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - *n1_exporter_build
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="lid:7"}
        values: 1x90
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n2", rack="r2", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="192.0.2.1"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="lid:7"}
        values: _x10 590x50
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqePeerDown, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqeError
        exp_alerts:
          - exp_labels: {job: rdma, instance: n2, rack: r2, device: mlx5_0, status: retry_exc_err,
              syndrome: '0x15', vendor_syndrome: '0x81', owner: fabric, producer: nccl, source: jobs,
              severity: warning}
            exp_annotations:
              summary: RDMA completion error retry_exc_err on n2
              description: The peer never acknowledged, and the adapter gave up retrying. nccl
                logged status retry_exc_err (syndrome 0x15, vendor syndrome 0x81, device mlx5_0).
                Run `mlx-exporter decode` on the log of source jobs for the cause and what to
                check first.
              runbook: alerts/runbooks.md#mlxcqeerror
              runbook_url: alerts/runbooks.md#mlxcqeerror
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n2

  - name: a host does not blame itself
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="192.0.2.1"}
        values: 1x90
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          peer="192.0.2.1"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", rack="r2",
          peer="192.0.2.1"}
        values: _x10 590x50
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqePeerSuspect, exp_alerts: []}

  - name: an address that two hosts claim names nobody
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - series: mlx_host_address_info{job="rdma", instance="n4", rack="r4", address="192.0.2.1"}
        values: 1x90
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqePeerDown, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxCqePeerSuspect, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxCqeUnknownPeer, exp_alerts: []}

  - name: the hosts of a central source count one by one
    interval: 1m
    input_series:
      - *n1_up
      - *n1_exporter_build
      - *n1_host_address
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n9", rack="r9",
          peer="192.0.2.1", origin_host="gpu2"}
        values: _x10 590x50
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n9", rack="r9",
          peer="192.0.2.1", origin_host="gpu3"}
        values: _x10 590x50
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqePeerDown
        exp_alerts: *firing

  - name: a peer without an exporter is named by its address
    interval: 1m
    input_series:
      - *n2_cqe_last_error
      - *n2_cqe_errors
      - *n3_cqe_last_error
      - *n3_cqe_errors
      - *n2_cqe_peer_last_error
      - *n3_cqe_peer_last_error
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqeUnknownPeer, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqeUnknownPeer
        exp_alerts:
          - exp_labels: {peer: 192.0.2.1, severity: warning, owner: fabric}
            exp_annotations:
              summary: Several hosts blame 192.0.2.1 for RDMA timeouts
              description: '2 hosts got no acknowledgement from 192.0.2.1, an address that no
                exporter has claimed in the last 30 minutes. Find its host: `getent hosts`,
                or `ibnetdiscover` for a LID.'
              runbook: alerts/runbooks.md#mlxcqeunknownpeer
              runbook_url: alerts/runbooks.md#mlxcqeunknownpeer
              dashboard_url: http://localhost:3000/d/mlx-cqe
