"""One signed request to a responder, and its answer."""

import asyncio
import hmac
import os
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLError
from typing import NamedTuple, TypeVar

import msgspec

from mlx_exporter.config.probes import split_address
from mlx_exporter.probes.protocol import (
    CHALLENGE_HEADER,
    NONCE_HEADER,
    PATH,
    PROOF_HEADER,
    SIGNATURE_HEADER,
    Challenge,
    Credentials,
    Notice,
    Request,
    prove,
    sign,
)
from mlx_exporter.runtime.worker import Worker

T = TypeVar("T")

_ANSWER_BYTES = 2**20
_BUSY = (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_STRANGER = "its answer is not a responder's; perhaps only one of the two uses TLS"
_UNPROVEN = "its answer is not signed with the secret"


class UnreachableError(Exception):
    """The message says why."""


class RefusedError(Exception):
    def __init__(self, notice: Notice, *, is_busy: bool = False) -> None:
        super().__init__(notice.message)
        self.notice = notice
        self.is_busy = is_busy


class _Answer(NamedTuple):
    status: int
    body: bytes
    address: str
    is_proven: bool = False


class Remote(NamedTuple):
    """A responder at `HOST[:PORT]`."""

    peer: str
    credentials: Credentials
    # Older releases do not sign their answers, and may still serve probes.
    needs_proof: bool = False

    async def ask(self, request: Request, kind: type[T], seconds: float) -> tuple[T, str]:
        """Its answer, and the one that was reached of all the addresses that its name has."""
        worker = Worker("peer")
        try:
            async with asyncio.timeout(seconds):
                answer = await worker.call(self._exchange, msgspec.json.encode(request), seconds)
            if answer.status != HTTPStatus.OK:
                raise _refusal(answer)
            if self.needs_proof and not answer.is_proven:
                raise RefusedError(Notice(_UNPROVEN))
            return msgspec.json.decode(answer.body, type=kind), answer.address
        except OSError as error:
            why = error.strerror or "no answer"
            if isinstance(error, SSLError | ConnectionResetError):
                why += "; if it is running, compare the two hosts' TLS settings"
            raise UnreachableError(why) from None
        except (HTTPException, ValueError, RecursionError):
            raise RefusedError(Notice(_STRANGER)) from None
        finally:
            worker.shutdown()

    async def tell(self, request: Request, seconds: float) -> Notice | None:
        """For a request whose failure changes nothing."""
        with suppress(UnreachableError, RefusedError):
            return (await self.ask(request, Notice, seconds))[0]
        return None

    def _exchange(self, body: bytes, seconds: float) -> _Answer:
        """http.client follows no redirect and uses no proxy, so only the peer is ever asked."""
        host, port = split_address(self.peer)
        secret, nonce = self.credentials.secret, os.urandom(16).hex()
        connection = HTTPConnection(host, port, timeout=seconds)
        if tls := self.credentials.tls_context():
            connection = HTTPSConnection(host, port, timeout=seconds, context=tls)
        with closing(connection):
            connection.request("GET", PATH)
            address = connection.sock.getpeername()[0]
            response = connection.getresponse()
            text = response.read(_ANSWER_BYTES)
            if response.status != HTTPStatus.OK:
                return _Answer(response.status, text, address)
            challenge = msgspec.json.decode(text, type=Challenge).challenge
            signature = sign(secret, challenge, body)
            headers = {CHALLENGE_HEADER: challenge, SIGNATURE_HEADER: signature}
            connection.request("POST", PATH, body, headers | {NONCE_HEADER: nonce})
            response = connection.getresponse()
            text, proof = response.read(_ANSWER_BYTES), response.getheader(PROOF_HEADER, "")
        expected = prove(secret, nonce, signature, text)
        return _Answer(
            response.status, text, address, hmac.compare_digest(proof.encode(), expected.encode())
        )


def _refusal(answer: _Answer) -> RefusedError:
    try:
        notice = msgspec.json.decode(answer.body, type=Notice)
    except ValueError:
        return RefusedError(Notice(f"HTTP status {answer.status}"))
    return RefusedError(notice, is_busy=answer.status in _BUSY)
