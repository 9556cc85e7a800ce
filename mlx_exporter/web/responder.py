"""The responder's route. Nothing is parsed, let alone started, before the signature is checked."""

from collections import Counter
from http import HTTPStatus

import msgspec

from mlx_exporter.probes.protocol import (
    CHALLENGE_HEADER,
    NONCE_HEADER,
    PROOF_HEADER,
    SIGNATURE_HEADER,
    Authenticator,
    Challenge,
    Message,
)
from mlx_exporter.probes.protocol import Request as Asked
from mlx_exporter.probes.responder import Answer, Responder
from mlx_exporter.web.server import Request, Response

_decode = msgspec.json.Decoder(Asked).decode


class ResponderRoute:
    def __init__(self, gate: Authenticator, responder: Responder, statuses: Counter[int]) -> None:
        self._gate = gate
        self._responder = responder
        self._statuses = statuses

    async def handle(self, request: Request) -> Response:
        answer: msgspec.Struct
        headers = {"Cache-Control": "no-store"}
        challenge, signature, nonce = (
            request.headers.get(h, "") for h in (CHALLENGE_HEADER, SIGNATURE_HEADER, NONCE_HEADER)
        )
        if request.method != "POST":
            body = msgspec.json.encode(Challenge(self._gate.challenge()))
            return Response(HTTPStatus.OK, body, "application/json", headers)
        if refusal := self._gate.refusal(challenge, signature, request.body):
            status, answer = HTTPStatus.UNAUTHORIZED, Message(refusal)
        else:
            status, answer = await self._answer(request)
        self._statuses[status] += 1
        body = msgspec.json.encode(answer)
        if not refusal:
            headers[PROOF_HEADER] = self._gate.proof(nonce, signature, body)
        return Response(status, body, "application/json", headers)

    async def _answer(self, request: Request) -> Answer:
        try:
            asked = _decode(request.body)
        except (ValueError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, Message(ascii(str(error))[1:-1][:300])
        return await self._responder.answer(asked, request.local_address)
