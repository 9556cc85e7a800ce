"""Basic authentication. bcrypt is slow on purpose, so its checks wait in a short, fair queue."""

import asyncio
import hmac
import os
import time
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Generic, TypeVar

from mlx_exporter.probes.protocol import PATH as RESPONDER_PATH
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.web.server import Request, Response

T = TypeVar("T")

MAX_QUEUED = 64
# The share of one core that checking wrong passwords may use. The rest of the host belongs to its
# jobs.
_CPU_SHARE = 0.1
# A request waits this long, half of Prometheus's default timeout. Its check then stays queued, so
# that the next scrape finds it done.
_WAIT_SECONDS = 5
# bcrypt uses only this many bytes. Go's library ignores the rest, but Python's would raise.
_PASSWORD_BYTES = 72
# The kubelet's probes have no password, and the responder checks a signature of its own.
_OPEN_PATHS = "/-/healthy", "/-/ready", RESPONDER_PATH

_UNAUTHORIZED = Response(
    HTTPStatus.UNAUTHORIZED,
    b"Unauthorized.\n",
    headers={"WWW-Authenticate": 'Basic realm="mlx-exporter", charset="UTF-8"'},
)
_BUSY = Response(
    HTTPStatus.TOO_MANY_REQUESTS,
    b"Too many passwords are waiting to be checked. Try again.\n",
    headers={"Retry-After": str(_WAIT_SECONDS)},
)


class FairQueue(Generic[T]):
    """A bounded queue that serves its clients round-robin, however many items one of them adds."""

    def __init__(self, size: int) -> None:
        self._size = size
        # Each client's items. The client to be served next comes first, and no list is empty.
        self._by_client: dict[str, list[T]] = {}
        self._has_grown = asyncio.Event()

    def put(self, client: str, item: T) -> T:
        """Returns the item, or its equal if the client has queued one already.

        Beyond the size, the client with the most items loses its newest, which may be this one.
        """
        own = self._by_client.setdefault(client, [])
        if item in own:
            return own[own.index(item)]
        own.append(item)
        if sum(map(len, self._by_client.values())) > self._size:
            max(own, *self._by_client.values(), key=len).pop()
            if not own:
                del self._by_client[client]
        self._has_grown.set()
        return item

    async def get(self) -> T:
        while not self._by_client:
            self._has_grown.clear()
            await self._has_grown.wait()
        client = next(iter(self._by_client))
        item, *rest = self._by_client.pop(client)
        if rest:
            self._by_client[client] = rest
        return item


@dataclass(frozen=True, slots=True)
class _PasswordAttempt:
    user: bytes
    password: bytes = field(repr=False)
    password_hash: bytes = field(repr=False)
    checked: asyncio.Event = field(default_factory=asyncio.Event, compare=False)


class BasicAuth:
    """Checks passwords. It outlives reloads, so an unchanged user is not checked again."""

    def __init__(self) -> None:
        self._hashes: dict[bytes, bytes] = {}
        # For each user, an HMAC of the password that was found right. Wrong passwords never replace
        # it.
        self._verified: dict[bytes, bytes] = {}
        self._key = os.urandom(32)
        self._queue = FairQueue[_PasswordAttempt](MAX_QUEUED)
        self._worker = Worker("passwords")

    def configure(self, users: Mapping[str, str]) -> None:
        """Give at least one user, each with a hash that bcrypt can read."""
        hashes = {user.encode(): password_hash.encode() for user, password_hash in users.items()}
        self._verified = {
            user: fingerprint
            for user, fingerprint in self._verified.items()
            if hashes.get(user) == self._hashes[user]
        }
        self._hashes = hashes

    async def refusal(self, request: Request) -> Response | None:
        if request.path in _OPEN_PATHS:
            return None
        if not (given := _credentials(request.headers.get("authorization", ""))):
            return _UNAUTHORIZED
        user, password = given
        attempt = _PasswordAttempt(user, password, self._hashes.get(user) or self._decoy(user))
        if self._is_verified(attempt):
            return None
        attempt = self._queue.put(request.client_address, attempt)
        # A request that the full queue dropped waits too, or a flooding client would retry at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await attempt.checked.wait()
        if self._is_verified(attempt):
            return None
        return _UNAUTHORIZED if attempt.checked.is_set() else _BUSY

    async def run(self) -> None:
        """Check the queued passwords, one at a time, until cancelled."""
        while True:
            attempt = await self._queue.get()
            is_match, cpu_seconds = await self._worker.call(_check, attempt)
            # The hash may be a decoy, or one that a reload has since revoked.
            is_right = is_match and self._hashes.get(attempt.user) == attempt.password_hash
            if is_right:
                self._verified[attempt.user] = self._fingerprint(attempt)
            attempt.checked.set()
            if not is_right:
                await asyncio.sleep(cpu_seconds / _CPU_SHARE - cpu_seconds)

    def close(self) -> None:
        self._worker.shutdown()

    def _decoy(self, user: bytes) -> bytes:
        """A real user's hash, to check the password of an unknown name against.

        The time taken then does not reveal which users exist. The same name always gets the same
        hash, since hashes can differ in cost.
        """
        return min(self._hashes.values(), key=lambda real: hmac.digest(real, user, "sha256"))

    def _is_verified(self, attempt: _PasswordAttempt) -> bool:
        known = self._verified.get(attempt.user, b"")
        return hmac.compare_digest(known, self._fingerprint(attempt))

    def _fingerprint(self, attempt: _PasswordAttempt) -> bytes:
        return hmac.digest(self._key, attempt.password, "sha256")


def _credentials(authorization: str) -> tuple[bytes, bytes] | None:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, colon, password = b64decode(encoded.strip(), validate=True).partition(b":")
    except ValueError:
        return None
    return (user, password[:_PASSWORD_BYTES]) if colon and scheme.lower() == "basic" else None


def _check(attempt: _PasswordAttempt) -> tuple[bool, float]:
    """Blocks. Whether the password matches, and the CPU seconds that it took to find out."""
    import bcrypt  # Late, so that it costs no memory until a password has to be checked.

    started = time.thread_time()
    return bcrypt.checkpw(attempt.password, attempt.password_hash), time.thread_time() - started
