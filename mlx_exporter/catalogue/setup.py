"""Set-up failures: the errors that stop a program before it can post its first request.

One call can fail for unrelated reasons, and its errno distinguishes them. `evidence` counts the
public reports that state a cause. In some of those the cause is only the author's diagnosis.
"""

from dataclasses import replace

from mlx_exporter.catalogue.advice import PEER_LOG, PEERMEM, VERSIONS
from mlx_exporter.catalogue.terms import Advice

# The calls that set a connection up, and the name of each one's failure.
FAILURE_BY_VERB = {
    "reg_mr": "reg_mr_failed",
    "reg_dmabuf_mr": "reg_mr_failed",
    "create_cq": "create_queue_failed",
    "create_qp": "create_queue_failed",
    "create_srq": "create_queue_failed",
    "create_comp_channel": "create_queue_failed",
    "devx_alloc_uar": "create_queue_failed",
    "modify_qp": "modify_qp_failed",
    "create_ah": "address_unresolved",
    "resolve_addr": "address_unresolved",
    "resolve_route": "address_unresolved",
    "getaddrinfo": "address_unresolved",
    "query_gid": "address_unresolved",
    "bind_addr": "address_unresolved",
    "connect": "connect_rejected",
    "accept": "connect_rejected",
    "open_device": "open_device_failed",
    "alloc_pd": "open_device_failed",
    "get_device_list": "no_device",
    "create_event_channel": "no_device",
}
# Calls whose name is not just a library's prefix and a verb, or whose verb is a common word.
# libfabric's stand for the verb that its verbs provider calls.
VERB_BY_CALL = {
    "ibv_exp_create_dct": "create_qp",
    "rdma_getaddrinfo": "getaddrinfo",
    "rdma_create_id": "create_event_channel",
    "rdma_create_ep": "resolve_addr",
    "rdma_listen": "bind_addr",
    "rdma_connect": "connect",
    "rdma_accept": "accept",
    "rdma_reg_msgs": "reg_mr",
    "rdma_reg_read": "reg_mr",
    "rdma_reg_write": "reg_mr",
    "fi_mr_reg": "reg_mr",
    "fi_fabric": "open_device",
    "fi_domain": "open_device",
    "fi_cq_open": "create_cq",
    "fi_endpoint": "create_qp",
    "fi_enable": "create_qp",
    "fi_av_insert": "create_ah",
    "fi_listen": "bind_addr",
    "fi_connect": "connect",
    "fi_accept": "accept",
}

_PROCESS = "Inside the job or container, see what it lacks: `mlx-exporter doctor --process`."
_ULIMIT = (
    "Read the limit inside the job, container or service, not at a login, with `ulimit -l` or: "
    "`mlx-exporter doctor --process`."
)
_LIMITS = (
    "Look for exhausted firmware resources: `sudo dmesg -T | grep -E 'op_mod|limits exceeded'`."
)
_GIDS = "List the GIDs where the job runs: `grep . /sys/class/infiniband/*/ports/*/gids/*`."
_PING = "Ping the remote GID's address from this device's netdev: `ping -I NETDEV ADDRESS`."
_ROUTE = "See which netdev leads to the peer: `ip route get ADDRESS`."
_DEVICES = "List the devices inside the job or container: `ibv_devinfo`."
_NODES = "See that the job may open the device files: `ls -l /dev/infiniband`."
_DOCTOR = "See that the host has an active port: `mlx-exporter doctor`."
_GID_INDEX = "NCCL: unset `NCCL_IB_GID_INDEX`, so that it chooses by itself."
_ADDRESS = "See that the device's netdev has its address: `ip -brief address`."
_NETDEV = (
    "In a container, RoCE needs the port's netdev and its address: look with `ip -brief address`, "
    "or use the host's network."
)
_ONE_FABRIC = (
    "NCCL: if its `NET/IB : Using` line has both IB and RoCE ports, name those of one fabric in "
    "`NCCL_IB_HCA`."
)
_EMPTY_SLOTS = (
    "NCCL: a pod's first GID slots can be empty, which older releases do not expect. Upgrade it, "
    "or name a filled slot in `NCCL_IB_GID_INDEX`."
)
_PRIVILEGES = "NVSHMEM: IBGDA may lack privileges in a container, so try it with `--privileged`."
_PEER_MAPPING = (
    "NVSHMEM: IBGDA needs GDRCopy, or the GPU driver's option `PeerMappingOverride=1`. Look with "
    "`grep RegistryDwords /proc/driver/nvidia/params`."
)
_LOW_LIMIT = "The locked-memory limit is low where the job runs."
_NO_CAUSE = "what the call does; no public report with a cause was found"

