"""What a host of the simulated cluster serves: the exporter's own metrics and pages."""

from http import HTTPStatus

import msgspec

from mlx_exporter.catalogue.finding import HEALTH_PATH, HISTORY_PATH
from mlx_exporter.demo.past import SimulatedHost
from mlx_exporter.health.reporting import report_of
from mlx_exporter.metrics.collectors import Parts, scrape_of
from mlx_exporter.metrics.process import Reloads
from mlx_exporter.probes.protocol import ShortAnswer
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.web.routes import Routes
from mlx_exporter.web.server import Request, Response, json_response
from mlx_exporter.web.status import StatusPages


def routes_of(name: str, host: SimulatedHost, worker: Worker) -> Routes:
    inputs, judge, clock = host.inputs, host.saved_health, Clock()
    pages = StatusPages(
        inputs.config, name, inputs.checkpointer, judge, inputs.scheduler, host.last_watch
    ).routes()
    pages[HEALTH_PATH] = lambda: json_response({"host": name, **judge().as_json()})
    pages[HISTORY_PATH] = lambda: json_response(report_of(name, judge()).as_json())
    scrape = scrape_of(inputs, Parts(judge, name, clock, clock.time(), Reloads(clock), None))
    routes = Routes(worker, is_ready=lambda: True)
    routes.configure(scrape, pages, _refuse_to_test)
    return routes


async def _refuse_to_test(_request: Request) -> Response:
    """With the status of a responder that is off, whose unsigned reason clients show."""
    answer = ShortAnswer("it is simulated, and a sweep or probe needs real RDMA adapters")
    return Response(HTTPStatus.NOT_FOUND, msgspec.json.encode(answer), "application/json")
