"""Admits a request only with a fresh challenge of ours, signed with the shared secret."""

import hmac
import os
import time

from mlx_exporter.probes.protocol import prove, sign

_CHALLENGE_SECONDS = 30


class Gate:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._key = os.urandom(32)
        self._born = time.monotonic()
        # Only signed requests get in here, so strangers cannot fill it.
        self._used: dict[str, int] = {}

    def challenge(self) -> str:
        """It proves its own origin and age, so handing one out costs no memory."""
        stamp = f"{self._age():x}.{os.urandom(12).hex()}"
        return f"{stamp}.{sign(self._key, stamp, b'')}"

    def refusal(self, challenge: str, signature: str, body: bytes) -> str | None:
        """Why the request is not admitted, if it is not."""
        if not challenge or not signature:
            return "the request is not signed"
        if not _equal(signature, sign(self._secret, challenge, body)):
            return "the signature is wrong; the two hosts' secrets differ"
        stamp, _, proof = challenge.rpartition(".")
        if not _equal(proof, sign(self._key, stamp, b"")):
            return "the challenge is not this responder's"
        made, oldest = int(stamp.partition(".")[0], 16), self._age() - _CHALLENGE_SECONDS
        self._used = {used: at for used, at in self._used.items() if at >= oldest}
        if made < oldest or challenge in self._used:
            return "the challenge has expired, or has been used"
        self._used[challenge] = made
        return None

    def proof(self, nonce: str, signature: str, answer: bytes) -> str:
        """For the answer to a request that was admitted."""
        return prove(self._secret, nonce, signature, answer)

    def _age(self) -> int:
        return int(time.monotonic() - self._born)


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
