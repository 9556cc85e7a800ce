"""What the logs said, and how well they are being read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from msgspec.structs import asdict
from prometheus_client.core import Metric

from mlx_exporter.catalogue.status import STATUSES
from mlx_exporter.config.logs import JobsLog, Log
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.counting.history import PEER_SECONDS
from mlx_exporter.counting.recorder import DROP_REASONS
from mlx_exporter.jobs.output.source import JobsSource
from mlx_exporter.logs.parse.origin import short_name
from mlx_exporter.logs.sources.base import Problem, Source
from mlx_exporter.logs.sources.files.source import FileSource
from mlx_exporter.metrics.families import Row, families, family, info
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.state import (
    DropLabels,
    ErrorLabels,
    EventLabels,
    ExpiredLabels,
    Labels,
    Logged,
    OverflowLabels,
    Series,
    SetupLabels,
)

Counts = Mapping[Labels, Series]

_ERRORS: tuple[Row[Series], ...] = (
    (
        "mlx_cqe_errors_total",
        "Failed completions found in logs. A lower bound: do not add to hardware counters.",
        lambda series: series.count,
    ),
    (
        "mlx_cqe_last_error_timestamp_seconds",
        "When the last such failed completion was logged. Unlike increase(), shows the first.",
        lambda series: series.last,
    ),
)
_EVENTS: tuple[Row[Series], ...] = (
    (
        "mlx_nic_events_total",
        "Firmware, link, cable and queue faults found in logs.",
        lambda series: series.count,
    ),
    (
        "mlx_nic_last_event_timestamp_seconds",
        "When the last such NIC event was logged.",
        lambda series: series.last,
    ),
)
_SETUP: tuple[Row[Series], ...] = (
    (
        "mlx_setup_failures_total",
        "Failures to open a device, register memory or connect, found in logs.",
        lambda series: series.count,
    ),
    (
        "mlx_setup_last_failure_timestamp_seconds",
        "When the last such failure was logged.",
        lambda series: series.last,
    ),
)
_READING: tuple[Row[Source], ...] = (
    (
        "mlx_log_source_failures_total",
        "Times that the source failed in an unforeseen way, and was started again.",
        lambda source: source.failures,
    ),
    (
        "mlx_log_read_bytes_total",
        "Bytes of log read since the exporter started.",
        lambda source: source.read_bytes,
    ),
    (
        "mlx_log_files",
        "Files being followed.",
        lambda source: source.files if isinstance(source, FileSource | JobsSource) else None,
    ),
)


class LogCollector:
    def __init__(
        self,
        checkpointer: Checkpointer,
        clock: Clock,
        host_name: str = "localhost",
        logs: Sequence[Log] = (),
    ) -> None:
        self._checkpointer = checkpointer
        self._clock = clock
        self._name = short_name(host_name)
        self._of_jobs = {log.name for log in logs if isinstance(log, JobsLog)}
        self._is_central = any(getattr(log, "scope", None) == "central" for log in logs)

    def collect(self) -> Iterator[Metric]:
        counts, faults, peers, *_ = self._checkpointer.published
        store, sources = self._checkpointer.store, self._checkpointer.pipelines.sources
        # Until the saved counts are known, a zero would look like a reset.
        if self._checkpointer.has_state:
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
        yield family(
            "mlx_job_last_error_timestamp_seconds",
            "When a Slurm job's log last showed a failed completion that any of its hosts may have "
            "had, since the line names none. Present for an hour.",
            (({"hpc_job": job}, last) for job, last in self._of_any_host(faults) if last > oldest),
        )
        yield info(
            "mlx_host_name_info",
            "This host's name as origin_host spells it, and whether it has a central source.",
            [{"short_name": self._name, "central": str(self._is_central).lower()}],
        )
        yield from _sources(sources)
        yield family(
            "mlx_state_save_success",
            "Whether the state file was last saved. At 0, a restart may lose or repeat errors.",
            [({}, store.can_save)],
        )
        yield family(
            "mlx_state_set_aside",
            "Whether a damaged or newer state file was set aside at start, and counts began anew.",
            [({}, store.folder.was_set_aside)],
        )

    def _of_any_host(self, faults: Mapping[tuple[str, int], Logged]) -> list[tuple[str, float]]:
        last: dict[str, float] = {}
        for (bucket, _), entry in faults.items():
            job = entry.jobs and entry.jobs.job and entry.jobs.job.hpc_job
            is_placed = entry.origin_host or entry.fault.origin.is_of(self._name)
            if bucket == "completion" and entry.source in self._of_jobs and job and not is_placed:
                last[job] = max(last.get(job, 0), entry.fault.timestamp)
        return sorted(last.items())


def _faults(counts: Counts) -> Iterator[Metric]:
    yield from families(_ERRORS, _of_kind(ErrorLabels, counts))
    totals: Counter[str] = Counter()
    for labels, series in counts.items():
        if isinstance(labels, ErrorLabels | ExpiredLabels):
            totals[labels.status] += series.count
    yield family(
        "mlx_cqe_errors_by_status_total",
        "Failed completions found in logs, by ibv_wc_status alone. Starts at zero.",
        (({"status": status.name}, totals[status.name]) for status in STATUSES),
    )
    yield from families(_EVENTS, _of_kind(EventLabels, counts))
    yield from families(_SETUP, _of_kind(SetupLabels, counts))
    yield family(
        "mlx_log_series_overflow_total",
        'Faults counted under "other" because max_error_series was reached.',
        [({}, counts.get(OverflowLabels(), Series()).count)],
    )


def _of_kind(kind: type[Labels], counts: Counts) -> list[tuple[dict[str, str], Series]]:
    return [
        ({name: value for name, value in asdict(key).items() if value}, series)
        for key, series in counts.items()
        if type(key) is kind
    ]


def _dropped(sources: Sequence[Source], counts: Counts) -> Metric:
    return family(
        "mlx_log_dropped_total",
        "Parts of logs that could not be read exactly once, so errors may be lost or doubled.",
        (
            (asdict(key), counts.get(key, Series()).count)
            for key in (DropLabels(s.name, reason) for s in sources for reason in DROP_REASONS)
        ),
    )


def _sources(sources: Sequence[Source]) -> Iterator[Metric]:
    named = [({"source": source.name}, source) for source in sources]
    yield family(
        "mlx_log_source_up",
        "Whether the source has a log that it can read.",
        ((at, source.is_up) for at, source in named),
    )
    problems = [(at, source.problems) for at, source in named]
    yield family(
        "mlx_log_source_problem",
        "What keeps the source from reading all or part of its logs.",
        (
            ({**at, "problem": problem}, problem in present)
            for at, present in problems
            for problem in get_args(Problem)
        ),
    )
    yield from families(_READING, named)
