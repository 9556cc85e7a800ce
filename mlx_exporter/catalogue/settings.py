"""The settings that make jobs slow or fail: what each is, when it is wrong, and its cure."""

from typing import Literal, NamedTuple


class Setting(NamedTuple):
    # Other words that `explain` takes for it.
    aliases: tuple[str, ...]
    meaning: str
    # When it is wrong for certain, or why one host cannot tell.
    wrong: str
    symptom: str
    cure: str


class Compared(NamedTuple):
    """A setting that is only ever different. It is exported, and `expect` can pin it."""

    setting: Setting
    of: Literal["device", "RoCE port", "InfiniBand port"]
    # Why it can be unknown, as a clause.
    unknown_because: str


NEEDS_ROOT = (
    "only root can read PCI config space, and no `sudo mlx-exporter survey` of this boot has it"
)
_NO_GIDS = "the port has no GID"
_NO_DCB = "the kernel does not give the netdev's QoS here, as in a guest or a container's network"
_NO_GPU = "no GPU has a known place in the PCI tree"
_UNLIKE = "Never on one host alone: compare it with the job's other hosts."
_UNDER_LOAD = "Retransmissions, and status 12 under load."
_SET_QOS = (
    "`sudo mlnx_qos -i NETDEV --trust dscp --pfc 0,0,0,1,0,0,0,0` is usual. Match the switches."
)
_RAILS = "Never, but a rail unlike its siblings is a hint of a card in the wrong slot."

