"""Metrics of perftest probes. A scrape reads the last results and never starts a run."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.status import hex_code
from mlx_exporter.metrics.families import Row, families, family, info
from mlx_exporter.probes.report import ProbeVerdict, verdict_on
from mlx_exporter.probes.result import Failure, Measurement, Skip
from mlx_exporter.probes.schedule import ProbeStatus, Scheduler

_STATUS: tuple[Row[ProbeStatus], ...] = (
    (
        "mlx_perftest_installed",
        "Whether the probe's perftest program was on PATH at start-up or at the last run.",
        lambda status: status.installed,
    ),
    (
        "mlx_perftest_success",
        "Whether the last run gave a measurement, however slow. Absent until a run has ended.",
        lambda status: isinstance(status.result.outcome, Measurement) if status.result else None,
    ),
    (
        "mlx_perftest_interval_seconds",
        "The configured time between runs.",
        lambda status: status.probe.interval,
    ),
    (
        "mlx_perftest_last_attempt_timestamp_seconds",
        "When a run last ended or was skipped, or else when the exporter started.",
        lambda status: status.attempted_at,
    ),
    (
        "mlx_perftest_last_run_timestamp_seconds",
        "When the last run ended, whatever its outcome.",
        lambda status: status.ran_at,
    ),
    (
        "mlx_perftest_last_success_timestamp_seconds",
        "When a run last gave a measurement.",
        lambda status: status.succeeded_at,
    ),
)
_MEASUREMENT: tuple[Row[Measurement], ...] = (
    (
        "mlx_perftest_bandwidth_bytes_per_second",
        "Mean bandwidth of the last run; both directions if bidirectional. Absent if it failed.",
        lambda measured: measured.bandwidth_bytes_per_second,
    ),
    (
        "mlx_perftest_messages_per_second",
        "Message rate of the last run. Absent if it failed.",
        lambda measured: measured.messages_per_second,
    ),
    (
        "mlx_perftest_latency_median_seconds",
        "Median latency of the last run: half a round trip, or for reads all. Absent if it failed.",
        lambda measured: measured.latency_median_seconds,
    ),
    (
        "mlx_perftest_latency_mean_seconds",
        "Mean latency of the last run. Absent if it failed.",
        lambda measured: measured.latency_mean_seconds,
    ),
    (
        "mlx_perftest_latency_p99_seconds",
        "99th percentile of latency in the last run. Absent if it failed.",
        lambda measured: measured.latency_p99_seconds,
    ),
)
_VERDICT: tuple[Row[ProbeVerdict], ...] = (
    (
        "mlx_perftest_line_rate_ratio",
        "Bandwidth over the slower end's data rate, doubled if bidirectional. Absent if it failed.",
        lambda verdict: verdict.line_rate_ratio,
    ),
    (
        "mlx_perftest_within_limits",
        "Whether the last run met the probe's limits. Absent if it failed.",
        lambda verdict: verdict.is_within_limits,
    ),
)


class ProbeCollector:
    def __init__(self, scheduler: Scheduler, responder_statuses: Counter[int] | None = None):
        self._scheduler = scheduler
        self._responder_statuses = responder_statuses

    def collect(self) -> Iterator[Metric]:
        if self._responder_statuses is not None:
            yield family(
                "mlx_responder_requests_total",
                "Peers' requests to start or finish a test, by HTTP status.",
                (({"code": f"{code:d}"}, n) for code, n in self._responder_statuses.copy().items()),
            )
        if statuses := self._scheduler.statuses:
            yield from _probes(statuses)


def _probes(all_statuses: tuple[ProbeStatus, ...]) -> Iterator[Metric]:
    statuses = [({"probe": s.probe.name, "device": s.probe.device}, s) for s in all_statuses]
    results = [(labels, s.probe, s.result) for labels, s in statuses if s.result]
    outcomes = [(labels, result.outcome) for labels, _, result in results]
    yield from families(_STATUS, statuses)
    yield from families(_MEASUREMENT, [(at, o) for at, o in outcomes if isinstance(o, Measurement)])
    yield from families(
        _VERDICT, [(at, verdict_on(probe, result)) for at, probe, result in results]
    )
    for name, help_text, reasons in (
        ("mlx_perftest_failures_total", "Runs that gave no measurement.", list(Reason)),
        ("mlx_perftest_skips_total", "Runs left out because something was busy.", list(Skip)),
    ):
        samples = (
            ({**labels, "reason": reason.value}, status.counts.get(reason, 0))
            for labels, status in statuses
            for reason in reasons
        )
        yield family(name, help_text, samples)
    yield info(
        "mlx_perftest_info",
        "What the probe tests.",
        (
            {
                **labels,
                "test": s.probe.test,
                "peer": s.probe.peer,
                "peer_device": s.probe.far.device,
            }
            for labels, s in statuses
        ),
    )
    yield info(
        "mlx_perftest_failure_info",
        "Why the last run failed, with the decoded status of a failed completion.",
        (
            {
                **at,
                "reason": o.reason,
                "status": o.status,
                "vendor_syndrome": hex_code(o.vendor_syndrome),
            }
            for at, o in outcomes
            if isinstance(o, Failure)
        ),
    )