BY_FAILURE: dict[str, Advice] = {
    "memlock_limit": Advice(
        "The process may not lock enough memory, and RDMA must lock all that it uses.",
        "host",
        "high",
        "the line itself, which names the limit",
        (_LOW_LIMIT, "A service or scheduler passed on its own limit, whatever limits.conf says."),
        (
            _ULIMIT,
            "Lift it where the job starts: LimitMEMLOCK=infinity in the unit of slurmd or of the "
            "container runtime, or `--ulimit memlock=-1`.",
        ),
    ),
    "reg_mr_failed": Advice(
        "Memory could not be registered with the adapter.",
        "unknown",
        "low",
        "public reports, whose causes differ with the errno",
        (_LOW_LIMIT, "It is GPU memory, and GPUDirect is not available."),
        (_ULIMIT, PEERMEM, _LIMITS),
    ),
    "create_queue_failed": Advice(
        "A completion queue, queue pair or shared receive queue could not be created.",
        "unknown",
        "low",
        "public reports, of which only those with ENOMEM found a cause",
        (_LOW_LIMIT, "The program asked for more than the device offers."),
        (
            _ULIMIT,
            _LIMITS,
            "Compare the queue's size with the device's limits: `ibv_devinfo -v`.",
            _PRIVILEGES,
        ),
    ),
    "modify_qp_failed": Advice(
        "A queue pair could not change state, which is usually when it is connected to its peer.",
        "unknown",
        "low",
        "public reports, whose causes differ with the errno",
        ("RoCE: a wrong GID index, or no path between the two GIDs.",),
        (_GIDS, _GID_INDEX, _PING, _PROCESS),
    ),
    "address_unresolved": Advice(
        "This end's address or the peer's could not be turned into a path.",
        "unknown",
        "low",
        "public reports, whose causes differ with the errno",
        (
            "The address or GID is not on an RDMA port that the job can see.",
            "No route or neighbour entry for the peer.",
            "NVSHMEM: a fault of its build. Some releases leave part of the address unset.",
        ),
        (
            "NVSHMEM: if perftest or NCCL works between the same ports, try another build of it.",
            _GIDS,
            _ROUTE,
            _PING,
            _EMPTY_SLOTS,
            _PROCESS,
        ),
    ),
    "connect_rejected": Advice(
        "A connection could not be made. As a rule, the peer's host answered and rejected it.",
        "application",
        "low",
        _NO_CAUSE,
        (
            "With status 8, an invalid service ID: nothing listens on that port.",
            "With status 28, consumer defined: the listener refused the connection itself.",
        ),
        ("On the peer, see what listens: `rdma resource show cm_id`.", PEER_LOG),
    ),
    "open_device_failed": Advice(
        "A device is listed, and could not be opened.",
        "host",
        "medium",
        "public reports from containers",
        (
            "The container was not given the device.",
            "It is another pod's virtual function, which is harmless if the job has its own.",
        ),
        (_PROCESS, _NODES, _DEVICES),
    ),
    "no_device": Advice(
        "The program found no usable device, so it stops, or falls back to sockets and is slow.",
        "unknown",
        "medium",
        "public reports and injected faults, which split between the host and the job's settings",
        (
            "The image lacks libibverbs' provider for the adapter.",
            "The container was not given the devices.",
            "The device that the job names is absent, or no port is active.",
            "UCX: `UCX_IB_GID_INDEX` names an empty slot, so it skips the port.",
        ),
        (
            "UCX: compare `UCX_NET_DEVICES` with this host's devices, and unset "
            "`UCX_IB_GID_INDEX`. List what it can use: `ucx_info -d`.",
            _PROCESS,
            _DEVICES,
            _NODES,
            _DOCTOR,
            "NCCL: see that `NCCL_IB_HCA` names devices of this host.",
        ),
    ),
    "verbs_library_missing": Advice(
        "libibverbs or its provider is absent, so the program stops, or falls back to sockets.",
        "application",
        "high",
        "three public reports, in which installing it restored RDMA",
        ("The container image or environment lacks rdma-core.",),
        (
            "Add libibverbs and its providers to the image, if they are missing where the job "
            "runs: `ldconfig -p | grep -E 'libibverbs|libmlx5'`.",
            _PROCESS,
        ),
    ),
    "gpudirect_unavailable": Advice(
        "The adapter cannot reach GPU memory, so data goes through the host's, or not at all.",
        "host",
        "medium",
        "four public reports, of which two found the cause",
        (
            "Neither nvidia-peermem nor DMA-BUF is active.",
            "The GPU driver was built before the RDMA driver, and so without peer memory.",
            "The platform has none. It is reported as normal on DGX Spark.",
        ),
        (
            PEERMEM,
            "If the module will not load, build the GPU driver again.",
            _PEER_MAPPING,
            _PROCESS,
            VERSIONS,
        ),
    ),
}

