"""The jobs on each device. A scrape shows the last poll, and asks the kernel nothing."""

import math
from collections.abc import Iterator

from msgspec.structs import asdict
from prometheus_client.core import Metric

from mlx_exporter.counting.pipelines import LogPipelines
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.jobs.usage import Job
from mlx_exporter.metrics.families import Labels, family, info, printable


class JobCollector:
    def __init__(self, poller: JobPoller, logs: LogPipelines, max_series: int) -> None:
        self._poller = poller
        self._logs = logs
        self._max_series = max_series

    def collect(self) -> Iterator[Metric]:
        usage = self._poller.usage
        intervals = [
            (device, interval) for device, own in usage.intervals.items() for interval in own
        ]
        intervals.sort(key=lambda pair: -(pair[1].end or math.inf))
        kept = [
            (_labels(device, interval.job), interval.end)
            for device, interval in intervals[: self._max_series]
        ]
        yield family(
            "mlx_job_info",
            "A job or pod that holds the device open, or did so within jobs.keep_for.",
            ((labels, 1) for labels, _ in kept),
        )
        yield family(
            "mlx_job_end_timestamp_seconds", "When such a job was found to have let go of it.", kept
        )
        yield info(
            "mlx_job_lookup_problem",
            "Why jobs may go unnamed, or their errors uncounted. Present only while that is so.",
            ({"problem": problem} for problem in sorted(usage.problems | self._logs.blind_spots)),
        )


class QueuePairCollector:
    def __init__(self, watch: QueuePairWatch, max_series: int) -> None:
        self._watch = watch
        self._max_series = max_series

    def collect(self) -> Iterator[Metric]:
        stuck = self._watch.stuck[: self._max_series]
        yield family(
            "mlx_queue_pairs_in_error",
            "Programs' queue pairs that were in ERR at two looks in a row. Present only above 0.",
            ((_labels(device, job), amount) for device, job, amount in stuck),
        )
        yield family(
            "mlx_queue_pair_listings_total",
            "Times that an error counter led to a listing, by outcome: ok, too_many or failed.",
            (
                ({"device": printable(device), "outcome": outcome}, amount)
                for (device, outcome), amount in self._watch.listings.items()
            ),
        )


def _labels(device: str, job: Job | None) -> Labels:
    names = asdict(job) if job else {}
    return {"device": printable(device)} | {key: name for key, name in names.items() if name}
