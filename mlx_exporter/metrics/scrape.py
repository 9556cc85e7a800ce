"""One scrape: runs each collector so that it cannot fail the others, and applies the profile."""

import logging
import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from prometheus_client.core import Metric, Sample

from mlx_exporter.metrics import lean
from mlx_exporter.metrics.families import family
from mlx_exporter.version import __version__

log = logging.getLogger(__name__)


class Profile(NamedTuple):
    # Which of a port's counter files are read.
    needs_file: Callable[[str], bool]
    # Which of a family's samples are shown.
    samples_of: Callable[[Metric], list[Sample]]


PROFILES = {
    "full": Profile(lambda _: True, lambda family: family.samples),
    "lean": Profile(lean.needs_file, lean.samples_of),
}


class Collector(Protocol):
    def collect(self) -> Iterable[Metric]: ...


class Scrape:
    def __init__(self, collectors: Mapping[str, Collector], profile: str = "full") -> None:
        self._samples_of = PROFILES[profile].samples_of
        self._collectors = collectors
        self._failing: set[str] = set()

    def collect(self) -> Iterator[Metric]:
        seconds = {}
        for name in self._collectors:
            started = time.perf_counter()
            families = self._run(name)
            seconds[name] = time.perf_counter() - started
            for found in families:
                found.samples = self._samples_of(found)
                if found.samples:
                    yield found
        yield family(
            "mlx_scrape_collector_success",
            "Whether the collector ran.",
            (({"collector": name}, name not in self._failing) for name in seconds),
        )
        yield family(
            "mlx_scrape_collector_duration_seconds",
            "How long the collector took.",
            (({"collector": name}, taken) for name, taken in seconds.items()),
        )
        yield family(
            "mlx_exporter_build_info",
            "The versions of the exporter and of its Python. Always 1.",
            [({"version": __version__, "python_version": platform.python_version()}, 1)],
        )

    def _run(self, name: str) -> list[Metric]:
        try:
            families = list(self._collectors[name].collect())
        except Exception:
            if name not in self._failing:
                log.exception("the %s collector failed", name)
            self._failing.add(name)
            return []
        self._failing.discard(name)
        return families
