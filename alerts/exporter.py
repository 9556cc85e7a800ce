"""The rules of exporter.yml."""

from alerts.model import AlertRule, Group, Record

GROUP = Group(
    "exporter",
    """
    The exporter itself: without it, silence proves nothing.
    """,
    [
        Record(
            "mlx:exporter:up",
            comment="Any target that has answered as this exporter, whatever its job is called.",
            expr="""
                up and on (job, instance) (mlx_exporter_build_info or last_over_time(mlx:exporter:up[1h]))
            """,
        ),
        Record(
            "mlx:exporter_absent:info",
            comment="""
                Comes before the time of the loss is renewed, so it also sees an absence that has
                just ended.
            """,
            expr="(mlx:exporter_lost:timestamp <= time() - 60) * 0 + 1",
        ),
        Record(
            "mlx:exporter_unsettled:info",
            comment="""
                Hosts that may have just booted, and whose ports may still be coming up. An
                exporter's restart takes under a minute.
            """,
            expr="last_over_time(mlx:exporter_absent:info[10m])",
        ),
        Record(
            "mlx:exporter_lost:timestamp",
            comment="When a target stopped answering, or left the list.",
            expr="""
                (mlx:exporter_lost:timestamp > time() - 3600 or last_over_time(mlx:exporter:up[2m]) * 0 + time())
                unless mlx:exporter:up == 1
            """,
        ),
        Record(
            "mlx:exporter_judges:info",
            comment="""
                Exporters that judge their own links, by thresholds that a site may have changed.
                For the others, the rules judge the counters by the default ones.
            """,
            expr="""
                mlx_health_status * 0 + 1 or (mlx:exporter_judges:info and mlx:exporter:up == 0)
            """,
        ),
        AlertRule(
            "MlxExporterDown",
            "warning",
            "host",
            when="A target that once answered as this exporter has not for 15 minutes",
            comment="""
                Longer than a reboot. A dead host that hurts its peers pages as MlxCqePeerDown.
            """,
            expr="mlx:exporter:up == 0",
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
            when="A source cannot read all or part of its logs",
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
            when="""
                Records were overwritten before they were read, a rotated file could not be
                unpacked, or there were too many files to follow
            """,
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
            when="A collector has failed at every scrape for ten minutes",
            expr="mlx_scrape_collector_success == 0",
            wait="10m",
            summary="Collector {collector} fails on {instance}",
            description="""
                Its metrics are absent, so the alerts that read them cannot fire. Read its log:
                `journalctl -u mlx-exporter`.
            """,
        ),
        AlertRule(
            "MlxHardwareHidden",
            "warning",
            "host",
            when="The exporter finds no adapter, or ports without counters",
            expr='mlx_finding_info{check=~"counters_hidden|no_adapter", level!="info"}',
            wait="15m",
            summary="The exporter on {instance} cannot see the hardware",
            description="""
                It finds no adapter, or no counters ({check}), as in a container without the
                host's /sys. Run {doctor}.
            """,
        ),
        AlertRule(
            "MlxConfigReloadFailed",
            "warning",
            "host",
            when="The last reload found a mistake in the configuration, or a new `state_dir`",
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
            when="The state file cannot be written",
            expr="mlx_state_save_success == 0",
            wait="15m",
            summary="The exporter on {instance} cannot save its state",
            description="""
                A restart may lose or repeat errors. Check the space and rights of `state_dir`.
                Read its log: `journalctl -u mlx-exporter`.
            """,
        ),
        AlertRule(
            "MlxSurveyUnusable",
            "warning",
            "host",
            when="""
                The survey file is stale, damaged, unreadable or missing, on a host that has set
                it up
            """,
            comment="Long enough for a boot and two runs of the survey.",
            expr="mlx_survey_problem == 1",
            wait="30m",
            summary="The survey on {instance} is {problem}",
            description="""
                Alerts may name no switch port or cable, or an old one, and the light goes
                unchecked. Run `systemctl status mlx-exporter-survey`.
            """,
        ),
        AlertRule(
            "MlxJobsHidden",
            "info",
            "host",
            when="The exporter cannot name some of the jobs that use an adapter",
            comment="The wait lets unknown_owner pass.",
            expr="mlx_job_lookup_problem == 1",
            wait="30m",
            summary="The exporter on {instance} cannot see every job",
            description="""
                Alerts may leave out jobs that use an adapter ({problem}). Compare with `sudo rdma
                resource show qp`.
            """,
        ),
    ],
)