_OUT_OF_MEMORY = Advice(
    "",
    "host",
    "medium",
    "ten public reports: five of the limit, three of one kernel, two of firmware",
    (_LOW_LIMIT, "A fault of the kernel's version.", "The firmware ran out of resources."),
    (_ULIMIT, _LIMITS, "If the limit is high and small requests fail too, try an earlier kernel."),
)
_BAD_MEMORY = Advice(
    "The kernel refused to register the buffer, which is typical of GPU memory.",
    "unknown",
    "low",
    "eight public reports, of which four found the cause",
    (
        "The peer-memory module is not loaded.",
        "PyTorch's expandable segments, which cannot be registered as one buffer.",
        "A wrong address, length or access flag.",
    ),
    (
        PEERMEM,
        "Under PyTorch, try without `expandable_segments` in `PYTORCH_CUDA_ALLOC_CONF`.",
        _PROCESS,
        "Run `ib_write_bw` with and without `--use_cuda`.",
    ),
)
_NO_PATH = Advice(
    "The peer's address got no answer from this port: there is no path between the two GIDs.",
    "fabric",
    "medium",
    "eleven public reports, of which eight found the cause; some may share authors",
    (
        "The two ports are not on one network, as in a ring with no switch.",
        "Swapped cables.",
        "The program chose a management adapter.",
    ),
    (
        "NCCL: name the right adapters in `NCCL_IB_HCA`. With separate rails, `NCCL_CROSS_NIC=0`.",
        "UCX: name the right adapters in `UCX_NET_DEVICES`.",
        _PING,
        _DOCTOR,
        _PROCESS,
    ),
)
_BAD_GID = Advice(
    "The kernel refused the path, perhaps for its GID.",
    "unknown",
    "low",
    "NCCL's own hint, and one public report with a cause",
    (
        "A forced GID index that is wrong for this port or container.",
        "One end is an InfiniBand port, and the other a RoCE port.",
    ),
    (_ONE_FABRIC, _GID_INDEX, _GIDS, _PROCESS),
)
_NOT_HERE = Advice(
    "This end has no RDMA port with that address or GID. The fabric is not at fault.",
    "host",
    "medium",
    "what the errno means, and a public report from a container",
    (
        "The container has the RDMA device, and not its netdev.",
        "The address is that of another netdev, such as the loopback.",
    ),
    (_NETDEV, _GIDS, _ROUTE, _PROCESS),
)

NO_PATH_ERRNOS = ("ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH")

BY_ERRNO: dict[tuple[str, str], Advice] = {
    ("reg_mr_failed", "ENOMEM"): replace(
        _OUT_OF_MEMORY, meaning="Memory could not be locked or registered: a limit was reached."
    ),
    ("reg_mr_failed", "EFAULT"): _BAD_MEMORY,
    ("reg_mr_failed", "EINVAL"): _BAD_MEMORY,
    ("create_queue_failed", "ENOMEM"): replace(
        _OUT_OF_MEMORY, meaning="A queue's memory could not be locked: a limit was reached."
    ),
    ("modify_qp_failed", "ENODATA"): Advice(
        "This port's own GID is empty at the index in use. The peer and the path are not at fault.",
        "host",
        "medium",
        "eight public reports with a cause, whose local GID is `::`; some may share authors",
        (
            "A fixed GID index names an empty slot, or the GID has moved to another.",
            "The netdev has lost its IP address, or never had one.",
        ),
        (_GID_INDEX, _GIDS, _ADDRESS, _PROCESS),
    ),
    ("modify_qp_failed", "EINVAL"): _BAD_GID,
    ("modify_qp_failed", "ENODEV"): _BAD_GID.led_by(_NETDEV),
    **{("modify_qp_failed", errno): _NO_PATH for errno in NO_PATH_ERRNOS},
    **{("address_unresolved", errno): _NO_PATH for errno in NO_PATH_ERRNOS},
    ("address_unresolved", "ENODEV"): _NOT_HERE,
    ("address_unresolved", "EADDRNOTAVAIL"): _NOT_HERE,
    ("address_unresolved", "EADDRINUSE"): Advice(
        "Another program already listens on that port.",
        "application",
        "high",
        "what the errno means",
        checks=("See what listens: `rdma resource show cm_id`.",),
    ),
    ("connect_rejected", "ETIMEDOUT"): Advice(
        "A connection was begun, and the peer's first message never came.",
        "unknown",
        "low",
        "one public report, whose port had no address",
        ("RoCE: a port has no address, or there is no route.", "The peer has stopped."),
        (_ADDRESS, _PING, PEER_LOG),
    ),
}
# Where the step that failed says more than its errno, this check comes first.
_FIRST_CHECK = {
    ("address_unresolved", "query_gid"): _EMPTY_SLOTS,
    ("create_queue_failed", "map_uar"): _PRIVILEGES,
    ("gpudirect_unavailable", "map_uar"): _PEER_MAPPING,
}


def advise_setup(failure: str, errno: str | None = None, operation: str | None = None) -> Advice:
    """The advice for the pair where it is known, and otherwise for the failure."""
    advice = BY_ERRNO.get((failure, errno or "")) or BY_FAILURE[failure]
    first = _FIRST_CHECK.get((failure, operation or ""))
    return advice.led_by(first) if first else advice
