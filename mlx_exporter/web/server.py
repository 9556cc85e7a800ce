"""A small HTTP server on the event loop, so that a connection costs no thread."""

import asyncio
import json
import logging
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TypeVar

import h11

from mlx_exporter.config.values import ConfigError
from mlx_exporter.config.web import RateLimit
from mlx_exporter.web.tls import Tls

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_CONNECTIONS = 128
MAX_BODY_BYTES = 4096
_MAX_HEADER_BYTES = 16384
_MAX_UNSENT_BYTES = 8 * 1024 * 1024
# This many response bodies may be in flight whatever their size: one for each of two Prometheus
# servers, and one more.
_BODIES_ALWAYS_KEPT = 3
_SLICE_BYTES = 32 * 1024
# Longer than scrape intervals, so that Prometheus keeps its connection.
_IDLE_SECONDS = 150
_HANDSHAKE_SECONDS = 10
_SEND_SECONDS = 30
_LINGER_SECONDS = 2
# A kubelet that was refused would restart the exporter.
_UNLIMITED_PATHS = "/-/healthy", "/-/ready"


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    # The local address at which the request arrived.
    local_address: str
    client_address: str


@dataclass(frozen=True, slots=True)
class Response:
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


Handler = Callable[[Request], Awaitable[Response]]
# Gives a refusal, or None to let the request through.
Guard = Callable[[Request], Awaitable[Response | None]]


def json_response(content: object) -> Response:
    return Response(HTTPStatus.OK, json.dumps(content).encode(), "application/json")


def text(status: HTTPStatus, message: str) -> Response:
    return Response(status, f"{message}\n".encode())


