# What alerts say of switches, cables and jobs, and the alerts on those facts.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: a page has its facts in the round in which it fires
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="plain", device="mlx5_2",
          port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_link_over_threshold{job="rdma", instance="plain", device="mlx5_2", port="1",
          check="link_flapping", counter="link_downed"}
        values: _ 3
      - series: mlx_port_neighbor_info{job="rdma", instance="plain", device="mlx5_2", port="1",
          switch="MF0;leaf12:MQM9700/U1", switch_id="0x12", switch_port="17"}
        values: 1x1
      - series: mlx_cable_info{job="rdma", instance="plain", device="mlx5_2", port="1",
          serial_number="SN123"}
        values: 1x1
      - series: mlx_job_info{job="rdma", instance="plain", device="mlx5_2", hpc_job="7002",
          namespace="slurm", pod="worker-1"}
        values: 1x1
      - series: mlx_job_info{job="rdma", instance="plain", device="mlx5_3", hpc_job="7003"}
        values: 1x1
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="unmanaged",
          device="mlx5_2", port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_link_over_threshold{job="rdma", instance="unmanaged", device="mlx5_2", port="1",
          check="link_flapping", counter="link_downed"}
        values: _ 3
      - series: mlx_port_neighbor_info{job="rdma", instance="unmanaged", device="mlx5_2", port="1",
          switch="Quantum Mellanox Technologies", switch_id="0x13", switch_port="1"}
        values: 1x1
      - series: mlx_job_info{job="rdma", instance="unmanaged", device="mlx5_2", namespace="ml",
          pod="train-0"}
        values: 1x1
      - series: mlx_job_info{job="rdma", instance="unmanaged", device="mlx5_2", namespace="monitoring"}
        values: 1x1
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="bond", device="mlx5_2",
          port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_link_over_threshold{job="rdma", instance="bond", device="mlx5_2", port="1",
          check="link_flapping", counter="link_downed"}
        values: _ 3
      - series: mlx_port_neighbor_info{job="rdma", instance="bond", device="mlx5_2", port="1",
          netdev="eth0", switch="leaf1", switch_id="a", switch_port="swp17"}
        values: 1x1
      - series: mlx_port_neighbor_info{job="rdma", instance="bond", device="mlx5_2", port="1",
          netdev="eth1", switch_id="02:00:00:00:00:0b", switch_port="Ethernet1/1"}
        values: 1x1
      - series: mlx_cable_info{job="rdma", instance="bond", device="mlx5_2", port="1", netdev="eth1",
          serial_number="SN2"}
        values: 1x1
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="dual", device="mlx5_2",
          port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_link_over_threshold{job="rdma", instance="dual", device="mlx5_2", port="1",
          check="link_flapping", counter="link_downed"}
        values: _ 3
      - series: mlx_port_state_id{job="rdma", instance="dual", device="mlx5_2", port="2"}
        values: 4x1
      - series: mlx_cable_info{job="rdma", instance="dual", device="mlx5_2", port="1",
          serial_number="SN1"}
        values: 1x1
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="hostile", device="mlx5_2",
          port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_link_over_threshold{job="rdma", instance="hostile", device="mlx5_2", port="1",
          check="link_flapping", counter="link_downed"}
        values: _ 3
      - series: mlx_port_neighbor_info{job="rdma", instance="hostile", device="mlx5_2", port="1",
          switch="<!here>`id`$(id)", switch_id="a", switch_port="http://x"}
        values: 1x1
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="shared", device="mlx5_2",
          port="1", check="link_flapping", counter="link_downed", level="critical"}
        values: _ 60
      - series: mlx_job_info{job="rdma", instance="shared", device="mlx5_2", hpc_job="1"}
        values: 4x1
      - series: mlx_job_info{job="rdma", instance="shared", device="mlx5_2", hpc_job="2"}
        values: 3x1
      - series: mlx_job_info{job="rdma", instance="shared", device="mlx5_2", hpc_job="3"}
        values: 2x1
      - series: mlx_job_info{job="rdma", instance="shared", device="mlx5_2", hpc_job="4"}
        values: 1x1
    # The jobs' values only make the choice of three certain. The host `shared` has
    # `collectors.findings: false`, so it exports no count of its drops.
    alert_rule_test:
      - eval_time: 1m
        alertname: MlxLinkFlapping
        exp_alerts:
          - exp_labels: {job: rdma, instance: plain, device: mlx5_2, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on plain is flapping, leaf12 port 17, cable SN123, job 7002'
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=plain
          - exp_labels: {job: rdma, instance: unmanaged, device: mlx5_2, severity: critical, owner:
              fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on unmanaged is flapping, 0x13 port 1, pod ml/train-0'
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=unmanaged
          - exp_labels: {job: rdma, instance: bond, device: mlx5_2, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on bond is flapping, 02:00:00:00:00:0b port Ethernet1/1 via
                eth1, leaf1 port swp17 via eth0, cable SN2 via eth1'
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=bond
          - exp_labels: {job: rdma, instance: dual, device: mlx5_2, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on dual is flapping, cable SN1 via port 1'
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=dual
          - exp_labels: {job: rdma, instance: hostile, device: mlx5_2, severity: critical, owner:
              fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on hostile is flapping, --here--id---id- port http:-x'
              description: 'The link dropped 3 times lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=hostile
          - exp_labels: {job: rdma, instance: shared, device: mlx5_2, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'The link of mlx5_2 on shared is flapping, job 1 exposed, job 2 exposed, job 3
                exposed, and more'
              description: 'The link dropped repeatedly lately. Drain the host, and check its cable and
                transceivers: `sudo mlxlink -d mlx5_2 -m -c`. After the repair, run `sudo mlx-exporter
                repaired mlx5_2` on the host.'
              runbook: alerts/runbooks.md#mlxlinkflapping
              runbook_url: alerts/runbooks.md#mlxlinkflapping
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=shared

  - name: a device that vanishes keeps its facts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_2",
          check="adapter_vanished", level="warning"}
        values: _ 60x4 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_2",
          check="adapter_vanished", level="critical"}
        values: _x6 60x1
      - series: mlx_cable_info{job="rdma", instance="n1", device="mlx5_2", port="1",
          serial_number="SN123"}
        values: 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: MlxAdapterVanished
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, device: mlx5_2, severity: critical, owner: host}
            exp_annotations:
              summary: 'mlx5_2 has vanished from n1, cable SN123'
              description: 'No guest or container has it. See if the adapter is still on the bus:
                `lspci -d 15b3:`.'
              runbook: alerts/runbooks.md#mlxadaptervanished
              runbook_url: alerts/runbooks.md#mlxadaptervanished
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a lost port's page has its facts, and speaks for its job's queue pairs on every host
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1"}
        values: 1x4
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_2",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x3
      - series: mlx_host_address_info{job="rdma", instance="n1", address="192.0.2.1"}
        values: 1x4
      - series: mlx_port_neighbor_info{job="rdma", instance="n1", device="mlx5_2", port="1",
          switch="MF0;leaf12:MQM9700/U1", switch_id="0x12", switch_port="17"}
        values: 1x4
      - series: mlx_job_info{job="rdma", instance="n1", device="mlx5_2", hpc_job="7002"}
        values: 1x4
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n2", peer="192.0.2.1"}
        values: _ 60x3
      - series: mlx_cqe_peer_last_error_timestamp_seconds{job="rdma", instance="n3", peer="192.0.2.1"}
        values: _ 60x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n1", device="mlx5_2"}
        values: _ 8x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n2", device="mlx5_2"}
        values: _ 8x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n4", device="mlx5_2", hpc_job="7002"}
        values: _ 8x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n5", device="mlx5_2", hpc_job="7003"}
        values: _ 8x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n6", device="mlx5_2", namespace="ml",
          pod="train-0"}
        values: _ 8x3
      - series: mlx_queue_pairs_in_error{job="rdma", instance="n7", device="mlx5_2",
          namespace="monitoring"}
        values: _ 8x3
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n5", device="mlx5_2",
          check="stuck_queue_pairs", level="info"}
        values: _ 60x3
      - series: mlx_cable_info{job="rdma", instance="n5", device="mlx5_2", port="1",
          serial_number="SN5"}
        values: 1x4
      - series: mlx_job_info{job="rdma", instance="n5", device="mlx5_2", hpc_job="7003"}
        values: 1x4
    alert_rule_test:
      - eval_time: 1m
        alertname: MlxCqePeerDown
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'n1 has lost mlx5_2, and its peers'' RDMA requests fail; mlx5_2, leaf12 port 17,
                job 7002'
              description: '2 of its peers got no acknowledgement from it, and it no longer answers
                scrapes or has lost a port. Their own alerts are held back. See if it is alive, then run
                `mlx-exporter doctor --url n1`.'
              runbook: alerts/runbooks.md#mlxcqepeerdown
              runbook_url: alerts/runbooks.md#mlxcqepeerdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 2m, alertname: MlxQueuePairsStuck, exp_alerts: []}
      - eval_time: 3m
        alertname: MlxQueuePairsStuck
        exp_alerts:
          - exp_labels: {job: rdma, instance: n5, device: mlx5_2, hpc_job: "7003", severity: warning,
              owner: unknown}
            exp_annotations:
              summary: 'Queue pairs of job 7003 are stuck on mlx5_2 of n5, cable SN5'
              description: '8 of them stay in the error state, so their program may hang without a word.
                It can cause this itself. See whose they are: `rdma resource show qp link mlx5_2 state
                ERR`.'
              runbook: alerts/runbooks.md#mlxqueuepairsstuck
              runbook_url: alerts/runbooks.md#mlxqueuepairsstuck
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n5
          - exp_labels: {job: rdma, instance: n6, device: mlx5_2, namespace: ml, pod: train-0, severity:
              warning, owner: unknown}
            exp_annotations:
              summary: 'Queue pairs of pod ml/train-0 are stuck on mlx5_2 of n6'
              description: '8 of them stay in the error state, so their program may hang without a word.
                It can cause this itself. See whose they are: `rdma resource show qp link mlx5_2 state
                ERR`.'
              runbook: alerts/runbooks.md#mlxqueuepairsstuck
              runbook_url: alerts/runbooks.md#mlxqueuepairsstuck
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n6
          - exp_labels: {job: rdma, instance: n7, device: mlx5_2, namespace: monitoring, severity:
              warning, owner: unknown}
            exp_annotations:
              summary: 'Queue pairs are stuck on mlx5_2 of n7'
              description: '8 of them stay in the error state, so their program may hang without a word.
                It can cause this itself. See whose they are: `rdma resource show qp link mlx5_2 state
                ERR`.'
              runbook: alerts/runbooks.md#mlxqueuepairsstuck
              runbook_url: alerts/runbooks.md#mlxqueuepairsstuck
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n7

  - name: a switch's page names it, and a rail's names the switches that are known
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_2",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_port_neighbor_info{job="rdma", instance="n1", device="mlx5_2", port="1",
          switch="MF0;leaf12:MQM9700/U1", switch_id="0x12", switch_port="1"}
        values: 1x3
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", device="mlx5_2",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_port_neighbor_info{job="rdma", instance="n2", device="mlx5_2", port="1",
          switch="MF0;leaf12:MQM9700/U1", switch_id="0x12", switch_port="2"}
        values: 1x3
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", device="mlx5_2",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_port_neighbor_info{job="rdma", instance="n3", device="mlx5_2", port="1",
          switch="MF0;leaf12:MQM9700/U1", switch_id="0x12", switch_port="3"}
        values: 1x3
      - series: mlx_job_info{job="rdma", instance="n1", device="mlx5_2", hpc_job="7002"}
        values: 1x3
      - series: mlx_job_info{job="rdma", instance="n2", device="mlx5_2", hpc_job="7002"}
        values: 1x3
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n4", device="mlx5_3",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n5", device="mlx5_3",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n6", device="mlx5_3",
          port="1", check="port_down", level="warning", needed="true"}
        values: _ 60x2
      - series: mlx_port_neighbor_info{job="rdma", instance="n4", device="mlx5_3", port="1",
          switch="leaf13", switch_id="0x13", switch_port="4"}
        values: 1x3
      - series: mlx_job_info{job="rdma", instance="n4", device="mlx5_3", hpc_job="4"}
        values: 1x3
      - series: mlx_job_info{job="rdma", instance="n5", device="mlx5_3", hpc_job="5"}
        values: 1x3
    alert_rule_test:
      - {eval_time: 1m, alertname: MlxSwitchDown, exp_alerts: []}
      - eval_time: 2m
        alertname: MlxSwitchDown
        exp_alerts:
          - exp_labels: {job: rdma, switch_id: "0x12", severity: critical, owner: fabric}
            exp_annotations:
              summary: 'Switch leaf12 lost 3 links together, job 7002'
              description: 'Its id is 0x12. Drain none of the hosts. Their own alerts are held back.
                They are n1 n2 n3. Check the switch''s power and log. On InfiniBand, see if it answers:
                `sudo ibswitches`. Its hosts return by themselves, unless it restarted several times.
                Then clear them once it is back: `clush -w n1,n2,n3 sudo mlx-exporter repaired
                --outage --switch=0x12`.'
              runbook: alerts/runbooks.md#mlxswitchdown
              runbook_url: alerts/runbooks.md#mlxswitchdown
              dashboard_url: http://localhost:3000/d/mlx-fleet
      - eval_time: 2m
        alertname: MlxRailDown
        exp_alerts:
          - exp_labels: {job: rdma, device: mlx5_3, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'Rail mlx5_3 dropped on 3 hosts together, some on leaf13, job 4 exposed, job 5
                exposed'
              description: 'They probably share a switch, so drain none of them. Their own alerts are
                held back. They are n4 n5 n6. Find the switch, and read its log: `sudo iblinkinfo`, or
                `lldpctl` for RoCE. The hosts return by themselves, unless it restarted several times.
                Then clear them once it is back: `clush -w n4,n5,n6 sudo mlx-exporter repaired
                --outage mlx5_3`.'
              runbook: alerts/runbooks.md#mlxraildown
              runbook_url: alerts/runbooks.md#mlxraildown
              dashboard_url: http://localhost:3000/d/mlx-fleet

  - name: bad light, an unusable survey and hidden jobs are reported once they last
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_2",
          check="lane_light", level="warning", port="1"}
        values: '0x15'
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", device="mlx5_2",
          check="lane_light", level="info", port="1"}
        values: '0x15'
      - series: mlx_cable_lane_power_dbm{job="rdma", instance="n1", device="mlx5_2", port="1",
          direction="rx", lane="0"}
        values: 1x15
      - series: mlx_cable_lane_power_dbm{job="rdma", instance="n1", device="mlx5_2", port="1",
          direction="rx", lane="2"}
        values: -12.34x15
      - series: mlx_cable_lane_power_dbm{job="rdma", instance="n1", device="mlx5_2", port="1",
          direction="tx", lane="1"}
        values: 6x15
      - series: mlx_cable_power_min_dbm{job="rdma", instance="n1", device="mlx5_2", port="1",
          direction="rx"}
        values: -8x15
      - series: mlx_cable_power_max_dbm{job="rdma", instance="n1", device="mlx5_2", port="1",
          direction="tx"}
        values: 5x15
      - series: mlx_cable_info{job="rdma", instance="n1", device="mlx5_2", port="1",
          serial_number="SN123"}
        values: 1x15
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", problem="stale",
          check="survey_unusable", level="info"}
        values: '0x30'
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", problem="missing",
          check="survey_unusable", level="info"}
        values: 0x20 stale
      - series: mlx_job_lookup_problem{job="rdma", instance="n1", problem="pid_namespace"}
        values: 1x30
      - series: mlx_job_lookup_problem{job="rdma", instance="n2", problem="unknown_owner"}
        values: 1x5 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxLaneLight, exp_alerts: []}
      - {eval_time: 20m, alertname: MlxSurveyUnusable, exp_alerts: []}
      - {eval_time: 5m, alertname: MlxJobsHidden, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxLaneLight
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, device: mlx5_2, check: lane_light, level: warning,
              severity: warning, owner: fabric}
            exp_annotations:
              summary: 'The light of mlx5_2 on n1 is outside its limits, rx lane 2 at -12.3 dBm, tx lane
                1 at 6.0 dBm, cable SN123'
              description: 'Weak rx light points at the fibre or the far end, and bad tx light at this
                module. Read the module: `sudo mlxlink -d mlx5_2 -m`.'
              runbook: alerts/runbooks.md#mlxlanelight
              runbook_url: alerts/runbooks.md#mlxlanelight
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - eval_time: 30m
        alertname: MlxSurveyUnusable
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, problem: stale, severity: warning, owner: host}
            exp_annotations:
              summary: 'The survey on n1 is stale'
              description: 'Alerts may name no switch port or cable, or an old one, and the light goes
                unchecked. Run `systemctl status mlx-exporter-survey`.'
              runbook: alerts/runbooks.md#mlxsurveyunusable
              runbook_url: alerts/runbooks.md#mlxsurveyunusable
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - eval_time: 30m
        alertname: MlxJobsHidden
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, problem: pid_namespace, severity: info, owner: host}
            exp_annotations:
              summary: 'The exporter on n1 cannot see every job'
              description: 'Alerts may leave out jobs, or their errors (pid_namespace). For the cure,
                run `mlx-exporter doctor --url n1`.'
              runbook: alerts/runbooks.md#mlxjobshidden
              runbook_url: alerts/runbooks.md#mlxjobshidden
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
