"""Whether the configuration in use is the one on disk."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.metrics.families import family
from mlx_exporter.runtime.clock import Clock


class Reloads:
    """The start counts as a reload that succeeded."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.note_success()

    def note_success(self) -> None:
        self._is_current, self._succeeded_at = True, self._clock.time()

    def note_failure(self) -> None:
        self._is_current = False

    def collect(self) -> Iterator[Metric]:
        yield family(
            "mlx_config_last_reload_successful",
            "Whether the last reload succeeded. At 0, an earlier configuration is still in use.",
            [({}, self._is_current)],
        )
        yield family(
            "mlx_config_last_reload_success_timestamp_seconds",
            "When the configuration in use was read.",
            [({}, self._succeeded_at)],
        )
