"""Many small HTTP servers on loopback ports, in one thread."""

import asyncio
import time
from contextlib import contextmanager, suppress
from threading import Thread

import msgspec
from msgspec.structs import replace


def response(body, status=200):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def reporting(report, **changes):
    """It answers with the present time, unless `changes` has another."""
    return lambda _: response(
        msgspec.json.encode(replace(report, **{"time": time.time()} | changes))
    )


def hanging(_request):
    return None


@contextmanager
def serving(*behaviours):
    """Gives an address for each. A behaviour makes an answer's bytes of a request's, or None."""

    async def listen(behaviour):
        async def handle(reader, writer):
            with suppress(OSError, asyncio.IncompleteReadError):
                answer = behaviour(await reader.readuntil(b"\r\n\r\n"))
                writer.write(answer or b"")
                await (reader.read() if answer is None else writer.drain())
            writer.close()

        return await asyncio.start_server(handle, "127.0.0.1", 0)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        servers = [loop.run_until_complete(listen(behaviour)) for behaviour in behaviours]
        (thread := Thread(target=loop.run_forever)).start()
        try:
            yield [f"127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in servers]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            for server in servers:
                server.close()
