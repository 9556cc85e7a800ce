"""Starts perftest's server and client."""

import asyncio
import logging
import shlex

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Workload
from mlx_exporter.probes.command import client_arguments, server_arguments
from mlx_exporter.probes.ends import Prepared
from mlx_exporter.probes.output import find_cause, parse_version
from mlx_exporter.probes.program import find_program, program_name
from mlx_exporter.probes.result import AbandonedError, failed
from mlx_exporter.runtime.processes import Child, ProcessGroup
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_LISTEN_POLL_SECONDS = 0.1


async def require_program(workload: Workload, worker: Worker) -> str:
    if program := await worker.call(find_program, workload.test):
        return program
    raise failed(Reason.PERFTEST_MISSING, f"{program_name(workload.test)} is not on PATH")


class Sides:
    def __init__(self, program: str, workload: Workload, group: ProcessGroup, worker: Worker):
        self._program = program
        self._workload = workload
        self._group = group
        self._worker = worker
        # By role, those that have been started.
        self.children: dict[str, Child] = {}

    async def start_server(self, end: Prepared, address: str, tcp_port: int) -> Child:
        """Returns once it listens."""
        query = await self._start(["--version"])
        await asyncio.wait([query.ended])
        version = parse_version(query.transcript.stdout)
        arguments = server_arguments(self._workload, end.endpoint, address, tcp_port, version)
        self.children["server"] = server = await self._start(arguments, end.cpus)
        while not await self._worker.call(server.listens_on, tcp_port):
            await asyncio.wait([server.ended], timeout=_LISTEN_POLL_SECONDS)
            if server.ended.done():
                if cause := find_cause(server.transcript):
                    raise AbandonedError(cause)
                status = server.transcript.exit_status
                raise failed(Reason.PERFTEST_ERROR, f"perftest's server exited with {status}")
        return server

    async def start_client(self, end: Prepared, address: str, tcp_port: int) -> Child:
        arguments = client_arguments(self._workload, end.endpoint, address, tcp_port)
        self.children["client"] = client = await self._start(arguments, end.cpus)
        return client

    async def _start(self, arguments: list[str], cpus: frozenset[int] = frozenset()) -> Child:
        command = [self._program, *arguments]
        log.debug("running %s", shlex.join(command))
        try:
            child = await self._group.start(command)
        except OSError as error:
            raise failed(
                Reason.PERFTEST_ERROR, f"cannot start perftest: {error.strerror}"
            ) from None
        child.pin(cpus)
        return child
