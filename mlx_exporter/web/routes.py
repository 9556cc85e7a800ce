"""What each path serves."""

import zlib
from collections.abc import Callable, Mapping
from http import HTTPStatus

import msgspec
from prometheus_client.exposition import choose_encoder, gzip_accepted

from mlx_exporter.metrics.scrape import Scrape
from mlx_exporter.probes.protocol import PATH as RESPONDER_PATH
from mlx_exporter.probes.protocol import Message
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.web.server import Handler, Request, Response, text
from mlx_exporter.web.sharing import Sharing

# Made on the scrape's thread.
Page = Callable[[], Response]

_GZIP = 16 + zlib.MAX_WBITS
_NOT_FOUND = text(HTTPStatus.NOT_FOUND, "Not found. The metrics are at /metrics.")


class Routes:
    """Hands each request to its page. A reload changes the pages while requests wait."""

    def __init__(self, worker: Worker, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready
        # One thread, however many clients ask: reading a device can take firmware commands.
        self._worker = worker
        self._sharing = Sharing()
        self._scrape = Scrape({})
        self._pages: Mapping[str, Page] = {}
        self._responder: Handler | None = None
        self._fixed: dict[str, Handler] = {
            "/": self._landing,
            "/metrics": self._metrics,
            "/-/healthy": self._healthy,
            "/-/ready": self._ready,
        }

    def configure(
        self, scrape: Scrape, pages: Mapping[str, Page], responder: Handler | None
    ) -> None:
        self._scrape, self._pages, self._responder = scrape, pages, responder

    async def handle(self, request: Request) -> Response:
        if request.path == RESPONDER_PATH:
            if self._responder:
                return await self._responder(request)
            body = msgspec.json.encode(Message("its responder is not enabled"))
            return Response(HTTPStatus.NOT_FOUND, body, "application/json")
        handler = self._page if request.path in self._pages else self._fixed.get(request.path)
        if not handler:
            return _NOT_FOUND
        if request.method not in ("GET", "HEAD"):
            return Response(HTTPStatus.METHOD_NOT_ALLOWED, b"", headers={"Allow": "GET, HEAD"})
        return await handler(request)

    async def _page(self, request: Request) -> Response:
        async def make() -> Response:
            page = self._pages.get(request.path)
            return await self._worker.call(page) if page else _NOT_FOUND

        return await self._sharing.answer(request.path, make)

    async def _metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        is_gzip = gzip_accepted(request.headers.get("accept-encoding", ""))
        return await self._sharing.answer(
            (content_type, is_gzip),
            lambda: self._worker.call(self._encode, encode, content_type, is_gzip),
        )

    def _encode(
        self, encode: Callable[[Scrape], bytes], content_type: str, is_gzip: bool
    ) -> Response:
        """On the scrape's thread."""
        body = encode(self._scrape)
        if not is_gzip:
            return Response(HTTPStatus.OK, body, content_type)
        # Higher levels cost more than the encoding itself, and save little.
        body = zlib.compress(body, 1, _GZIP)
        return Response(HTTPStatus.OK, body, content_type, {"Content-Encoding": "gzip"})

    async def _landing(self, _request: Request) -> Response:
        return text(HTTPStatus.OK, "mlx-exporter. The metrics are at /metrics.")

    async def _healthy(self, _request: Request) -> Response:
        return text(HTTPStatus.OK, "Healthy.")

    async def _ready(self, _request: Request) -> Response:
        if self._is_ready():
            return text(HTTPStatus.OK, "Ready.")
        return text(HTTPStatus.SERVICE_UNAVAILABLE, "Not ready: log sources are starting.")
