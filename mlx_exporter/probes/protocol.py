"""What one exporter says to another's responder.

The client fetches a challenge, and signs it together with its request. The secret never crosses
the wire. A challenge is good once, for a short while, and only at the process that made it, so a
request cannot be replayed there or anywhere else, and no clocks need to agree. The answer is
signed too, together with that request and a nonce that the client chose.
"""

import hmac
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from mlx_exporter.cables.cabling import Link
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.probes import Endpoint, PeerAddress, Peers, PeerTls, Probe, Workload
from mlx_exporter.config.values import ConfigError, Duration
from mlx_exporter.probes.result import End, Failure, Measurement, ProbeResult, Skip

PATH = "/api/v1/perftest"
CHALLENGE_HEADER = "x-mlx-challenge"
SIGNATURE_HEADER = "x-mlx-signature"
NONCE_HEADER = "x-mlx-nonce"
PROOF_HEADER = "x-mlx-proof"
# Signatures can be seen, so a short secret could be guessed offline.
_SHORTEST_SECRET = 16

_Token = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f.]{1,200}\Z")]
_Address = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f:.]{2,45}\Z")]

_CHALLENGE_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Credentials:
    secret: bytes = field(repr=False)
    tls: PeerTls | None = None

    def tls_context(self) -> ssl.SSLContext | None:
        """A new context for each request, so that renewed certificates are used."""
        if self.tls is None:
            return None
        context = ssl.create_default_context(cafile=self.tls.ca_file)
        if self.tls.cert_file:
            context.load_cert_chain(self.tls.cert_file, self.tls.key_file, password="")
        return context


class Challenge(msgspec.Struct):
    challenge: _Token


class Start(msgspec.Struct, tag="start", forbid_unknown_fields=True, omit_defaults=True):
    """Asks the responder to start a perftest server."""

    workload: Workload
    endpoint: Endpoint
    # The client's GID, so that the responder can choose its own to match.
    towards: _Address | None = None
    # The run's id, which only a sweep sets. For a probe, the responder makes one up.
    run: _Token | None = None

    @property
    def uses_gpu(self) -> bool:
        return self.endpoint.cuda_device is not None


class Describe(msgspec.Struct, tag="describe", forbid_unknown_fields=True):
    """Asks for the host's ports, if it would take part in a sweep of this kind."""

    workload: Workload
    uses_gpu: bool = False


class Connect(msgspec.Struct, tag="connect", forbid_unknown_fields=True):
    """Asks the host to probe a peer, using the same device name and port number on both."""

    run: _Token
    peer: PeerAddress
    workload: Workload
    endpoint: Endpoint
    timeout: Annotated[float, msgspec.Meta(ge=1, le=86400)]
    gid_subnet: str | None = None

    def __post_init__(self) -> None:
        # Raises unless the request passes the checks of a configured probe.
        self.probe(self.timeout)

    @property
    def uses_gpu(self) -> bool:
        return self.endpoint.cuda_device is not None

    def probe(self, longest: float) -> Probe:
        load, end = self.workload, self.endpoint
        return Probe(
            "sweep",
            DeviceList(end.device),
            load.test,
            end.port,
            self.peer,
            size=load.size,
            queue_pairs=load.queue_pairs,
            duration=None if load.is_latency else Duration(load.seconds),
            iterations=load.iterations if load.is_latency else None,
            bidirectional=load.bidirectional,
            gid_type=end.gid_type,
            gid_subnet=self.gid_subnet,
            gid_index=end.gid_index,
            peer_gid_index=end.gid_index,
            cuda_device=end.cuda_device,
            peer_cuda_device=end.cuda_device,
            cuda_dmabuf=end.cuda_dmabuf,
            timeout=Duration(min(self.timeout, longest)),
            skip_when_busy=False,
            traffic_class=load.traffic_class,
            service_level=load.service_level,
        )


class Finish(msgspec.Struct, tag="finish", forbid_unknown_fields=True):
    run: _Token


ResponderRequest = Start | Finish | Describe | Connect


class PortInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """One port, with what its own host knows about it."""

    end: End
    # Set if the host already knows that no test of this port can pass.
    fault: Failure | None = None
    links: tuple[Link, ...] = ()
    findings: tuple[Finding, ...] = ()
    # The port's data rate, or more if the host's `expect` asks for more.
    due_bytes_per_second: float = 0
    pci_address: str | None = None


class HostPorts(msgspec.Struct, frozen=True):
    """The answer to `Describe`."""

    # A random id of the responder, which shows when two host names lead to the same exporter.
    exporter: str
    offers: Annotated[tuple[PortInfo, ...], msgspec.Meta(max_length=1024)]
    is_rate_limited: bool = False


class Started(msgspec.Struct, omit_defaults=True):
    run: _Token
    tcp_port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    end: End
    # In a sweep, the address at which the server listens. The answer is signed, so nobody can use
    # this to send the client to a third party.
    address: _Address | None = None


class Ended(msgspec.Struct, omit_defaults=True):
    """The result of a `Connect`. The state keeps results in this form too."""

    measurement: Measurement | None = None
    failure: Failure | None = None
    skip: Skip | None = None
    near: End | None = None
    far: End | None = None

    def __post_init__(self) -> None:
        if self.failure and self.failure.status not in (None, *BY_NAME):
            raise ValueError("the status is unknown")

    @classmethod
    def of(cls, result: ProbeResult) -> "Ended":
        outcome = result.outcome
        return cls(
            outcome if isinstance(outcome, Measurement) else None,
            outcome if isinstance(outcome, Failure) else None,
            outcome if isinstance(outcome, Skip) else None,
            result.near,
            result.far,
        )

    @property
    def result(self) -> ProbeResult:
        outcome = self.measurement or self.failure or self.skip or Skip.PEER_BUSY
        return ProbeResult(outcome, self.near, self.far)


class ShortAnswer(msgspec.Struct, omit_defaults=True):
    """Any other answer. It has a reason when the responder's end of a run failed."""

    message: Annotated[str, msgspec.Meta(pattern=r"^[ -~]{0,300}\Z")]
    reason: Reason | None = None
    status: str | None = None


def sign(secret: bytes, challenge: str, body: bytes) -> str:
    return hmac.digest(
        secret, b"mlx-exporter 1\n%b\n%b" % (challenge.encode(), body), "sha256"
    ).hex()


def prove(secret: bytes, nonce: str, signature: str, answer: bytes) -> str:
    """Sign an answer. Its prefix differs from a request's, so neither can pass as the other."""
    message = b"mlx-exporter answer 1\n%b\n%b\n%b" % (nonce.encode(), signature.encode(), answer)
    return hmac.digest(secret, message, "sha256").hex()


def read_credentials(peers: Peers) -> Credentials | None:
    if not peers.secret_file:
        return None
    fix = "make one with `openssl rand -hex 32`, and give every peer the same"
    try:
        secret = Path(peers.secret_file).read_text("utf-8-sig", "surrogateescape").strip()
    except OSError as error:
        raise ConfigError(
            f"peers.secret_file {peers.secret_file}: {error.strerror}; {fix}"
        ) from None
    if len(secret) < _SHORTEST_SECRET:
        what = f"has fewer than {_SHORTEST_SECRET} characters"
        raise ConfigError(f"peers.secret_file {peers.secret_file} {what}; {fix}")
    credentials = Credentials(secret.encode(errors="surrogateescape"), peers.tls)
    try:
        credentials.tls_context()
    except OSError as error:
        raise ConfigError(f"peers.tls: {error.strerror}; name readable PEM files") from None
    return credentials


class Authenticator:
    """Admits a request only if it is signed with the secret, and has a fresh challenge of ours."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._key = os.urandom(32)
        self._created_at = time.monotonic()
        # The challenges that have been used. Only signed requests add to it, so strangers cannot
        # fill it.
        self._used: dict[str, int] = {}

    def challenge(self) -> str:
        """A challenge carries its time and our signature, so handing one out costs no memory."""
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
        """The signature for the answer to an admitted request."""
        return prove(self._secret, nonce, signature, answer)

    def _age(self) -> int:
        return int(time.monotonic() - self._created_at)


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
