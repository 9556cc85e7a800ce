# Series start at time 0. The job and the rack label stand for a site's own.
# A day of minutes, or of every rule, would take long.
rule_files: [../rules/site.yml, ../rules/adapters.yml]
group_eval_order: [mlx-site, mlx-adapters]
evaluation_interval: 10m

tests:
  - name: one host keeps other firmware for a day, and its kind is not known
    interval: 5m
    input_series:
      - series: mlx_device_info{job="rdma", instance="n1", rack="r1", device="mlx5_0", board_id="B1",
          firmware_version="28.1"}
        values: 1x300
      - series: mlx_device_info{job="rdma", instance="n2", rack="r2", device="mlx5_0", board_id="B1",
          firmware_version="28.2"}
        values: 1x300
      - series: mlx_device_info{job="rdma", instance="n3", rack="r3", device="mlx5_0", board_id="B1",
          firmware_version="28.2"}
        values: 1x300
    alert_rule_test:
      - {eval_time: 1430m, alertname: MlxFirmwareDrift, exp_alerts: []}
      - eval_time: 1440m
        alertname: MlxFirmwareDrift
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, board_id: B1, firmware_version: '28.1',
              severity: info, owner: host}
            exp_annotations:
              summary: n1 runs unusual firmware on B1
              description: For a day it has run 28.1, which at most half of such boards do.
                Compare with the query `count by (board_id, firmware_version) (mlx_device_info)`.
              runbook: alerts/runbooks.md#mlxfirmwaredrift
              runbook_url: alerts/runbooks.md#mlxfirmwaredrift
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: one host of a kind has other firmware, and gets one notice
    interval: 5m
    input_series:
      - series: mlx_device_info{job="rdma", instance="n1", rack="r1", device="mlx5_0", board_id="B1",
          firmware_version="28.1"}
        values: 1x300
      - series: mlx_device_info{job="rdma", instance="n2", rack="r2", device="mlx5_0", board_id="B1",
          firmware_version="28.2"}
        values: 1x300
      - series: mlx_device_info{job="rdma", instance="n3", rack="r3", device="mlx5_0", board_id="B1",
          firmware_version="28.2"}
        values: 1x300
      - series: mlx_host_setting_info{job="rdma", instance="n1", rack="r1", kind="k", setting="firmware",
          value="28.1"}
        values: 1x300
      - series: mlx_host_setting_info{job="rdma", instance="n2", rack="r2", kind="k", setting="firmware",
          value="28.2"}
        values: 1x300
      - series: mlx_host_setting_info{job="rdma", instance="n3", rack="r3", kind="k", setting="firmware",
          value="28.2"}
        values: 1x300
    alert_rule_test:
      - {eval_time: 50m, alertname: MlxSettingDiffers, exp_alerts: []}
      - eval_time: 60m
        alertname: MlxSettingDiffers
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, setting: firmware, value: '28.1', usual: '28.2',
              severity: info, owner: host}
            exp_annotations:
              summary: 'n1 differs in firmware: 28.1, where like hosts have 28.2'
              description: It can look healthy alone, and still slow or fail the jobs that it joins.
                `mlx-exporter fleet` names the adapters and ports.
              runbook: alerts/runbooks.md#mlxsettingdiffers
              runbook_url: alerts/runbooks.md#mlxsettingdiffers
              dashboard_url: http://localhost:3000/d/mlx-fleet
      - {eval_time: 1440m, alertname: MlxFirmwareDrift, exp_alerts: []}
