"""The client of another exporter's responder: signed requests, and a probe's remote server."""

import asyncio
import hmac
import os
import re
from contextlib import suppress
from http import HTTPStatus
from ssl import SSLError
from typing import NamedTuple, TypeVar

import h11
import msgspec

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.config.probes import Probe, split_address
from mlx_exporter.probes.protocol import (
    CHALLENGE_HEADER,
    NONCE_HEADER,
    PATH,
    PROOF_HEADER,
    SIGNATURE_HEADER,
    Challenge,
    Credentials,
    Finish,
    ResponderRequest,
    ShortAnswer,
    Start,
    Started,
    prove,
    sign,
)
from mlx_exporter.probes.result import End, Failure, RunAbortedError, Skip
from mlx_exporter.runtime import http_client
from mlx_exporter.runtime.worker import Worker

T = TypeVar("T")

_ANSWER_BYTES = 2**20
_BUSY = (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
# A responder signs every answer, unless it is switched off (404) or rejects our signature (401).
_NEVER_SIGNED = (HTTPStatus.NOT_FOUND, HTTPStatus.UNAUTHORIZED)
_NOT_A_RESPONDER = "it did not answer as a responder; it may be stopping, or only one end uses TLS"
_UNSIGNED = "its answer is not signed with the secret; if its exporter is too old, upgrade it"
_UNKNOWN_KEY = re.compile(r"unknown field `(\w{1,32})`")

_ANSWER_SECONDS = 30
_FINISH_SECONDS = 10


class UnreachableError(Exception):
    """The responder gave no answer. The message says why."""


class PeerRefusedError(Exception):
    """The responder refused the request, or its answer cannot be trusted."""

    def __init__(self, answer: ShortAnswer, *, is_busy: bool = False) -> None:
        super().__init__(answer.message)
        self.answer = answer
        self.is_busy = is_busy


class _HttpAnswer(NamedTuple):
    status: int
    body: bytes
    address: str
    is_signed: bool = False


class ResponderClient(NamedTuple):
    """Sends signed requests to the responder at `HOST[:PORT]`, and accepts signed answers."""

    peer: str
    credentials: Credentials

    async def ask(self, request: ResponderRequest, kind: type[T], seconds: float) -> tuple[T, str]:
        """Return the answer, and the IP address that was reached. A name can have several."""
        try:
            async with asyncio.timeout(seconds):
                answer = await self._exchange(msgspec.json.encode(request))
            if answer.status != HTTPStatus.OK:
                raise _refusal(answer)
            if not answer.is_signed:
                raise PeerRefusedError(ShortAnswer(_UNSIGNED))
            return msgspec.json.decode(answer.body, type=kind), answer.address
        except http_client.ConnectError as error:
            raise UnreachableError(str(error)) from None
        except OSError as error:
            why = error.strerror or "no answer"
            if isinstance(error, SSLError | ConnectionResetError):
                why += "; if it is running, compare the two hosts' TLS settings"
            raise UnreachableError(why) from None
        except (h11.ProtocolError, ValueError, RecursionError):
            raise PeerRefusedError(ShortAnswer(_NOT_A_RESPONDER)) from None

    async def tell(self, request: ResponderRequest, seconds: float) -> ShortAnswer | None:
        """Send a request, and ignore any failure."""
        with suppress(UnreachableError, PeerRefusedError):
            return (await self.ask(request, ShortAnswer, seconds))[0]
        return None

    async def _exchange(self, body: bytes) -> _HttpAnswer:
        server = await self._server()
        status, _, text, address = await http_client.request(server, PATH, {}, None, _check_size)
        if status != HTTPStatus.OK:
            return _HttpAnswer(status, bytes(text), address)
        secret, nonce = self.credentials.secret, os.urandom(16).hex()
        challenge = msgspec.json.decode(text, type=Challenge).challenge
        signature = sign(secret, challenge, body)
        headers = {CHALLENGE_HEADER: challenge, SIGNATURE_HEADER: signature, NONCE_HEADER: nonce}
        server = server._replace(addresses=[address])
        answer = await http_client.request(server, PATH, headers, body, _check_size)
        proof = answer.headers.get(PROOF_HEADER.lower().encode(), b"")
        expected = prove(secret, nonce, signature, bytes(answer.body)).encode()
        is_signed = hmac.compare_digest(proof, expected)
        return _HttpAnswer(answer.status, bytes(answer.body), address, is_signed)

    async def _server(self) -> http_client.Server:
        host, port = split_address(self.peer)
        if not (addresses := await http_client.addresses_of(host)):
            raise UnreachableError("its name has no address")
        worker = Worker("certificates")  # Their disk can hang.
        try:
            return http_client.Server(
                host, port, addresses, await worker.call(self.credentials.tls_context)
            )
        finally:
            worker.shutdown()


def _check_size(_more: int, size: int) -> None:
    if size > _ANSWER_BYTES:
        raise PeerRefusedError(ShortAnswer(_NOT_A_RESPONDER))


def _refusal(answer: _HttpAnswer) -> PeerRefusedError:
    try:
        refusal = msgspec.json.decode(answer.body, type=ShortAnswer)
    except ValueError:
        return PeerRefusedError(ShortAnswer(f"HTTP status {answer.status}"))
    if answer.is_signed and (key := _UNKNOWN_KEY.search(refusal.message)):
        why = f"its exporter is too old for {key[1]}; upgrade it, or leave that setting out"
        return PeerRefusedError(ShortAnswer(why))
    if answer.is_signed:
        return PeerRefusedError(refusal, is_busy=answer.status in _BUSY)
    # Anyone can have written an unsigned answer, so it never sets a probe's failure reason.
    return PeerRefusedError(
        ShortAnswer(refusal.message if answer.status in _NEVER_SIGNED else _UNSIGNED)
    )


class Peer:
    """The perftest server that a peer's responder starts for one run."""

    def __init__(self, probe: Probe, credentials: Credentials, sweep_run: str | None = None):
        """`sweep_run` is the id that a sweep gave this run, so that it can end it on both hosts."""
        assert probe.peer
        self._probe = probe
        self._responder = ResponderClient(probe.peer, credentials)
        self._sweep_run = sweep_run
        self._starting: asyncio.Task[tuple[Started, str] | Failure | Skip] | None = None

    async def start(self, near: End) -> tuple[str, Started]:
        """Have the server started. Return the address that it listens at, and the answer."""
        # The request is shielded from cancellation, because `finish` needs the run id in its
        # answer.
        self._starting = asyncio.create_task(self._ask_to_start(near))
        answer = await asyncio.shield(self._starting)
        if isinstance(answer, Failure | Skip):
            raise RunAbortedError(answer)
        started, reached = answer
        return started.address or reached, started

    async def finish(self) -> Failure | None:
        """End the peer's server, and return its failure, if any.

        If this request is lost, the responder's own timeout ends the server.
        """
        if not self._starting or isinstance(answer := await self._starting, Failure | Skip):
            return None
        message = await self._responder.tell(Finish(answer[0].run), _FINISH_SECONDS)
        return self._failure(message) if message else None

    async def _ask_to_start(self, near: End) -> tuple[Started, str] | Failure | Skip:
        probe = self._probe
        request = Start(probe.workload, probe.far, near.gid, self._sweep_run)
        try:
            # Give up before the probe's timeout, so that a silent peer is not reported as a hung
            # test.
            return await self._responder.ask(
                request, Started, min(_ANSWER_SECONDS, probe.timeout / 2)
            )
        except UnreachableError as error:
            return Failure(Reason.PEER_UNREACHABLE, f"cannot reach {probe.peer}: {error}")
        except PeerRefusedError as error:
            if error.is_busy:
                return Skip.PEER_BUSY
            refused = Failure(Reason.REFUSED_BY_PEER, f"{probe.peer} refused: {error}")
            return self._failure(error.answer) or refused

    def _failure(self, answer: ShortAnswer) -> Failure | None:
        if not answer.reason:
            return None
        status = answer.status if answer.status in BY_NAME else None
        return Failure(answer.reason, f"on {self._probe.peer}, {answer.message}", status)
