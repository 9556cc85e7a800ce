"""The status page and its JSON. They hold decoded fields only: job output is private."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING

from mlx_exporter.config.schema import Config
from mlx_exporter.counting.ledger import Ledger
from mlx_exporter.cqe.advice import advise
from mlx_exporter.cqe.events import EVENTS
from mlx_exporter.cqe.setup import advise_setup
from mlx_exporter.cqe.status import BY_NAME, FLUSH
from mlx_exporter.cqe.terms import OWNERS
from mlx_exporter.health import Health
from mlx_exporter.host.values import gigabits
from mlx_exporter.parse.fault import Kind
from mlx_exporter.parse.views import as_json, meaning_of
from mlx_exporter.perftest import report
from mlx_exporter.perftest.schedule import Scheduler
from mlx_exporter.perftest.verdict import verdict_on
from mlx_exporter.sources.files.names import restored
from mlx_exporter.store.state import DropLabels, ErrorLabels, EventLabels, Logged, SetupLabels
from mlx_exporter.version import __version__
from mlx_exporter.web.routes import Page
from mlx_exporter.web.server import Response, json_response

if TYPE_CHECKING:
    from jinja2 import Template

# No script and no outside asset, whatever should get past the escaping.
_POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
_PORT_STATES = {1: "down", 2: "waiting for a subnet manager", 3: "armed", 4: "active"}
_ROWS = 30


class StatusPages:
    """Each page is made on the scrape's thread, from what the ledger has published."""

    def __init__(
        self,
        config: Config,
        host_name: str,
        ledger: Ledger,
        judge: Callable[[], Health],
        scheduler: Scheduler,
    ) -> None:
        self._config = config
        self._host_name = host_name
        self._ledger = ledger
        self._judge = judge
        self._scheduler = scheduler

    def routes(self) -> dict[str, Page]:
        return {
            "/": self._page,
            "/api/v1/errors": lambda: json_response({"errors": self._faults("completion")}),
            "/api/v1/faults": lambda: json_response({"faults": self._faults()}),
        }

    def _faults(self, kind: Kind | None = None) -> list[dict[str, object]]:
        """Newest first."""
        kept = [e for e in self._ledger.published.faults.values() if kind in (None, e.fault.kind)]
        kept.sort(key=lambda e: (e.fault.timestamp, e.fault.offset, e.number), reverse=True)
        return [self._fault(entry) for entry in kept]

    def _fault(self, entry: Logged) -> dict[str, object]:
        fault, is_file = entry.fault, entry.stream.startswith(("/", "?"))
        return {
            **as_json(fault),
            "meaning": meaning_of(fault),
            "count": fault.count,
            "timestamp": fault.timestamp,
            "source": entry.source,
            "file": restored(entry.stream) if is_file and self._config.web.show_paths else None,
            "line": None,
            "offset": fault.offset if is_file and fault.offset >= 0 else None,
        }

    def _page(self) -> Response:
        health = self._judge()
        counts = sorted(self._ledger.published.counts.items(), key=lambda pair: -pair[1].last)
        errors = [(key, series) for key, series in counts if isinstance(key, ErrorLabels)]
        causes: Counter[tuple[str, str]] = Counter()
        producers = defaultdict(set)
        for labels, series in sorted(errors, key=lambda pair: pair[0].status == FLUSH.name):
            causes[labels.status, labels.vendor_syndrome] += series.count
            producers[labels.status, labels.vendor_syndrome].add(labels.producer)
        html = _template().render(
            host=self._host_name,
            notice=self._config.web.notice,
            version=__version__,
            findings=health.findings,
            snapshot=health.snapshot,
            causes=[
                (
                    BY_NAME[status],
                    vendor,
                    count,
                    advise(status, _number(vendor)).fitted(*producers[status, vendor]),
                )
                for (status, vendor), count in list(causes.items())[:_ROWS]
            ],
            failures=[
                (key, series, advise_setup(key.failure, key.errno).fitted(key.producer))
                for key, series in counts
                if isinstance(key, SetupLabels)
            ],
            rows=_ROWS,
            errors=self._faults("completion")[:_ROWS],
            events=[pair for pair in counts if isinstance(pair[0], EventLabels)][:_ROWS],
            drops=[pair for pair in counts if isinstance(pair[0], DropLabels)],
            probes=self._scheduler.statuses,
            sources=self._ledger.following.sources,
            store=self._ledger.store,
        )
        body = html.encode(errors="backslashreplace")  # A file's name need not be UTF-8.
        return Response(HTTPStatus.OK, body, "text/html; charset=utf-8", _POLICY)


def _number(code: str) -> int | None:
    return int(code, 16) if code.startswith("0x") else None


@cache
def _template() -> "Template":
    """Jinja's memory is spent only on hosts whose page someone opens."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("mlx_exporter.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters["utc"] = lambda at: time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))
    environment.filters["gigabits"] = gigabits
    environment.globals.update(
        OWNERS=OWNERS, EVENTS=EVENTS, PORT_STATES=_PORT_STATES, report=report, verdict_on=verdict_on
    )
    return environment.get_template("status.html")
