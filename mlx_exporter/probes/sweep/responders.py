"""What a sweep asks of the hosts' responders."""

import asyncio
import os

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.client import PeerRefusedError, ResponderClient, UnreachableError
from mlx_exporter.probes.protocol import Connect, Credentials, Describe, Ended, Finish, HostPorts
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip

_DESCRIBE_SECONDS = 15
_FINISH_SECONDS = 4
# Beyond a test's timeout: for the check that the host is idle, and for hearing the server out.
_GRACE_SECONDS = 15


class Responders:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    async def describe(self, host: str, probe: Probe) -> HostPorts | str:
        """The host's ports, or why it takes no part."""
        request = Describe(probe.workload, probe.cuda_device is not None)
        try:
            return (await self._remote(host).ask(request, HostPorts, _DESCRIBE_SECONDS))[0]
        except UnreachableError as error:
            return f"it cannot be reached: {error}"
        except PeerRefusedError as error:
            if "$.type" in str(error):  # Its complaint of a request that it does not know.
                return "its exporter is an older release, which cannot sweep; upgrade it"
            return f"it refused: {error}"

    async def test(self, host: str, probe: Probe) -> ProbeResult:
        """Has `host` run `probe`. Both ends are free when this returns or is cancelled."""
        assert probe.peer
        run, result = os.urandom(16).hex(), None
        timeout = float(probe.timeout)
        request = Connect(run, probe.peer, probe.workload, probe.near, timeout, probe.gid_subnet)
        try:
            result = await self._connect(host, request)
            return result
        finally:
            # A client that has died cannot free its server.
            if not (result and isinstance(result.outcome, Measurement)):
                ends = map(self._remote, (host, probe.peer))
                await asyncio.gather(*(end.tell(Finish(run), _FINISH_SECONDS) for end in ends))

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _connect(self, host: str, request: Connect) -> ProbeResult:
        try:
            seconds = request.timeout + _GRACE_SECONDS
            return (await self._remote(host).ask(request, Ended, seconds))[0].result
        except UnreachableError as error:
            return ProbeResult(Failure(Reason.PEER_UNREACHABLE, f"cannot reach {host}: {error}"))
        except PeerRefusedError as error:
            if error.is_busy:
                said = (skip for skip in Skip if str(error) == f"busy: {skip}")
                return ProbeResult(next(said, Skip.ANOTHER_PROBE))
            return ProbeResult(Failure(Reason.REFUSED_BY_PEER, f"{host} refused: {error}"))

    def _remote(self, host: str) -> ResponderClient:
        return ResponderClient(host, self._credentials, needs_proof=True)
