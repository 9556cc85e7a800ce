"""Clients that ask and never read."""

import asyncio
import socket
from contextlib import ExitStack
from http import HTTPStatus

import pytest

from mlx_exporter.web.routes import SharedResponses
from mlx_exporter.web.server import MAX_CONNECTIONS, Response, Server
from tests.logs.sources.logs import ERRORS, record
from tests.support.exporter import append, following


@pytest.mark.parametrize("path", ["/metrics", "/"])
def test_more_slow_clients_than_the_limit_stop_no_scrape(log, start_exporter, path):
    exporter = start_exporter(following(log))
    append(log, b"".join(map(record, range(300))))
    exporter.wait_for_total(ERRORS, 300)
    host, port = exporter.address.split(":")

    with ExitStack() as clients:
        for _ in range(MAX_CONNECTIONS + 2):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode() * 300)

        assert [exporter.scrape().total(ERRORS) for _ in range(5)] == [300] * 5


def test_only_a_few_large_answers_are_kept_for_slow_clients():
    alive = []

    class Body(bytes):
        def __del__(self):
            alive.pop()

    async def handler(_request):
        alive.append(None)
        return Response(HTTPStatus.OK, Body(20_000_000))

    async def main(listener):
        serving = asyncio.create_task(Server(listener, handler).run())
        clients = []
        for _ in range(20):
            clients.append(client := await asyncio.open_connection(*listener.getsockname()))
            client[1].write(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            await client[0].readline()
        assert len(alive) <= 4
        serving.cancel()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(listener))


def test_those_who_wait_share_an_answer_but_never_one_that_was_begun():
    async def main():
        sharing, made, may_end = SharedResponses(), [], asyncio.Event()

        async def make():
            made.append(len(made))
            number = made[-1]
            await may_end.wait()
            return number

        first = asyncio.create_task(sharing.answer("page", make))
        while not made:  # noqa: ASYNC110
            await asyncio.sleep(0)
        later = [asyncio.create_task(sharing.answer("page", make)) for _ in range(100)]
        await asyncio.sleep(0)
        later.pop().cancel()
        may_end.set()
        return await asyncio.gather(first, *later)

    assert asyncio.run(main()) == [0] + [1] * 99