def listen(address: str) -> socket.socket:
    """Bind `host:port`, `[host]:port` or `:port`, which means every address."""
    host, colon, port = address.rpartition(":")
    host = host.strip("[]")
    flag = f"--web.listen-address {address}"
    if not colon or not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise ConfigError(f"{flag}: write HOST:PORT or :PORT, as in 127.0.0.1:19683")
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise ConfigError(
            f"{flag}: cannot listen there: {why}; stop what is using it, or choose another"
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Server:
    """An HTTP server with limits on its connections, and on response bytes not yet sent.

    At either limit it closes the connection that has kept it waiting longest. It never refuses a
    new connection, which may be from Prometheus.
    """

    def __init__(self, listener: socket.socket, handler: Handler) -> None:
        self.tls: Tls | None = None
        self.guard: Guard | None = None
        self.added_headers: Mapping[str, str] = {}
        self.rate_limit = RateLimit()
        # The rate limit's token bucket, as the time at which it will be full again.
        self._full_at = 0.0
        self._listener = listener
        self._handler = handler
        # Oldest first, each with the body that it is being sent.
        self._connections: dict[asyncio.Task[None], bytes] = {}
        # The connections that are waiting for their client, longest first. These are closed first
        # when the server is full.
        self._waiting: dict[asyncio.Task[None], None] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    client, _ = await loop.sock_accept(self._listener)
                except OSError as error:  # Out of descriptors, or the client has gone.
                    log.debug("cannot accept a connection: %s", error)
                    await asyncio.sleep(0.1)
                    continue
                if len(self._connections) >= MAX_CONNECTIONS:
                    self._drop(next(iter(self._waiting or self._connections)))
                task = tasks.create_task(self._serve(client, self.tls))
                self._connections[task] = b""
                task.add_done_callback(self._drop)
                await asyncio.sleep(0)  # Accepting never yields while clients are queued.

    def _drop(self, task: asyncio.Task[None]) -> None:
        self._waiting.pop(task, None)
        self._connections.pop(task, None)
        task.cancel()

    def _bound_unsent(self) -> None:
        for task in [task for task in self._waiting if self._connections.get(task)]:
            sizes = {id(body): len(body) for body in self._connections.values() if body}
            if len(sizes) <= _BODIES_ALWAYS_KEPT or sum(sizes.values()) <= _MAX_UNSENT_BYTES:
                return
            self._drop(task)

    async def _serve(self, client: socket.socket, tls: Tls | None) -> None:
        # From here on asyncio owns the socket, and closes it. Cancellation is suppressed because a
        # cancelled task keeps its frames, and so its response, until the next garbage collection.
        with suppress(OSError, h11.ProtocolError, asyncio.CancelledError):
            reader, writer = await self._from_client(self._open(client, tls), _HANDSHAKE_SECONDS)
            try:
                if tls and not tls.admits(writer.get_extra_info("peercert")):
                    return
                connection = h11.Connection(h11.SERVER, _MAX_HEADER_BYTES)
                while await self._exchange(connection, reader, writer):
                    connection.start_next_cycle()
                if connection.their_state not in (h11.CLOSED, h11.MUST_CLOSE):
                    await self._from_client(_discard(reader, writer), _LINGER_SECONDS)
                writer.close()
                await self._from_client(writer.wait_closed(), _SEND_SECONDS)
            finally:
                writer.transport.abort()

    async def _open(
        self, client: socket.socket, tls: Tls | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(_MAX_HEADER_BYTES)
        transport, protocol = await loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader),
            client,
            ssl=tls.context() if tls else None,
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

    async def _exchange(
        self, connection: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bool:
        """Answer one request, and tell whether the connection can take another."""
        request = None
        try:
            request = await self._from_client(_receive(connection, reader, writer))
            if request is None:
                return False
            response = await self._respond(request, is_pipelined=bool(connection.trailing_data[0]))
        except h11.RemoteProtocolError as error:
            status = HTTPStatus(error.error_status_hint)
            response = text(status, status.phrase)
        headers = {
            "Content-Type": response.content_type,
            "Content-Length": str(len(response.body)),
            "X-Content-Type-Options": "nosniff",
            **response.headers,
        }
        # A site's Content-Security-Policy is sent beside a page's own, and browsers enforce both.
        lines = [*headers.items(), *self.added_headers.items()]
        head = h11.Response(
            status_code=response.status, reason=response.status.phrase, headers=lines
        )
        body = b"" if request and request.method == "HEAD" else response.body
        await self._send(connection, writer, head, body)
        return connection.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}

    async def _send(
        self,
        connection: h11.Connection,
        writer: asyncio.StreamWriter,
        head: h11.Response,
        body: bytes,
    ) -> None:
        """Send in slices, so that slow clients that share a body do not each buffer a copy."""
        task = asyncio.current_task()
        assert task
        self._connections[task] = body
        self._bound_unsent()
        data = connection.send(head) or b""
        async with asyncio.timeout(_SEND_SECONDS):
            for start in range(0, len(body) or 1, _SLICE_BYTES):
                piece = body[start : start + _SLICE_BYTES]
                writer.write(data + (connection.send(h11.Data(piece)) or b""))
                data = b""
                await self._from_client(writer.drain())
        # With a Content-Length, this produces no bytes to write.
        connection.send(h11.EndOfMessage())
        self._connections[task] = b""

    async def _from_client(self, step: Awaitable[T], seconds: float = _IDLE_SECONDS) -> T:
        """Await a step that is up to the client. Meanwhile a full server may disconnect it."""
        task = asyncio.current_task()
        assert task
        self._waiting[task] = None
        try:
            async with asyncio.timeout(seconds):
                return await step
        finally:
            self._waiting.pop(task, None)

    def _is_within_rate(self) -> bool:
        now, seconds, burst = time.monotonic(), self.rate_limit.seconds, self.rate_limit.burst
        # A reload may have made the bucket smaller.
        missing = min(max(self._full_at - now, 0), burst * seconds)
        is_within = not seconds or missing <= (burst - 1) * seconds
        self._full_at = now + missing + is_within * seconds
        return is_within

    async def _respond(self, request: Request, *, is_pipelined: bool) -> Response:
        if request.path not in _UNLIMITED_PATHS and not self._is_within_rate():
            return text(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests for rate_limit.")
        try:
            # While its password is being checked, a connection may be closed like an idle one.
            if self.guard and (refusal := await self._from_client(self.guard(request))):
                return refusal
            answer = self._handler(request)
            # No scraper pipelines its requests, so a client that does may be closed like an idle
            # one too.
            return await (self._from_client(answer) if is_pipelined else answer)
        except Exception:
            log.exception("a request failed")
            return text(HTTPStatus.INTERNAL_SERVER_ERROR, "The request failed; see the log.")


async def _discard(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Read the remaining input. Closing without that sends a reset, which can lose the reply."""
    if writer.can_write_eof():
        writer.write_eof()
    while await reader.read(_MAX_HEADER_BYTES):
        pass


async def _receive(
    connection: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> Request | None:
    head, body = None, b""
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(_MAX_HEADER_BYTES))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
            if len(body) > MAX_BODY_BYTES:
                raise h11.RemoteProtocolError("body", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        elif isinstance(event, h11.EndOfMessage) and head:
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            path = head.target.decode("latin-1").partition("?")[0]
            local, client = _address(writer, "sockname"), _address(writer, "peername")
            return Request(head.method.decode(), path, headers, body, local, client)
        else:
            return None


def _address(writer: asyncio.StreamWriter, end: str) -> str:
    """The address of one end of the connection, or an empty string if the client has gone."""
    host, *_ = writer.get_extra_info(end) or ("",)
    return host.removeprefix("::ffff:")
