"""One HTTP request to another exporter. The caller sets the time limit.

No proxy is used and no redirect is followed, so only the host that was named is ever asked.
"""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import h11

from mlx_exporter.runtime.worker import Worker

_CHUNK_BYTES = 64 * 1024


class ConnectError(Exception):
    def __init__(self, cause: OSError) -> None:
        super().__init__(os.strerror(cause.errno) if cause.errno else "it cannot be reached")
        self.is_refused = isinstance(cause, ConnectionRefusedError)


class CutOffError(OSError):
    """The connection ended in the middle of an HTTP answer."""

    def __init__(self) -> None:
        super().__init__(errno.ECONNABORTED, "its answer was cut off")


class Server(NamedTuple):
    host: str
    port: int
    # They are tried in turn.
    addresses: Sequence[str]
    tls: ssl.SSLContext | None


class Answer(NamedTuple):
    status: int
    # By their names in lower case.
    headers: dict[bytes, bytes]
    body: bytearray
    # The one that was reached.
    address: str


async def addresses_of(host: str) -> list[str]:
    """Empty if it has none. asyncio's own look-up waits for a stuck one past any deadline."""
    with suppress(ValueError):
        return [str(ip_address(host))]
    worker = Worker("lookup")
    try:
        found = await worker.call(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    finally:
        worker.shutdown()
    return [str(entry[4][0]) for entry in found]


async def request(
    server: Server,
    path: str,
    headers: Mapping[str, str],
    body: bytes | None,
    check_size: Callable[[int, int], None],
) -> Answer:
    """A GET, or with `body` a POST. Raises `ConnectError`, `OSError` or `h11.ProtocolError`.

    `check_size` is given the bytes just read and those of the whole answer, and may raise.
    """
    name = f"[{server.host}]" if ":" in server.host else server.host
    own = {"Host": f"{name}:{server.port}", "Connection": "close", **headers}
    if body is not None:
        own["Content-Length"] = str(len(body))
    http, method = h11.Connection(h11.CLIENT), "GET" if body is None else "POST"
    head = http.send(h11.Request(method=method, target=path, headers=list(own.items())))
    address, reader, writer = await _connect(server)
    start, size, is_closed = b"", 0, False
    try:
        if server.tls:
            await writer.start_tls(server.tls, server_hostname=server.host)
        writer.write(head + (body or b""))
        answer = Answer(0, {}, bytearray(), address)
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(data := await reader.read(_CHUNK_BYTES))
                start, size, is_closed = start or data, size + len(data), not data
                check_size(len(data), size)
            elif isinstance(event, h11.Data):
                answer.body.extend(event.data)
            elif isinstance(event, h11.Response):
                answer = answer._replace(status=event.status_code, headers=dict(event.headers))
        return answer
    except (ConnectionError, h11.RemoteProtocolError) as error:
        if start.startswith(b"HTTP/") and (is_closed or isinstance(error, ConnectionError)):
            raise CutOffError from None
        raise
    finally:
        writer.transport.abort()


async def _connect(server: Server) -> tuple[str, asyncio.StreamReader, asyncio.StreamWriter]:
    failure = OSError()
    for address in server.addresses:
        try:
            return address, *await asyncio.open_connection(address, server.port)
        except OSError as error:
            failure = error
    raise ConnectError(failure)
