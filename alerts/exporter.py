"""The exporter itself. If it is down or cannot see, the absence of other alerts proves nothing."""

from alerts.findings import HOST_WINDOWS
from alerts.model import AlertRule, Record

RULES: list[Record | AlertRule] = [
    Record(
        "mlx:exporter:up",
        comment="""
            `up` of each target that is an mlx-exporter, whatever its job is called. The rule reads
            itself, because a target that is down no longer says what it is. A target is:
            - Known, from its first answer with mlx_exporter_build_info.
            - Still known while it is down, for as long as Prometheus tries to scrape it.
            - Forgotten an hour after it has left the list of targets.
        """,
        expr="""
            up and on (job, instance) (mlx_exporter_build_info or last_over_time(mlx:exporter:up[1h]))
        """,
    ),
    Record(
        "mlx:exporter_absent:info",
        comment="""
            Targets that have been silent for a minute, which is longer than a restart of the
            exporter. It comes before the next rule, so it also sees a silence that has just ended.
        """,
        expr="(mlx:exporter_lost:timestamp <= time() - 60) * 0 + 1",
    ),
    Record(
        "mlx:exporter_lost:timestamp",
        comment="""
            When a target stopped answering, or left the list. The rule reads itself to keep that time:
            - While the target answers, there is no series.
            - In the first round in which it does not, the value is that round's time.
            - The value then stays for an hour. After that it starts anew if the target is still listed.
        """,
        expr="""
            (mlx:exporter_lost:timestamp > time() - 3600 or last_over_time(mlx:exporter:up[2m]) * 0 + time())
            unless mlx:exporter:up == 1
        """,
    ),
    AlertRule(
        "MlxExporterTooOld",
        "warning",
        "host",
        comment="mlx_host_booting is exported with the findings, whichever collectors are off.",
        expr="""
            group without (version, python_version) (mlx_exporter_build_info)
            unless on (job, instance) (mlx_host_booting or mlx_scrape_collector_success{collector="host"} == 0)
        """,
        wait="5m",
        summary="The exporter on {instance} is too old for these rules",
        description="""
            No alert about this host's ports, links or adapters can fire. Upgrade it, and check
            with `mlx-exporter --version`.
        """,
    ),
    AlertRule(
        "MlxExporterDown",
        "warning",
        "host",
        comment="""
            The wait is longer than a reboot. A dead host that hurts its peers pages as
            MlxCqePeerDown.
        """,
        expr=f"mlx:exporter:up == 0 unless on (job, instance) {HOST_WINDOWS}",
        wait="15m",
        summary="The exporter on {instance} does not answer",
        description="""
            Nothing is known of this host's RDMA. If the host is up, run `systemctl status
            mlx-exporter`.
        """,
    ),
    Record(
        "mlx:log_source_problem:info",
        expr="mlx_log_source_problem == 1",
    ),
    AlertRule(
        "MlxLogSourceBlind",
        "warning",
        "host",
        comment="no_match is a job folder with no job in it.",
        expr="""
            group without (problem) (
              mlx:log_source_problem:info{problem!="no_match"}
              or (mlx_log_source_up == 0 unless ignoring (problem) mlx:log_source_problem:info)
            )
        """,
        wait="10m",
        summary="The exporter on {instance} cannot read source {source}",
        description="""
            All or part of its logs are missing, unreadable or stalled, so errors go
            uncounted. Read its log: `journalctl -u mlx-exporter`.
        """,
    ),
    AlertRule(
        "MlxLogsDropped",
        "info",
        "host",
        expr="""
            increase(
              mlx_log_dropped_total{reason=~"overwritten|too_many_files|unreadable_archive"}[10m]
            ) > 0
        """,
        summary="The exporter on {instance} missed part of source {source}",
        description="""
            Some of its logs went unread ({reason}), and may have held errors. Read its log:
            `journalctl -u mlx-exporter`.
        """,
    ),
    AlertRule(
        "MlxCollectorFailing",
        "warning",
        "host",
        expr="mlx_scrape_collector_success == 0",
        wait="10m",
        summary="Collector {collector} fails on {instance}",
        description="""
            Its metrics are absent, so the alerts that read them cannot fire. Read its log:
            `journalctl -u mlx-exporter`.
        """,
    ),
    AlertRule(
        "MlxConfigReloadFailed",
        "warning",
        "host",
        expr="mlx_config_last_reload_successful == 0",
        wait="10m",
        summary="The exporter on {instance} refused its new configuration",
        description="""
            It runs on the one before, and may not start again. Read its log: `journalctl -u
            mlx-exporter`.
        """,
    ),
    AlertRule(
        "MlxStateNotSaved",
        "warning",
        "host",
        expr="mlx_state_save_success == 0",
        wait="15m",
        summary="The exporter on {instance} cannot save its state",
        description="""
            A restart may lose or repeat errors. Check the space and rights of `state_dir`.
            Read its log: `journalctl -u mlx-exporter`.
        """,
    ),
    AlertRule(
        "MlxJobsHidden",
        "info",
        "host",
        comment="The wait is for unknown_owner, which usually passes by itself.",
        expr="mlx_job_lookup_problem == 1",
        wait="30m",
        summary="The exporter on {instance} cannot see every job",
        description="""
            Alerts may leave out jobs, or their errors ({problem}). For the cure, run {doctor}.
        """,
    ),
]
