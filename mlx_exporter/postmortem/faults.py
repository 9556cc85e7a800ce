"""What each RDMA fault counts as in a post-mortem."""

from mlx_exporter.catalogue.status import FLUSH
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.views import owner_of
from mlx_exporter.postmortem.sighting import Kind, Sighting

_PORT_EVENTS = "port_error port_down link_down cable_unplugged cable_error"
_ADAPTER_EVENTS = (
    "device_fatal device_reset recovery_failed firmware_error firmware_stalled pcie_error"
)
_EVENTS: dict[str, Kind] = {
    **dict.fromkeys(_PORT_EVENTS.split(), "port_down"),
    **dict.fromkeys(_ADAPTER_EVENTS.split(), "adapter_fault"),
    **dict.fromkeys(("qp_access_error", "qp_request_error", "cq_error"), "bad_request"),
}
# The kernel's own connections are not the job's.
_KERNEL_PRODUCERS = frozenset(
    "beegfs ipoib iser ksmbd lustre mlx4_eth mlx5_eth mlx5_ib nfs nvme rds rxe srp".split()
)
_NO_RDMA = ("no_device", "verbs_library_missing", "open_device_failed")
_NO_PATH = ("ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH")


def sighting_of(fault: Fault, file: str) -> Sighting | None:
    if fault.any_vendor or fault.producer in _KERNEL_PRODUCERS or not (kind := _kind(fault)):
        return None
    origin = fault.origin
    return Sighting(
        kind,
        fault.code,
        host=origin.own_host,
        wrapper=origin.host,
        device=fault.device or fault.netdev or fault.pci_address,
        address=fault.local_gid,
        peer=fault.peer,
        peer_gid=fault.peer_gid,
        errno=fault.errno,
        is_system=fault.kind == "event" and fault.code != "port_error" and not origin.own_host,
        file=file,
        line=fault.line or 0,
        count=fault.count,
        time=fault.time,
    )


def _kind(fault: Fault) -> Kind | None:
    if fault.kind == "event":
        return _EVENTS.get(fault.code)
    if fault.kind == "setup":
        return _kind_of_setup(fault)
    if fault.code == FLUSH.name:
        return "flush"
    if fault.code == "retry_exc_err":
        return "unreachable"
    if owner_of(fault) == "application":
        return "bad_request"
    # These tell of an error at the other end, whose own log has it.
    return "peer_left" if fault.code.startswith("rem_") else "local_failure"


def _kind_of_setup(fault: Fault) -> Kind | None:
    if fault.code in _NO_RDMA:
        return "no_rdma"
    if fault.code == "address_unresolved" or (
        fault.code == "modify_qp_failed" and fault.errno in _NO_PATH
    ):
        return "unreachable"
    if fault.code == "connect_rejected":
        return "peer_left"
    # A warning with no call that failed leaves the job running.
    return "local_failure" if fault.operation else None
