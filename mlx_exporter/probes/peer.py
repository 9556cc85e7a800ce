"""The perftest server that a peer's responder starts for one run."""

import asyncio

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.exchange import RefusedError, Remote, UnreachableError
from mlx_exporter.probes.protocol import Credentials, Finish, Notice, Start, Started
from mlx_exporter.probes.result import AbandonedError, End, Failure, Skip

_ANSWER_SECONDS = 30
_FINISH_SECONDS = 10


class Peer:
    def __init__(self, probe: Probe, credentials: Credentials, sweep_run: str | None = None):
        """A sweep names its runs, so that it can end them at both hosts."""
        assert probe.peer
        self._probe = probe
        self._remote = Remote(probe.peer, credentials, needs_proof=bool(sweep_run))
        self._sweep_run = sweep_run
        self._starting: asyncio.Task[tuple[Started, str] | Failure | Skip] | None = None

    async def start(self, near: End) -> tuple[str, Started]:
        """The address of a server that is listening, and its particulars."""
        # It outlives an interruption, since only its answer names the run to finish.
        self._starting = asyncio.create_task(self._ask_to_start(near))
        answer = await asyncio.shield(self._starting)
        if isinstance(answer, Failure | Skip):
            raise AbandonedError(answer)
        started, reached = answer
        # Only in a sweep is the answer known to be a responder's.
        return (self._sweep_run and started.address) or reached, started

    async def finish(self) -> Failure | None:
        """Free the peer at once, and learn what went wrong there. Its own deadline backs this."""
        if not self._starting or isinstance(answer := await self._starting, Failure | Skip):
            return None
        notice = await self._remote.tell(Finish(answer[0].run), _FINISH_SECONDS)
        return self._failure(notice) if notice else None

    async def _ask_to_start(self, near: End) -> tuple[Started, str] | Failure | Skip:
        probe = self._probe
        request = Start(probe.workload, probe.far, near.gid, self._sweep_run)
        try:
            # Within the probe's timeout, so that silence is not taken for a hung test.
            return await self._remote.ask(request, Started, min(_ANSWER_SECONDS, probe.timeout / 2))
        except UnreachableError as error:
            return Failure(Reason.PEER_UNREACHABLE, f"cannot reach {probe.peer}: {error}")
        except RefusedError as error:
            if error.is_busy:
                return Skip.PEER_BUSY
            refused = Failure(Reason.REFUSED_BY_PEER, f"{probe.peer} refused: {error}")
            return self._failure(error.notice) or refused

    def _failure(self, notice: Notice) -> Failure | None:
        if not notice.reason:
            return None
        status = notice.status if notice.status in BY_NAME else None
        return Failure(notice.reason, f"on {self._probe.peer}, {notice.message}", status)
