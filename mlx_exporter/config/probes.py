"""The `probes`, `busy`, `peers` and `responder` sections."""

import ipaddress
import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.values import Duration, Name, PathText, Section, Text

Test = Literal["write_bw", "read_bw", "send_bw", "write_lat", "read_lat", "send_lat"]
# These bounds also apply to the requests that a responder gets.
Size = Annotated[int, Meta(ge=1, le=8 * 2**20)]
QueuePairs = Annotated[int, Meta(ge=1, le=64)]
Iterations = Annotated[int, Meta(ge=5, le=100_000)]
PortNumber = Annotated[int, Meta(ge=1, le=254)]
GidIndex = Annotated[int, Meta(ge=0, le=255)]
TrafficClass = Annotated[int, Meta(ge=0, le=255)]
ServiceLevel = Annotated[int, Meta(ge=0, le=15)]
GidType = Literal["v1", "v2"]
Gpu = Annotated[int, Meta(ge=0, le=63)]
_TcpPort = Annotated[int, Meta(ge=1024, le=65535)]
_Ratio = Annotated[float, Meta(ge=0, le=1)]
PeerAddress = Annotated[
    str,
    Meta(
        pattern=r"^([A-Za-z0-9][\w.-]{0,252}|\[[0-9a-fA-F:]+\])(:\d{1,5})?\Z",
        description="another exporter's address, such as node18:19683",
    ),
]

DEFAULT_PORT = 19683
MAX_SECONDS = 300
_MAX_BUFFER_BYTES = 64 * 2**20
_USUAL_SECONDS = 5


class Workload(Section, frozen=True, omit_defaults=True):
    """What both ends of a run must agree on.

    Defaults are not sent, since a responder refuses a key that it does not know.
    """

    test: Test
    size: Size
    queue_pairs: QueuePairs = 1
    # A bandwidth test runs for a time. A latency test runs a number of iterations, because perftest
    # gives percentiles only then.
    seconds: Annotated[int, Meta(ge=1, le=MAX_SECONDS)] = _USUAL_SECONDS
    iterations: Iterations = 1000
    bidirectional: bool = False
    traffic_class: TrafficClass = 0
    service_level: ServiceLevel = 0

    def __post_init__(self) -> None:
        if self.is_latency and (self.bidirectional or self.queue_pairs > 1):
            raise ValueError("a latency test has one queue pair and one direction; remove the key")
        if self.size * self.queue_pairs > _MAX_BUFFER_BYTES:
            raise ValueError("size times queue_pairs is above 64 MiB; lower one")

    @property
    def is_latency(self) -> bool:
        return self.test.endswith("_lat")


class Endpoint(Section, frozen=True, omit_defaults=True):
    """The configured device, port, GID and GPU of one end of a run."""

    device: Name
    # None for the device's first data port.
    port: PortNumber | None = None
    gid_index: GidIndex | None = None
    gid_type: GidType = "v2"
    cuda_device: Gpu | None = None
    cuda_dmabuf: bool = False


