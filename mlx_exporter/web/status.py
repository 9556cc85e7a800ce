"""The status page and its JSON. They hold decoded fields only: job output is private."""

from collections.abc import Callable
from http import HTTPStatus

from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.health.failures import SLACK_SECONDS, lacks_device, probable_device
from mlx_exporter.health.judge import Health
from mlx_exporter.jobs.usage import Involved, Job
from mlx_exporter.logs.parse.fault import Kind, as_json, meaning_of
from mlx_exporter.logs.sources.positions import restored
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.store.health import FailureRecord, Watch
from mlx_exporter.store.state import Logged
from mlx_exporter.web.routes import Page
from mlx_exporter.web.server import Response, json_response


class StatusPages:
    """Builds each page on the scrape's thread, from what the checkpointer has published."""

    def __init__(
        self,
        config: Config,
        host_name: str,
        checkpointer: Checkpointer,
        judge: Callable[[], Health],
        scheduler: Scheduler,
        last_watch: Callable[[], Watch],
    ) -> None:
        self._config = config
        self._host_name = host_name
        self._checkpointer = checkpointer
        self._judge = judge
        self._scheduler = scheduler
        self._last_watch = last_watch

    def routes(self) -> dict[str, Page]:
        return {
            "/": lambda: self._page(is_live=True),
            "/paused": lambda: self._page(is_live=False),
            "/api/v1/errors": lambda: json_response({"errors": self._faults("completion")}),
            "/api/v1/faults": lambda: json_response({"faults": self._faults()}),
        }

    def _faults(self, kind: Kind | None = None) -> list[dict[str, object]]:
        """Newest first."""
        kept = [
            e for e in self._checkpointer.published.faults.values() if kind in (None, e.fault.kind)
        ]
        kept.sort(key=lambda e: (e.fault.timestamp, e.fault.offset, e.number), reverse=True)
        # The adapters are read only for an error that is newer than their last reading.
        read_at = self._last_watch().read_at
        if any(e.fault.timestamp + SLACK_SECONDS > read_at for e in kept if lacks_device(e)):
            self._judge()
        return [self._fault(entry, self._last_watch().failures) for entry in kept]

    def _fault(self, entry: Logged, failures: FailureRecord) -> dict[str, object]:
        fault, is_file = entry.fault, entry.stream.startswith(("/", "?"))
        return {
            **as_json(fault),
            "probable_device": probable_device(failures, entry),
            "meaning": meaning_of(fault),
            **_jobs(entry.jobs if self._config.jobs.enabled else None),
            "count": fault.count,
            "timestamp": fault.timestamp,
            "source": entry.source,
            "file": restored(entry.stream) if is_file and self._config.web.show_paths else None,
            "line": None,
            "offset": fault.offset if is_file and fault.offset >= 0 else None,
        }

    def _page(self, *, is_live: bool) -> Response:
        # Imported late, so that only hosts whose page is opened spend memory on it and on Jinja.
        from mlx_exporter.web.page.render import content_policy, render

        html = render(
            self._config,
            self._host_name,
            self._judge(),
            self._checkpointer,
            self._faults(),
            self._scheduler.statuses,
            is_live=is_live,
        )
        # Going back must not show an old verdict.
        headers = {"Content-Security-Policy": content_policy(), "Cache-Control": "no-store"}
        return Response(HTTPStatus.OK, html.encode(), "text/html; charset=utf-8", headers)


def _jobs(involved: Involved | None) -> dict[str, object]:
    involved = involved or Involved()
    return {
        **_names(involved.job),
        "job_basis": involved.basis,
        "exposed_jobs": list(map(_names, involved.exposed)),
        "jobs": str(involved) or None,
    }


def _names(job: Job | None) -> dict[str, object]:
    return {key: getattr(job, key, None) or None for key in Job.__struct_fields__}
