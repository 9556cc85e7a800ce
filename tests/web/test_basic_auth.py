"""Who is admitted, and what those who are not can cost. No test here depends on a duration."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager
from http import HTTPStatus

import bcrypt
import pytest

from mlx_exporter.web import basic_auth
from mlx_exporter.web.basic_auth import MAX_QUEUED, BasicAuth, FairQueue
from mlx_exporter.web.server import MAX_CONNECTIONS, Request, Response, Server
from tests.support.waiting import PATIENCE_SECONDS, wait_for
from tests.web.passwords import basic, hashed

USERS = {"alice": hashed("right"), "bob": hashed("his own")}


class Checks:
    """Notes each call of the real bcrypt, and holds it while `may_end` is clear."""

    def __init__(self):
        self.passwords, self.hashes = [], []
        self.may_end = threading.Event()
        self.may_end.set()
        self._real = bcrypt.checkpw

    def __call__(self, password, password_hash):
        self.passwords.append(password.decode())
        self.hashes.append(password_hash.decode())
        assert self.may_end.wait(PATIENCE_SECONDS)
        return self._real(password, password_hash)

    async def wait_for(self, password):
        await asyncio.to_thread(wait_for, lambda: password in self.passwords, password)


@pytest.fixture(autouse=True)
def checks(monkeypatch):
    monkeypatch.setattr(basic_auth, "_CPU_SHARE", 1)
    monkeypatch.setattr(basic_auth, "_WAIT_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(bcrypt, "checkpw", checks := Checks())
    yield checks
    checks.may_end.set()


@asynccontextmanager
async def running(users=USERS):
    auth = BasicAuth()
    auth.configure(users)
    task = asyncio.create_task(auth.run())
    try:
        yield auth
    finally:
        task.cancel()
        auth.close()


async def status(auth, credentials, client="192.0.2.1"):
    headers = basic(credentials) if isinstance(credentials, str) else credentials
    refusal = await auth.refusal(Request("GET", "/metrics", headers, b"", "127.0.0.1", client))
    return refusal.status if refusal else 200


def statuses(users, *tries):
    async def main():
        async with running(users) as auth:
            return [await status(auth, credentials) for credentials in tries]

    return asyncio.run(main())


@pytest.mark.parametrize("variant", ["2a", "2b", "2y"])
def test_passwords_are_read_as_node_exporter_reads_them(variant):
    passwords = {"colon": "p:w", "long": "x" * 72, "empty": "", "é": "é"}
    users = {user: hashed(password, variant) for user, password in passwords.items()}
    right = "colon:p:w", "long:" + "x" * 90, "long:" + "x" * 72, "empty:", "é:é"
    wrong = "Colon:p:w", "colon:p:w\0", "long:" + "x" * 71, "empty", "colon:é", ":"
    lower_case = {"authorization": "basic ZW1wdHk6"}

    assert set(statuses(users, *right, lower_case)) == {200}
    assert set(statuses(users, *right, *wrong)[len(right) :]) == {401}


@pytest.mark.parametrize("header", ["", "Basic", "Basic !", "Basic é", "Bearer YWxpY2U6cmlnaHQ="])
def test_a_header_without_credentials_costs_no_check(checks, header):
    assert (statuses(USERS, {"authorization": header}), checks.passwords) == ([401], [])


def test_an_unknown_user_costs_what_a_real_one_does_and_cannot_use_its_password(checks):
    users = {"alice": hashed("right"), "bob": hashed("right", cost=5)}
    strangers = [f"user{number}:right" for number in range(30)]

    assert set(statuses(users, *strangers, *strangers)) == {401}

    assert set(checks.hashes) == set(users.values())
    assert checks.hashes[:30] == checks.hashes[30:]


def test_a_right_password_is_checked_once_whatever_comes_between(checks):
    async def main():
        async with running() as auth:
            assert await asyncio.gather(*(status(auth, "alice:right") for _ in "ab")) == [200] * 2
            assert await status(auth, "alice:wrong") == 401
            auth.configure({"alice": USERS["alice"]})
            assert await status(auth, "alice:right") == 200

    asyncio.run(main())

    assert checks.passwords == ["right", "wrong"]


@pytest.mark.parametrize("users", [{"bob": USERS["bob"]}, {"alice": hashed("new")}])
def test_a_reload_revokes_a_password_even_while_it_is_being_checked(checks, users):
    async def main():
        async with running() as auth:
            checks.may_end.clear()
            asking = asyncio.create_task(status(auth, "alice:right"))
            await checks.wait_for("right")
            auth.configure(users)
            checks.may_end.set()
            assert await asking == 401

            auth.configure(USERS)
            assert await status(auth, "alice:right") == 200
            auth.configure(users)
            assert await status(auth, "alice:right") == 401

    asyncio.run(main())


def test_a_check_outlives_the_request_that_gave_up_on_it(checks, monkeypatch):
    monkeypatch.setattr(basic_auth, "_WAIT_SECONDS", 0)

    async def main():
        async with running() as auth:
            assert await status(auth, "alice:right") == 429
            await status(auth, "bob:next")
            await checks.wait_for("next")
            assert await status(auth, "alice:right") == 200

    asyncio.run(main())


def test_only_a_wrong_password_is_followed_by_a_proportional_pause(monkeypatch):
    rests = []

    async def rest(seconds):
        rests.append(seconds)

    monkeypatch.undo()
    monkeypatch.setattr(basic_auth, "_check", lambda attempt: (attempt.password == b"right", 2))
    monkeypatch.setattr(asyncio, "sleep", rest)

    statuses(USERS, "alice:right", "alice:wrong", "nobody:right")

    assert rests == [18, 18]


def test_the_queue_is_bounded_and_the_client_with_most_items_loses_one():
    async def main():
        queue = FairQueue(4)
        for item in "a1", "a2", "a3", "a4", "a5", "b1", "b1", "c1":
            queue.put(item[0], item)
        first = [await queue.get() for _ in range(4)]
        for item in "d1", "e1", "f1", "g1", "h1":
            queue.put(item[0], item)
        second = [await queue.get() for _ in range(4)]
        queue.put("i", "i1")
        return first, second, await queue.get()

    assert asyncio.run(main()) == (["a1", "b1", "c1", "a2"], ["d1", "e1", "f1", "g1"], "i1")


def test_a_flood_holds_up_no_known_scraper_and_a_new_one_for_one_check(checks):
    async def main(listener):
        arrived, clients, may_answer = [], [], asyncio.Event()

        async def handler(request):
            if request.path == "/slow":
                await may_answer.wait()
            return Response(HTTPStatus.OK, b"")

        async def ask(credentials, path="/", source="127.0.0.1"):
            count, address = len(arrived), listener.getsockname()
            reader, writer = await asyncio.open_connection(*address, local_addr=(source, 0))
            clients.append(writer)
            header = basic(credentials)["authorization"]
            writer.write(f"GET {path} HTTP/1.0\r\nAuthorization: {header}\r\n\r\n".encode())
            while len(arrived) == count:  # noqa: ASYNC110
                await asyncio.sleep(0)
            return reader

        async with running() as auth, asyncio.timeout(PATIENCE_SECONDS):
            server = Server(listener, handler)
            server.guard = lambda request: arrived.append(request) or auth.refusal(request)
            serving = asyncio.create_task(server.run())
            assert b" 200 " in await (await ask("alice:right")).read()
            under_way = await ask("alice:right", "/slow")
            checks.may_end.clear()
            for number in range(MAX_CONNECTIONS + MAX_QUEUED):
                await ask(f"alice:guess {number}")

            assert b" 200 " in await (await ask("alice:right")).read()
            may_answer.set()
            assert b" 200 " in await under_way.read()
            newcomer = await ask("bob:his own", source="127.0.0.2")
            checks.may_end.set()
            assert b" 200 " in await newcomer.read()
            serving.cancel()
        for client in clients:
            client.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(listener))

    assert checks.passwords[:4] == ["right", "guess 0", "guess 1", "his own"]