class Probe(Section, frozen=True):
    name: Name
    device: DeviceList
    test: Test = "write_bw"
    port: PortNumber | None = None
    peer: PeerAddress | None = None
    peer_device: Name | None = None
    peer_port: PortNumber | None = None
    size: Size | None = None
    queue_pairs: QueuePairs | None = None
    duration: Duration | None = None
    iterations: Iterations | None = None
    bidirectional: bool = False
    gid_type: GidType = "v2"
    gid_subnet: Text | None = None
    gid_index: GidIndex | None = None
    peer_gid_index: GidIndex | None = None
    cuda_device: Gpu | None = None
    peer_cuda_device: Gpu | None = None
    cuda_dmabuf: bool = False
    interval: Duration = Duration(3600)
    timeout: Duration = Duration(60)
    skip_when_busy: bool = True
    min_line_rate_ratio: _Ratio = 0.9
    min_bandwidth_gbps: Annotated[float, Meta(gt=0)] | None = None
    max_latency_us: Annotated[float, Meta(gt=0)] | None = None
    traffic_class: TrafficClass = 0
    service_level: ServiceLevel = 0

    def __post_init__(self) -> None:
        if not self.device:
            raise ValueError("device is empty; name one, such as mlx5_0")
        if self.port and "/" in self.device:
            raise ValueError("device has a /PORT, and port is set too; remove one")
        if self.duration and not self.duration <= MAX_SECONDS:
            raise ValueError(f"a duration above {MAX_SECONDS}s is not allowed; lower it")
        workload = self.workload
        others = (
            ("duration", "min_bandwidth_gbps")
            if workload.is_latency
            else ("iterations", "max_latency_us")
        )
        for key in others:
            if getattr(self, key) is not None:
                raise ValueError(f"{key} does not apply to {self.test}; remove it")
        if self.duration and workload.seconds >= self.timeout:
            raise ValueError(
                f"a duration of {workload.seconds}s cannot end within a timeout of "
                f"{self.timeout:g}s; raise timeout or lower duration"
            )
        if self.test == "write_lat" and (self.cuda_device, self.peer_cuda_device) != (None, None):
            raise ValueError("write_lat cannot use GPU memory; use read_lat or send_lat")
        if self.peer and not 0 < split_address(self.peer)[1] < 65536:
            raise ValueError(f"peer {self.peer} has no valid port; write HOST:{DEFAULT_PORT}")
        try:
            self.gid_subnet and ipaddress.ip_network(self.gid_subnet, strict=False)
        except ValueError:
            raise ValueError("gid_subnet is no subnet; write one such as 192.0.2.0/24") from None

    @property
    def workload(self) -> Workload:
        is_latency = self.test.endswith("_lat")
        return Workload(
            self.test,
            self.size or (2 if is_latency else 65536),
            self.queue_pairs or (1 if is_latency else 4),
            # The default duration shrinks to fit a short timeout.
            math.ceil(self.duration or min(_USUAL_SECONDS, self.timeout / 4)),
            self.iterations or 1000,
            self.bidirectional,
            self.traffic_class,
            self.service_level,
        )

    @property
    def near(self) -> Endpoint:
        return Endpoint(
            str(self.device),  # msgspec encodes no subclass of str.
            self.port,
            self.gid_index,
            self.gid_type,
            self.cuda_device,
            self.cuda_dmabuf,
        )

    @property
    def far(self) -> Endpoint:
        is_same_device = not self.peer and self.peer_device in (None, self.device)
        gid_index = self.peer_gid_index
        return Endpoint(
            self.peer_device or str(self.device),
            self.peer_port or self.port,
            self.gid_index if gid_index is None and is_same_device else gid_index,
            self.gid_type,
            self.peer_cuda_device,
            self.cuda_dmabuf,
        )

    @property
    def is_loopback(self) -> bool:
        is_same_port = self.peer_port in (None, self.port or 1)
        return not self.peer and self.far.device == self.device and is_same_port


def split_address(peer: str) -> tuple[str, int]:
    host, colon, port = peer.rpartition(":")
    if not colon or port.endswith("]"):
        host, port = peer, str(DEFAULT_PORT)
    return host.strip("[]"), int(port)


class Busy(Section, frozen=True):
    """Above either share, measured over a second, a host is too busy to be probed."""

    cpu_ratio: _Ratio = 0.5
    port_ratio: _Ratio = 0.01


class PeerTls(Section, frozen=True):
    """How to speak to responders that use TLS."""

    ca_file: PathText | None = None
    cert_file: PathText | None = None
    key_file: PathText | None = None

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together; set both")


class Peers(Section, frozen=True):
    secret_file: PathText | None = None
    tls: PeerTls | None = None


class ResponderConfig(Section, frozen=True):
    enabled: bool = False
    first_port: _TcpPort = 18515
    last_port: _TcpPort = 18524
    max_duration: Duration = Duration(30)
    timeout: Duration = Duration(60)
    max_runs_per_hour: Annotated[int, msgspec.Meta(ge=1, le=3600)] | None = None
    allow_sweep: bool = False
    allow_gpu: bool = False
    skip_when_busy: bool = True

    def __post_init__(self) -> None:
        if self.first_port > self.last_port:
            raise ValueError("first_port is above last_port; set both")
        if self.allow_sweep and not self.enabled:
            raise ValueError("allow_sweep needs the responder; add enabled: true")

    @property
    def runs_per_hour(self) -> int:
        """The default allows several sweeps: one of eight rails takes 16 to 56 runs per host."""
        return self.max_runs_per_hour or (300 if self.allow_sweep else 60)
