"""Finds and starts perftest's server and client.

Every word of their command lines is a constant, a number or a validated name.
"""

import asyncio
import logging
import shlex
import shutil

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Endpoint, Workload
from mlx_exporter.probes.ends import PreparedEnd
from mlx_exporter.probes.output import Version, find_cause, parse_version
from mlx_exporter.probes.result import RunAbortedError, failed
from mlx_exporter.runtime.processes import Child, ProcessGroup
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_LISTEN_POLL_SECONDS = 0.1

# Between two local devices, only the handshake uses this address. The data goes over the devices.
LOOPBACK = "127.0.0.1"

_CAN_BIND_LISTENER = (6, 16)  # Release 23.07. Older servers listen on every address.


async def require_program(workload: Workload, worker: Worker) -> str:
    if program := await worker.call(find_program, workload.test):
        return program
    raise failed(Reason.PERFTEST_MISSING, f"{program_name(workload.test)} is not on PATH")


class Perftest:
    def __init__(self, program: str, workload: Workload, group: ProcessGroup, worker: Worker):
        self._program = program
        self._workload = workload
        self._group = group
        self._worker = worker
        # The processes that have been started, keyed by "client" or "server".
        self.children: dict[str, Child] = {}

    async def start_server(self, end: PreparedEnd, address: str, tcp_port: int) -> Child:
        """Start the server, and return once it listens."""
        query = await self._start(["--version"])
        await asyncio.wait([query.ended])
        version = parse_version(query.transcript.stdout)
        arguments = server_arguments(self._workload, end.endpoint, address, tcp_port, version)
        self.children["server"] = server = await self._start(arguments, end.cpus)
        while not await self._worker.call(server.listens_on, tcp_port):
            await asyncio.wait([server.ended], timeout=_LISTEN_POLL_SECONDS)
            if server.ended.done():
                if cause := find_cause(server.transcript):
                    raise RunAbortedError(cause)
                status = server.transcript.exit_status
                raise failed(Reason.PERFTEST_ERROR, f"perftest's server exited with {status}")
        return server

    async def start_client(self, end: PreparedEnd, address: str, tcp_port: int) -> Child:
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


def program_name(test: str) -> str:
    return f"ib_{test}"


def find_program(test: str) -> str | None:
    """The path of the test's program, or None. Blocks."""
    return shutil.which(program_name(test))


def server_arguments(
    workload: Workload, end: Endpoint, address: str, tcp_port: int, version: Version | None
) -> list[str]:
    arguments = _arguments(workload, end, address, tcp_port)
    if version and version >= _CAN_BIND_LISTENER:
        arguments.append(f"--bind_source_ip={address}")
    return arguments


def client_arguments(workload: Workload, end: Endpoint, address: str, tcp_port: int) -> list[str]:
    return [*_arguments(workload, end, address, tcp_port), address]


def _arguments(workload: Workload, end: Endpoint, address: str, tcp_port: int) -> list[str]:
    """Both sides need the same test options: old versions miscount when they differ."""
    # Without -F, perftest warns when cores run at different clock speeds.
    words: list[object] = [
        "-d",
        end.device,
        "-i",
        end.port or 1,
        "-p",
        tcp_port,
        "-F",
        "-s",
        workload.size,
    ]
    if workload.is_latency:
        words += ["-n", workload.iterations]
    else:
        words += ["-q", workload.queue_pairs, "-D", workload.seconds, "--report_gbit"]
    if workload.bidirectional:
        words.append("-b")
    # Each side's flags apply to what that side sends, its acknowledgements included.
    if workload.traffic_class:
        words.append(f"--tclass={workload.traffic_class}")
    if workload.service_level:
        words.append(f"--sl={workload.service_level}")
    if end.gid_index is not None:
        words += ["-x", end.gid_index]
    if end.cuda_device is not None:
        words.append(f"--use_cuda={end.cuda_device}")
        if end.cuda_dmabuf:
            words.append("--use_cuda_dmabuf")
    if ":" in address:
        words.append("--ipv6-addr")
    return list(map(str, words))