COMPARED = {
    "roce_mtu": Compared(
        Setting(
            ("mtu",),
            "The largest RoCE packet: the netdev's MTU less its headers, rounded down to a power "
            "of two, and at most 4096.",
            _UNLIKE,
            "NCCL silently takes the smaller end's, and is slow. Programs that do not negotiate "
            "fail with status 9.",
            "Give hosts and switches one MTU. For 4096, the netdev needs at least 4192: "
            "`sudo ip link set NETDEV mtu 4200`.",
        ),
        "RoCE port",
        "the port has no netdev with an MTU",
    ),
    "gid_index": Compared(
        Setting(
            ("gid", "gids"),
            "The slot of the GID that a job would best use: routable RoCE v2, and IPv4 before "
            "IPv6.",
            "Only if a job forces an index that is empty, or of another kind than its peers'. "
            "Indexes differ in containers.",
            "`modify_qp` fails, or status 12 comes at once.",
            "Unset NCCL_IB_GID_INDEX: NCCL 2.21 and later choose for themselves. The index "
            "follows from the netdev's addresses and VLANs, and the order in which they were "
            "added.",
        ),
        "RoCE port",
        _NO_GIDS,
    ),
    "gid_type": Compared(
        Setting(
            (),
            "The RoCE version of that GID: v2, or v1 if the port has no other.",
            _UNLIKE,
            "Status 12 at once between hosts that differ.",
            "Give the netdev an IP address, and use RoCE v2 everywhere.",
        ),
        "RoCE port",
        _NO_GIDS,
    ),
    "traffic_class": Compared(
        Setting(
            ("tclass", "tc", "dscp"),
            "The traffic class that MLNX_OFED forces on a port, or unset. DSCP is a quarter of it, "
            "and the default priority is an eighth of that.",
            f"{_UNLIKE} Jobs can also set their own, with NCCL_IB_TC.",
            _UNDER_LOAD,
            "106 is usual, and gives priority 3: "
            "`echo 106 | sudo tee /sys/class/infiniband/DEVICE/tc/1/traffic_class`.",
        ),
        "RoCE port",
        "only MLNX_OFED and DOCA-OFED have a file for it",
    ),
    "trust": Compared(
        Setting(
            ("qos",),
            "Whether a packet's priority comes from its DSCP (dscp) or its VLAN tag (pcp).",
            _UNLIKE,
            _UNDER_LOAD,
            _SET_QOS,
        ),
        "RoCE port",
        _NO_DCB,
    ),
    "pfc": Compared(
        Setting(
            ("qos",),
            "The priorities that have priority flow control, or none.",
            f"{_UNLIKE} Lossy RoCE has none.",
            _UNDER_LOAD,
            _SET_QOS,
        ),
        "RoCE port",
        _NO_DCB,
    ),
    "pkey": Compared(
        Setting(
            ("p_key", "pkeys", "partition"),
            "The port's first partition key, which NCCL uses. Its top bit is full membership.",
            "If two peers differ in the low 15 bits, or neither is a full member. Tenants of one "
            "fabric differ on purpose.",
            "Status 12, with clean counters.",
            "Correct the subnet manager's partitions.",
        ),
        "InfiniBand port",
        "the port has no partition key yet",
    ),
    "max_read_request": Compared(
        Setting(
            ("maxreadreq", "mrrs"),
            "The largest read that the adapter asks for over PCIe, in bytes (MaxReadReq).",
            "Never. The default is 512, and some sites set 4096.",
            "None that is known.",
            "For 4096, until the next boot: `sudo setpci -s ADDRESS CAP_EXP+8.w=5000:7000`.",
        ),
        "device",
        NEEDS_ROOT,
    ),
    "nearest_gpu": Compared(
        Setting(
            ("topology",),
            "The PCI address of the GPU nearest to the adapter. Of several as near, the first.",
            _RAILS,
            "One rail is slower than the others.",
            "Compare with `nvidia-smi topo -m`, and move the card.",
        ),
        "device",
        _NO_GPU,
    ),
    "gpu_distance": Compared(
        Setting(
            ("topology",),
            "What lies between the two: one PCIe switch (PIX), several (PXB), the CPU (PHB) or "
            "another NUMA node (SYS).",
            _RAILS,
            "By default NCCL uses GPUDirect only up to PXB, or over Grace's own link.",
            "Compare with `nvidia-smi topo -m`, and move the card.",
        ),
        "device",
        _NO_GPU,
    ),
    "acs": Compared(
        Setting(
            (),
            "Whether a port of the PCIe switch between the adapter and its GPU sends their traffic "
            "through the CPU (redirect), or neither does (direct).",
            "The check `acs_redirect` says when. Guests and adapters with ATS can have either.",
            "Low bandwidth.",
            "Give like hosts the same BIOS settings and kernel command line.",
        ),
        "device",
        f"the adapter shares no PCIe switch with a GPU, or {NEEDS_ROOT}",
    ),
}
# The first follows from `mtu`. The second is an address, which a BIOS update can change.
NOT_BETWEEN_HOSTS = "roce_mtu", "nearest_gpu"
# These are compared between hosts too, and differ for a while during an upgrade.
VERSIONS = "firmware", "driver", "kernel"

