"""perftest's command lines. Every word is a constant, a number or a validated name."""

from mlx_exporter.config.probes import Endpoint, Workload

Version = tuple[int, int]

# Between local devices this only carries the handshake. The data follows the devices.
LOOPBACK = "127.0.0.1"

_CAN_BIND_LISTENER = (6, 16)  # Release 23.07. Older servers listen on every address.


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
    # Without -F, cores at different clock speeds draw a warning.
    words: list[object] = [
        "-d",
        end.device,
        "-i",
        end.port,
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
    if end.gid_index is not None:
        words += ["-x", end.gid_index]
    if end.cuda_device is not None:
        words.append(f"--use_cuda={end.cuda_device}")
        if end.cuda_dmabuf:
            words.append("--use_cuda_dmabuf")
    if ":" in address:
        words.append("--ipv6-addr")
    return list(map(str, words))
