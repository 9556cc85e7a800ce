"""What the logs said, and how well they are being read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from msgspec.structs import asdict
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from mlx_exporter.clock import Clock
from mlx_exporter.counting.books import DROP_REASONS
from mlx_exporter.counting.history import PEER_SECONDS
from mlx_exporter.counting.ledger import Ledger
from mlx_exporter.cqe.status import STATUSES
from mlx_exporter.metrics.families import family
from mlx_exporter.sources.base import Problem, Source
from mlx_exporter.sources.files.source import FileSource
from mlx_exporter.store.state import (
    DropLabels,
    ErrorLabels,
    EventLabels,
    ExpiredLabels,
    Labels,
    OverflowLabels,
    Series,
    SetupLabels,
)

Counts = Mapping[Labels, Series]


class LogCollector:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._ledger = ledger
        self._clock = clock

    def collect(self) -> Iterator[Metric]:
        counts, _, peers, _ = self._ledger.published
        store, sources = self._ledger.store, self._ledger.following.sources
        # Until the saved counts are known, a zero would look like a reset.
        if self._ledger.has_state:
            yield from _faults(counts)
            yield _dropped(sources, counts)
        oldest = self._clock.time() - PEER_SECONDS
        yield family(
            "mlx_cqe_peer_last_error_timestamp_seconds",
            "When a peer last failed to acknowledge. The latest 32 peers, each for an hour.",
            (
                ({"peer": peer} | ({"origin_host": host} if host else {}), last)
                for (host, peer), last in sorted(peers.items())
                if last > oldest
            ),
        )
        yield from _sources(sources)
        yield GaugeMetricFamily(
            "mlx_state_save_success",
            "Whether the state file was last saved. At 0, a restart may lose or repeat errors.",
            store.can_save,
        )
        yield GaugeMetricFamily(
            "mlx_state_set_aside",
            "Whether a damaged or newer state file was set aside at start, and counts began anew.",
            store.folder.was_set_aside,
        )


def _faults(counts: Counts) -> Iterator[Metric]:
    yield from _with_times(
        CounterMetricFamily(
            "mlx_cqe_errors",
            "Failed completions found in logs. A lower bound: do not add to hardware counters.",
        ),
        GaugeMetricFamily(
            "mlx_cqe_last_error_timestamp_seconds",
            "When the last such failed completion was logged. Unlike increase(), shows the first.",
        ),
        counts,
        ErrorLabels,
    )
    by_status = CounterMetricFamily(
        "mlx_cqe_errors_by_status",
        "Failed completions found in logs, by ibv_wc_status alone. Starts at zero.",
        labels=["status"],
    )
    totals: Counter[str] = Counter()
    for labels, series in counts.items():
        if isinstance(labels, ErrorLabels | ExpiredLabels):
            totals[labels.status] += series.count
    for status in STATUSES:
        by_status.add_metric([status.name], totals[status.name])
    yield by_status
    yield from _with_times(
        CounterMetricFamily(
            "mlx_nic_events", "Firmware, link, cable and queue faults found in logs."
        ),
        GaugeMetricFamily(
            "mlx_nic_last_event_timestamp_seconds", "When the last such NIC event was logged."
        ),
        counts,
        EventLabels,
    )
    yield from _with_times(
        CounterMetricFamily(
            "mlx_setup_failures",
            "Failures to open a device, register memory or connect, found in logs.",
        ),
        GaugeMetricFamily(
            "mlx_setup_last_failure_timestamp_seconds", "When the last such failure was logged."
        ),
        counts,
        SetupLabels,
    )
    yield CounterMetricFamily(
        "mlx_log_series_overflow",
        'Faults counted under "other" because max_error_series was reached.',
        counts.get(OverflowLabels(), Series()).count,
    )


def _with_times(counter: Metric, gauge: Metric, counts: Counts, kind: type[Labels]) -> list[Metric]:
    for key, series in counts.items():
        if type(key) is kind:
            labels = {name: value for name, value in asdict(key).items() if value}
            counter.add_sample(f"{counter.name}_total", labels, series.count)
            gauge.add_sample(gauge.name, labels, series.last)
    return [counter, gauge]


def _dropped(sources: Sequence[Source], counts: Counts) -> Metric:
    return family(
        "mlx_log_dropped_total",
        "Parts of logs that could not be read exactly once, so errors may be lost or doubled.",
        (
            (asdict(key), counts.get(key, Series()).count)
            for key in (DropLabels(s.name, reason) for s in sources for reason in DROP_REASONS)
        ),
    )


def _sources(sources: Sequence[Source]) -> list[Metric]:
    up = GaugeMetricFamily(
        "mlx_log_source_up", "Whether the source has a log that it can read.", labels=["source"]
    )
    problem = GaugeMetricFamily(
        "mlx_log_source_problem",
        "What keeps the source from reading all or part of its logs.",
        labels=["source", "problem"],
    )
    failures = CounterMetricFamily(
        "mlx_log_source_failures",
        "Times that the source failed in an unforeseen way, and was started again.",
        labels=["source"],
    )
    read = CounterMetricFamily(
        "mlx_log_read_bytes", "Bytes of log read since the exporter started.", labels=["source"]
    )
    files = GaugeMetricFamily("mlx_log_files", "Files being followed.", labels=["source"])
    for source in sources:
        up.add_metric([source.name], source.is_up)
        failures.add_metric([source.name], source.failures)
        read.add_metric([source.name], source.read_bytes)
        problems = source.problems
        for name in get_args(Problem):
            problem.add_metric([source.name, name], name in problems)
        if isinstance(source, FileSource):
            files.add_metric([source.name], source.files)
    return [up, problem, failures, read, files]