# By the check that judges it.
JUDGED = {
    "acs_redirect": Setting(
        ("acs",),
        "PCIe Access Control Services can send traffic between a GPU and its adapter through the "
        "CPU.",
        "On bare metal, if either port of their switch redirects. On Grace with Data Direct, if "
        "the function's port, the GPU's and the root port are not 0x19, 0x15 and 0x1c. Guests, "
        "adapters with ATS and bridges off that path may have it on.",
        "Low bandwidth, hangs, or status 4 here and 11 on the peer.",
        "Set it in the BIOS, or with `pci=config_acs=` on the kernel's command line. `setpci` "
        "lasts until the next boot. The finding has the exact command.",
    ),
    "iommu_translating": Setting(
        ("iommu",),
        "An IOMMU that translates addresses stands between a GPU and its adapter.",
        "On bare-metal x86 with GPUs, where NVIDIA does not support copies between peers. Grace, "
        "guests and hypervisors use it.",
        "DMAR or IO_PAGE_FAULT in the kernel log, and failed or slow GPUDirect.",
        "Add `iommu=pt` to the kernel's command line, and restart the host.",
    ),
    "gpudirect_missing": Setting(
        ("gpudirect", "gdr", "peermem", "nvidia_peermem", "dma_buf", "dmabuf"),
        "An adapter reaches a GPU's memory through the nvidia-peermem module, or through dma-buf.",
        "Without peermem and with NVIDIA's closed driver. The open driver needs no peermem.",
        "NCCL says `GPU Direct RDMA Disabled` and is slow, or `reg_mr` fails with EFAULT.",
        "Run `sudo modprobe nvidia-peermem`, and list it in /etc/modules-load.d. If that says "
        "`Invalid argument`, rebuild NVIDIA's driver after installing OFED, or use the open "
        "driver.",
    ),
    "arp_flux": Setting(
        ("arp", "arp_ignore", "arp_filter", "rp_filter"),
        "With two adapters in one subnet, Linux can answer ARP for one's address from the other.",
        "If both adapters answer, or the wrong one, or neither. Routing rules and VRFs can set "
        "that right.",
        "Status 12 on some rails, which comes and goes.",
        "Set `arp_ignore=1` and `arp_announce=2`, and `rp_filter=2` where it is 1. The finding has "
        "the exact command.",
    ),
    "job_memlock": Setting(
        ("memlock", "ulimit"),
        "A job can register only as much memory as it may lock, and it inherits that limit from "
        "slurmd or the container runtime.",
        "If it is below what the job registers. systemd's default is 8 MiB.",
        "`reg_mr` or `create_qp` fails with ENOMEM.",
        "Set `LimitMEMLOCK=infinity` in that daemon's unit, and for Slurm also "
        "`PropagateResourceLimitsExcept=MEMLOCK`.",
    ),
}

_SLOWEST = "The slowest rail sets the pace of the whole job."
_MIXED = "Often none. Compare the release notes if only this host has errors."
# What else `fleet` lists under "Different".
OF_FLEET = {
    "adapters": Setting(
        (),
        "The cards that a host has, and their PCI addresses.",
        "If the host was built with the card that it lacks.",
        "Jobs fail as they start, or run on fewer rails.",
        "Look for the card with `lspci -d 15b3:`, and reseat or replace it.",
    ),
    "ports": Setting(
        (),
        "Whether a port is active.",
        "If the port should have a cable.",
        "Jobs fail as they start, or run on fewer rails.",
        "Check the cable and the switch port.",
    ),
    "cabling": Setting(
        (),
        "The switch to which each port leads, from the survey.",
        "If a port leads to the switch of another rail.",
        "That rail's traffic takes more hops.",
        "Move the cables as the report says, in a maintenance window.",
    ),
    "firmware": Setting(
        (), "The adapter's firmware version.", _UNLIKE, _MIXED, "Install the usual version."
    ),
    "driver": Setting(
        (), "The RDMA driver stack and its version.", _UNLIKE, _MIXED, "Install the usual version."
    ),
    "kernel": Setting((), "The kernel's release.", _UNLIKE, _MIXED, "Boot the usual kernel."),
    "rate": Setting(
        (),
        "The rate at which a port's link came up.",
        "If it is below that of the same port on like hosts.",
        _SLOWEST,
        "Check the cable, and the speed that is set on the switch port.",
    ),
    "pcie": Setting(
        (),
        "The speed and width of a card's PCIe link.",
        "If it is below that of the same card on like hosts.",
        _SLOWEST,
        "Reseat the card, or correct the slot's BIOS settings.",
    ),
    "link_layer": Setting(
        (),
        "Whether a port runs InfiniBand or Ethernet.",
        "If its peers run the other.",
        "The link stays down, or NCCL cannot connect the ports.",
        "Set the port's `LINK_TYPE` with `mlxconfig`, and restart the host.",
    ),
}

SETTINGS = JUDGED | {name: row.setting for name, row in COMPARED.items()} | OF_FLEET
