"""What each path serves."""

import asyncio
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping
from http import HTTPStatus

import msgspec
from prometheus_client.exposition import choose_encoder, gzip_accepted

from mlx_exporter.metrics.scrape import Scrape
from mlx_exporter.probes.protocol import (
    CHALLENGE_HEADER,
    NONCE_HEADER,
    PROOF_HEADER,
    SIGNATURE_HEADER,
    Authenticator,
    Challenge,
    ResponderRequest,
    ShortAnswer,
)
from mlx_exporter.probes.protocol import PATH as RESPONDER_PATH
from mlx_exporter.probes.responder import Responder, ResponderAnswer
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.web.server import Handler, Request, Response, text

# A function that builds a page. It runs on the scrape's thread.
Page = Callable[[], Response]

_GZIP = 16 + zlib.MAX_WBITS
_NOT_FOUND = text(HTTPStatus.NOT_FOUND, "Not found. The metrics are at /metrics.")

_decode = msgspec.json.Decoder(ResponderRequest).decode


class Routes:
    """Hands each request to its page. A reload changes the pages while requests wait."""

    def __init__(self, worker: Worker, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready
        # One thread, however many clients ask: reading a device can take firmware commands.
        self._worker = worker
        self._shared = SharedResponses()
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
            body = msgspec.json.encode(ShortAnswer("its responder is not enabled"))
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

        return await self._shared.answer(request.path, make)

    async def _metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        is_gzip = gzip_accepted(request.headers.get("accept-encoding", ""))
        return await self._shared.answer(
            (content_type, is_gzip),
            lambda: self._worker.call(self._encode, encode, content_type, is_gzip),
        )

    def _encode(
        self, encode: Callable[[Scrape], bytes], content_type: str, is_gzip: bool
    ) -> Response:
        """Runs on the scrape's thread."""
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


class ResponderRoute:
    """The responder's route. Nothing is parsed or started before the signature is checked."""

    def __init__(
        self, authenticator: Authenticator, responder: Responder, statuses: Counter[int]
    ) -> None:
        self._authenticator = authenticator
        self._responder = responder
        self._statuses = statuses

    async def handle(self, request: Request) -> Response:
        answer: msgspec.Struct
        headers = {"Cache-Control": "no-store"}
        challenge, signature, nonce = (
            request.headers.get(h, "") for h in (CHALLENGE_HEADER, SIGNATURE_HEADER, NONCE_HEADER)
        )
        if request.method != "POST":
            body = msgspec.json.encode(Challenge(self._authenticator.challenge()))
            return Response(HTTPStatus.OK, body, "application/json", headers)
        if refusal := self._authenticator.refusal(challenge, signature, request.body):
            status, answer = HTTPStatus.UNAUTHORIZED, ShortAnswer(refusal)
        else:
            status, answer = await self._answer(request)
        self._statuses[status] += 1
        body = msgspec.json.encode(answer)
        if not refusal:
            headers[PROOF_HEADER] = self._authenticator.proof(nonce, signature, body)
        return Response(status, body, "application/json", headers)

    async def _answer(self, request: Request) -> ResponderAnswer:
        try:
            asked = _decode(request.body)
        except (ValueError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, ShortAnswer(ascii(str(error))[1:-1][:300])
        return await self._responder.answer(asked, request.local_address)


class SharedResponses:
    """Builds one response for all the clients that wait for the same page.

    Pages are built one at a time, so any number of clients delays a scrape by only a few builds. A
    request joins only a build that has not begun, so it never gets a reading from before it asked.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._queued: dict[Hashable, asyncio.Task[Response]] = {}
        self._waiters: Counter[asyncio.Task[Response]] = Counter()

    async def answer(self, key: Hashable, make: Callable[[], Awaitable[Response]]) -> Response:
        if key not in self._queued:
            self._queued[key] = asyncio.create_task(self._make(key, make))
        task = self._queued[key]
        self._waiters[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task]
                if self._queued.get(key) is task:  # Every client left before the build began.
                    self._queued.pop(key).cancel()

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[Response]]) -> Response:
        async with self._lock:
            del self._queued[key]
            return await make()
