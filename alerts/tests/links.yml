# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: an active port drops
    interval: 1m
    input_series:
      - series: mlx_port_state_id{job="rdma", instance="n1", rack="r1", device="mlx5_0", port="1"}
        values: 4x9 1x170 4x5
    alert_rule_test:
      - {eval_time: 13m, alertname: MlxPortDown, exp_alerts: []}
      - {eval_time: 182m, alertname: MlxPortDown, exp_alerts: []}
      - eval_time: 14m
        alertname: MlxPortDown
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', severity: critical,
              owner: fabric}
            exp_annotations:
              summary: Port 1 of mlx5_0 on n1 is down
              description: The port was active and no longer is, so jobs that use it fail. Drain the host,
                and run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxportdown
              runbook_url: alerts/runbooks.md#mlxportdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a port that stays down is remembered
    interval: 1m
    input_series:
      - series: mlx_port_state_id{job="rdma", instance="n1", rack="r1", device="mlx5_0", port="1"}
        values: 4x9 1x170
    alert_rule_test:
      - eval_time: 170m
        alertname: MlxPortDown
        exp_alerts: *firing

  - name: an uncabled port raises nothing
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_port_state_id{job="rdma", instance="n1", rack="r1", device="mlx5_0", port="1"}
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: a reboot, and ports that are slow to come up, raise nothing
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x4 1x30
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_port_state_id{job="rdma", instance="n1", rack="r1", device="mlx5_0", port="1"}
        values: 4x8 1 stale _x4 2x6 4x20
      - series: mlx_port_link_downed_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0x9 stale _x4 0 1x20
      - series: mlx_found_active_ports{job="rdma", instance="n1", rack="r1", devices="*"}
        values: 1x9 stale _x4 0x6 1x20
      - series: mlx_expected_active_ports{job="rdma", instance="n1", rack="r1", devices="*"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 20m, alertname: MlxLinkDropped, exp_alerts: []}
      - {eval_time: 14m, alertname: MlxExporterDown, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples: []

  - name: a port that does not return from a reboot pages
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x4 1x30
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_port_state_id{job="rdma", instance="n1", rack="r1", device="mlx5_0", port="1"}
        values: 4x9 stale _x4 1x30
    alert_rule_test:
      - {eval_time: 24m, alertname: MlxPortDown, exp_alerts: []}
      - eval_time: 31m
        alertname: MlxPortDown
        exp_alerts: *firing

  - name: MlxPortsMissing follows mlx_found_active_ports
    interval: 1m
    input_series:
      - series: mlx_found_active_ports{job="rdma", instance="n1", rack="r1", devices="*"}
        values: 8x9 7x10
      - series: mlx_expected_active_ports{job="rdma", instance="n1", rack="r1", devices="*"}
        values: 8x20
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxPortsMissing, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxPortsMissing
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, devices: '*', severity: critical,
              owner: fabric}
            exp_annotations:
              summary: n1 has fewer active ports than expected
              description: 'Fewer ports of * are active than `expect` asks for. See
                which is missing: `rdma link`.'
              runbook: alerts/runbooks.md#mlxportsmissing
              runbook_url: alerts/runbooks.md#mlxportsmissing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLinkDropped follows mlx_port_link_downed_total
    interval: 1m
    input_series:
      - series: mlx_port_link_downed_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 2x9 3x10
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkDropped, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxLinkDropped, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxLinkDropped
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, severity: warning,
              owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 went down
              description: 'The link dropped in the last five minutes, and may be back. See
                why: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxlinkdropped
              runbook_url: alerts/runbooks.md#mlxlinkdropped
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLinkFlapping follows mlx_port_link_downed_total
    interval: 1m
    input_series:
      - series: mlx_port_link_downed_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0x11 1x59 2x59 3x20
    alert_rule_test:
      - {eval_time: 130m, alertname: MlxLinkFlapping, exp_alerts: []}
      - eval_time: 135m
        alertname: MlxLinkFlapping
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, severity: critical,
              owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 is flapping
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_0 -m -c`.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a drop that two counters see counts once
    interval: 1m
    input_series:
      - series: mlx_port_link_downed_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0x11 1x19 2x20
      - series: mlx_eth_link_down_events_phy_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          netdev="eth0"}
        values: 0x11 1x19 2x20
    alert_rule_test:
      - {eval_time: 45m, alertname: MlxLinkFlapping, exp_alerts: []}

  - name: MlxLinkDamaged follows mlx_port_symbol_error_total
    interval: 1m
    input_series:
      - series: mlx_port_symbol_error_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0+1x69 500x9
    alert_rule_test:
      - {eval_time: 69m, alertname: MlxLinkDamaged, exp_alerts: []}
      - eval_time: 72m
        alertname: MlxLinkDamaged
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', counter: symbol_error,
              severity: critical, owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 corrupts or overruns
              description: 'symbol_error grew by more than a sound link allows. Check the cable
                and transceivers: `sudo mlxlink -d mlx5_0 -m -c`.'
              runbook: alerts/runbooks.md#mlxlinkdamaged
              runbook_url: alerts/runbooks.md#mlxlinkdamaged
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLinkDamaged follows mlx_port_local_link_integrity_errors_total
    interval: 1m
    input_series:
      - series: mlx_port_local_link_integrity_errors_total{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1"}
        values: 3x9 4x9
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkDamaged, exp_alerts: []}
      - eval_time: 12m
        alertname: MlxLinkDamaged
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', counter: local_link_integrity_errors,
              severity: critical, owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 corrupts or overruns
              description: 'local_link_integrity_errors grew by more than a sound link allows.
                Check the cable and transceivers: `sudo mlxlink -d mlx5_0 -m -c`.'
              runbook: alerts/runbooks.md#mlxlinkdamaged
              runbook_url: alerts/runbooks.md#mlxlinkdamaged
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLinkErrors follows mlx_port_rcv_errors_total
    interval: 1m
    input_series:
      - series: mlx_port_rcv_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0+60x9 2000+2000x9
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxLinkErrors
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', counter: port_rcv_errors,
              severity: warning, owner: fabric}
            exp_annotations:
              summary: Physical errors on mlx5_0 of n1
              description: 'port_rcv_errors shows that the link retrains or receives damaged
                data. Check the cable and transceivers: `sudo mlxlink -d mlx5_0 -m -c`.'
              runbook: alerts/runbooks.md#mlxlinkerrors
              runbook_url: alerts/runbooks.md#mlxlinkerrors
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLinkErrors follows mlx_eth_rx_pcs_symbol_err_phy_total
    interval: 1m
    input_series:
      - series: mlx_eth_rx_pcs_symbol_err_phy_total{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", netdev="eth0"}
        values: 0+10x9 200+200x9
      - series: mlx_port_rate_bytes_per_second{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 50000000000x20
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxLinkErrors
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, netdev: eth0,
              counter: eth_rx_pcs_symbol_err_phy, severity: warning, owner: fabric}
            exp_annotations:
              summary: Physical errors on mlx5_0 of n1
              description: 'eth_rx_pcs_symbol_err_phy shows that the link retrains or receives
                damaged data. Check the cable and transceivers: `sudo mlxlink -d mlx5_0 -m -c`.'
              runbook: alerts/runbooks.md#mlxlinkerrors
              runbook_url: alerts/runbooks.md#mlxlinkerrors
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxCounterSaturated follows mlx_port_saturated
    interval: 1m
    input_series:
      - series: mlx_port_saturated{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1", counter="symbol_error"}
        values: 0x4 1x20
      - series: mlx_port_saturated{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1", counter="port_xmit_wait"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 19m, alertname: MlxCounterSaturated, exp_alerts: []}
      - eval_time: 20m
        alertname: MlxCounterSaturated
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', counter: symbol_error,
              severity: info, owner: fabric}
            exp_annotations:
              summary: symbol_error of mlx5_0 on n1 is stuck at its ceiling
              description: 'The counter hides new errors. Find their cause, then reset it: `sudo
                perfquery -R -C mlx5_0 -P 1`.'
              runbook: alerts/runbooks.md#mlxcountersaturated
              runbook_url: alerts/runbooks.md#mlxcountersaturated
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding slow_link lasts
    interval: 1m
    input_series:
      - series: mlx_finding_info{job="rdma", instance="n1", rack="r1", check="slow_link",
          level="warning", pci_address="0000:10:00.0", device="mlx5_0"}
        values: 1x11 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkSlow, exp_alerts: []}
      - {eval_time: 12m, alertname: MlxLinkSlow, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxLinkSlow
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: slow_link, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 is slower than it should be
              description: It runs below the configured rate, below its like on this host, or
                on one lane. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxlinkslow
              runbook_url: alerts/runbooks.md#mlxlinkslow
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding no_subnet_manager lasts
    interval: 1m
    input_series:
      - series: mlx_finding_info{job="rdma", instance="n1", rack="r1", check="no_subnet_manager",
          level="warning", pci_address="0000:10:00.0", device="mlx5_0"}
        values: 1x16 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxPortUnusable, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxPortUnusable, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxPortUnusable
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: no_subnet_manager, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: fabric}
            exp_annotations:
              summary: mlx5_0 on n1 has a link and is not configured
              description: The port lacks a subnet manager or a routable GID (no_subnet_manager).
                Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxportunusable
              runbook_url: alerts/runbooks.md#mlxportunusable
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxPacketLoss follows mlx_hw_local_ack_timeout_err_total
    interval: 1m
    input_series:
      - series: mlx_hw_local_ack_timeout_err_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: 0+30x9 600+600x12
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxPacketLoss, exp_alerts: []}
      - eval_time: 18m
        alertname: MlxPacketLoss
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', counter: hw_local_ack_timeout_err,
              severity: warning, owner: fabric}
            exp_annotations:
              summary: mlx5_0 on n1 loses packets
              description: 'hw_local_ack_timeout_err shows steady discards or retransmissions.
                Watch it: `rdma statistic show link mlx5_0/1`.'
              runbook: alerts/runbooks.md#mlxpacketloss
              runbook_url: alerts/runbooks.md#mlxpacketloss
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxCongestion follows mlx_eth_rx_pause_duration_seconds_total
    interval: 1m
    input_series:
      - series: mlx_eth_rx_pause_duration_seconds_total{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", netdev="eth0", priority="3"}
        values: 0+1x19 30+10x20
    alert_rule_test:
      - {eval_time: 19m, alertname: MlxCongestion, exp_alerts: []}
      - eval_time: 35m
        alertname: MlxCongestion
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, netdev: eth0,
              priority: '3', direction: rx, severity: warning, owner: fabric}
            exp_annotations:
              summary: eth0 on n1 is often paused
              description: 'Priority 3 is paused over 5% of the time (rx: rx is by the network,
                tx by this host). Run `ethtool -S eth0 | grep pause`.'
              runbook: alerts/runbooks.md#mlxcongestion
              runbook_url: alerts/runbooks.md#mlxcongestion
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxPauseStorm follows mlx_eth_tx_pause_duration_seconds_total
    interval: 1m
    input_series:
      - series: mlx_eth_tx_pause_duration_seconds_total{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", netdev="eth0", priority="3"}
        values: 0+10x9 150+55x12
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxPauseStorm, exp_alerts: []}
      - eval_time: 18m
        alertname: MlxPauseStorm
        exp_alerts: &firing_2
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, netdev: eth0,
              severity: critical, owner: fabric}
            exp_annotations:
              summary: PFC pause storm on eth0 (mlx5_0) of n1
              description: 'Traffic is paused over half of the time, or the adapter gave up
                pausing the network. See who pauses whom: `ethtool -S eth0 | grep pause`.'
              runbook: alerts/runbooks.md#mlxpausestorm
              runbook_url: alerts/runbooks.md#mlxpausestorm
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxPauseStorm follows mlx_eth_tx_pause_storm_error_events_total
    interval: 1m
    input_series:
      - series: mlx_eth_tx_pause_storm_error_events_total{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", netdev="eth0"}
        values: 0x9 1x9
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxPauseStorm, exp_alerts: []}
      - eval_time: 12m
        alertname: MlxPauseStorm
        exp_alerts: *firing_2
