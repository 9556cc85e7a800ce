"""perftest probes. A result stands until the next run, so waiting would add no evidence."""

from alerts.findings import SCRAPED
from alerts.model import AlertRule, Record
from mlx_exporter.catalogue.probe_failures import AT_FAULT

_OF_SETUP = "|".join(reason for reason, at_fault in AT_FAULT.items() if at_fault == "setup")
_NOT_IN_MAINTENANCE = f'unless on (job, instance, probe) {SCRAPED}{{maintenance="true"}}'

# These name the switch port, cable and jobs, so they are in the group that looks those up.
OF_LINKS = [
    AlertRule(
        "MlxProbeFailing",
        "warning",
        "fabric",
        expr=f"""
            mlx_perftest_failure_info{{reason!~"{_OF_SETUP}"}}
            unless on (job, instance, device) mlx:rail_member:info
            {_NOT_IN_MAINTENANCE}
        """,
        summary="Probe {probe} fails on {instance}{facts}",
        description="""
            Its last run on {device} gave no measurement: {reason}. Run `mlx-exporter probe
            --config.file FILE {probe}`.
        """,
    ),
    AlertRule(
        "MlxProbeSlow",
        "warning",
        "fabric",
        expr=f"mlx_perftest_within_limits == 0\n{_NOT_IN_MAINTENANCE}",
        summary="Probe {probe} is slow on {instance}{facts}",
        description="""
            Its last run on {device} missed its limit for bandwidth or latency. Run
            `mlx-exporter probe --config.file FILE {probe}`.
        """,
    ),
]

RULES: list[Record | AlertRule] = [
    AlertRule(
        "MlxProbeCannotRun",
        "warning",
        "host",
        expr=f'mlx_perftest_failure_info{{reason=~"{_OF_SETUP}"}}',
        summary="Probe {probe} cannot run on {instance}",
        description="""
            One of its ends is not set up for it: {reason}. Run `mlx-exporter probe
            --config.file FILE {probe}`.
        """,
    ),
    AlertRule(
        "MlxProbeStale",
        "warning",
        "host",
        comment="A skipped run counts as an attempt, so a busy host is not stale.",
        expr="""
            time() - mlx_perftest_last_attempt_timestamp_seconds > 3 * mlx_perftest_interval_seconds
        """,
        wait="10m",
        summary="Probe {probe} has stopped on {instance}",
        description="""
            It was neither run nor skipped for three intervals, so its results are old. Read
            the exporter's log: `journalctl -u mlx-exporter`.
        """,
    ),
]
