"""Whole hosts of the kinds that are bought today, laid out from the drivers' source.

None is a capture of a real host.
"""

import os
import struct

from tests.host.trees import pcie_link, write_files

CONNECTX_7, CONNECTX_8, VIRTUAL_FUNCTION, DATA_DIRECT = 0x1021, 0x1023, 0x101E, 0x2100
INFINIBAND, ETHERNET = "0x020700", "0x020000"
OPEN_DRIVER = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15"
CLOSED_DRIVER = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.161.08"
X86, ARM = "vendor_id\t: GenuineIntel\nflags\t\t: fpu vmx", "CPU implementer\t: 0x41"
COUNTERS = "link_downed", "symbol_error", "port_rcv_data", "port_xmit_data"


def config_space(*, acs=None, ats=False, read_request=512):
    """With another capability first in each list, so that the lists must be walked."""
    data = bytearray(4096)
    data[0x34] = 0x48
    struct.pack_into("<BB", data, 0x48, 0x01, 0x70)
    struct.pack_into("<BB6xH", data, 0x70, 0x10, 0, (read_request // 128).bit_length() - 1 << 12)
    extended = [(0x01, 0), *[(0x0F, 0x8000)] * ats, *([] if acs is None else [(0x0D, acs)])]
    for n, (kind, control) in enumerate(extended):
        following = 0x140 + 0x40 * n if extended[n + 1 :] else 0
        struct.pack_into(
            "<IHH", data, 0x100 + 0x40 * n, following << 20 | 1 << 16 | kind, 0x5F, control
        )
    return bytes(data)


class Tree:
    def __init__(self, folder, cpu=X86):
        self.sysfs, self.procfs = folder / "sys", folder / "proc"
        self.data_ports = []
        self._addresses = 0
        write_files(self.sysfs, {"module/mlx5_core/refcnt": 1})
        files = {"cpuinfo": cpu, "uptime": "86400 0", "sys/kernel/random/boot_id": "1"}
        write_files(self.procfs, files | {"driver/nvidia/version": OPEN_DRIVER})

    @property
    def flags(self):
        return "--path.sysfs", str(self.sysfs), "--path.procfs", str(self.procfs)

    def link(self, path, target):
        path.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(target, path.parent.resolve()))

    def pci(self, address):
        return (self.sysfs / "bus/pci/devices" / address).resolve()

    def device(self, name):
        return self.sysfs / "class/infiniband" / name

    def function(self, above, address, vendor, device, kind, driver=None, node=0, gen=32, **config):
        folder = (above or self.sysfs / f"devices/pci{address[:7]}") / address
        files = {"vendor": vendor, "device": hex(device), "class": kind, "numa_node": node}
        write_files(folder, files | pcie_link(gen, 16) | pcie_link(gen, 16, "max"))
        (folder / "config").write_bytes(config_space(**config))
        self.link(self.sysfs / "bus/pci/devices" / address, folder)
        if driver:
            self.link(folder / "driver", self.sysfs / "bus/pci/drivers" / driver)
        return folder

    def bridge(self, above, address, acs=0):
        return self.function(above, address, "0x1000", 0xC030, "0x060400", acs=acs)

    def gpu(self, above, address, node=0):
        return self.function(above, address, "0x10de", 0x2330, "0x030200", "nvidia", node)

    def adapter(self, above, address, device=CONNECTX_7, kind=INFINIBAND, **more):
        return self.function(above, address, "0x15b3", device, kind, "mlx5_core", **more)

    def switch(self, number, acs=(0, 0, 0)):
        """A PCIe switch with a GPU at N3:00.0. Returns the port for an adapter, N2:00.0."""
        root = self.bridge(None, f"0000:{number}0:01.0", acs[2])
        upstream = self.bridge(root, f"0000:{number}1:00.0", None)
        self.gpu(self.bridge(upstream, f"0000:{number}2:01.0", acs[1]), f"0000:{number}3:00.0")
        return self.bridge(upstream, f"0000:{number}2:00.0", acs[0])

    def rdma(
        self,
        function,
        name,
        rate="400 Gb/sec (4X NDR)",
        board="MT_0000000838",
        *,
        up=(1,),
        ports=1,
        data=None,
    ):
        folder, device = function / "infiniband" / name, int((function / "device").read_text(), 16)
        layer = "InfiniBand" if INFINIBAND in (function / "class").read_text() else "Ethernet"
        write_files(folder, {"hca_type": f"MT{device}", "board_id": board, "fw_ver": "28.39.1002"})
        for number in range(1, ports + 1):
            state = "4: ACTIVE" if number in up else "1: DOWN"
            files = {"state": state, "rate": rate, "link_layer": layer, "pkeys/0": "0xffff"}
            write_files(folder / f"ports/{number}", files | {f"counters/{c}": 0 for c in COUNTERS})
        self.link(self.device(name), folder)
        self.link(folder / "device", function)
        self.data_ports += [(name, port) for port in (up if data is None else data)]

    def netdev(self, function, name, port_name="p0", mtu=9000):
        files = {"dev_port": 0, "phys_port_name": port_name, "operstate": "up", "mtu": mtu}
        write_files(function / "net" / name, files)
        self.link(self.sysfs / "class/net" / name, function / "net" / name)
        self.link(function / "net" / name / "device", function)

    def gids(self, name, port, netdev, *, routable=True):
        """As the kernel fills the table: each address as v1, and then as v2."""
        self._addresses += 1
        addresses = ["fe80::1", *[f"::ffff:10.{self._addresses}.0.1"] * routable]
        slots = [(gid, kind) for gid in addresses for kind in ("IB/RoCE v1", "RoCE v2")]
        for n, (gid, kind) in enumerate(slots):
            files = {f"gids/{n}": gid, f"gid_attrs/types/{n}": kind, f"gid_attrs/ndevs/{n}": netdev}
            write_files(self.device(name) / f"ports/{port}", files)

    def bond(self, *members):
        folder = self.sysfs / "class/net/bond0"
        write_files(folder, {"bonding/slaves": " ".join(members), "operstate": "up", "mtu": 9000})
        for member in members:
            self.link(self.sysfs / "class/net" / member / "master", folder)

    def management(self, board="MT_0000001121", rate="100 Gb/sec (2X HDR)", vpd=None):
        """Four functions in one slot, mlx5_10 to mlx5_13. Without `vpd`, as a user sees them."""
        above = self.bridge(None, "0000:f0:01.0")
        for n in range(4):
            function = self.adapter(above, f"0000:f1:00.{n}")
            self.rdma(function, f"mlx5_1{n}", rate, board, data=())
            if vpd is not None:
                (function / "vpd").write_bytes(
                    b"\x82\x05\x00CX-7 \x90\xffVA" + (vpd if n > 1 else b"")
                )

    def iommu(self, kind):
        for number, function in enumerate((self.sysfs / "bus/pci/devices").iterdir()):
            group = self.sysfs / f"kernel/iommu_groups/{number}"
            write_files(group, {"type": kind} if kind else {})
            self.link(function / "iommu_group", group)

    def without_root(self):
        for path in self.sysfs.glob("bus/pci/devices/*/config"):
            os.truncate(path, 64)

    def set_state(self, name, port, state):
        write_files(self.device(name), {f"ports/{port}/state": state})


def h100(folder, cards=8, acs=(0, 0, 0), **adapter):
    tree = Tree(folder)
    for n in range(cards):
        tree.rdma(
            tree.adapter(tree.switch(n + 1, acs), f"0000:{n + 1}4:00.0", **adapter), f"mlx5_{n}"
        )
    tree.iommu("identity")
    return tree


def hgx_b200(folder, **management):
    tree = h100(folder)
    tree.management(**management)
    return tree


def four_plane_b300(folder, cards=2):
    """Each plane is a function with its uplink. The first has the card's one device."""
    tree = Tree(folder)
    for n in range(cards):
        above, name = tree.switch(n + 1), f"mlx5_{n}"
        planes = [
            tree.adapter(above, f"0000:{n + 1}4:00.{p}", CONNECTX_8, ETHERNET, gen=64)
            for p in range(4)
        ]
        tree.rdma(
            planes[0], name, "200 Gb/sec (2X NDR)", "NVD0000000072", up=(3, 6, 9, 12), ports=12
        )
        for p, function in enumerate(planes):
            tree.netdev(function, f"eth{n}_p{p}", f"p{p}")
            tree.gids(name, 3 * p + 3, f"eth{n}_p{p}")
    tree.management(board="NVD0000000079")
    return tree


def grace_with_data_direct(folder, acs=(0x19, 0x15, 0x1C)):
    tree = Tree(folder, ARM)
    for n in range(2):
        tree.function(
            tree.switch(n + 1, acs), f"0000:{n + 1}4:00.0", "0x15b3", DATA_DIRECT, "0x080100"
        )
        above = tree.bridge(None, f"000{n + 1}:00:00.0", 0x1D)
        tree.rdma(tree.adapter(above, f"000{n + 1}:03:00.0", CONNECTX_8, gen=64), f"mlx5_{n}")
    tree.iommu("DMA-FQ")
    return tree


def cloud_guest(folder):
    """Its hypervisor shows it PCIe switches with ACS on, and an IOMMU."""
    tree = h100(folder, 2, (0x1D, 0x1D, 0x1D), device=VIRTUAL_FUNCTION)
    write_files(tree.procfs, {"cpuinfo": f"{X86} hypervisor"})
    for n in range(2):
        write_files(tree.device(f"mlx5_{n}"), {"ports/1/pkeys/0": "0x8001"})
    tree.iommu("DMA")
    return tree


def switchdev(folder):
    """Port 1 is the function's own virtual port, 2 to 5 are virtual functions', 6 is the uplink."""
    tree = Tree(folder)
    function = tree.adapter(None, "0000:3b:00.0", kind=ETHERNET)
    tree.rdma(function, "mlx5_0", up=range(2, 7), ports=6, data=[6])
    for name in "p0", "pf0vf0", "pf0vf1", "pf0vf2", "pf0vf3":
        tree.netdev(function, f"eth_{name}", name)
    tree.gids("mlx5_0", 6, "eth_p0", routable=False)
    return tree


def bond_over_two_cards(folder):
    """Active and standby. The kernel gives the bond's GIDs to the active member alone."""
    tree = Tree(folder)
    for n in range(2):
        function = tree.adapter(None, f"0000:{n + 1}4:00.0", kind=ETHERNET)
        tree.rdma(function, f"mlx5_{n}")
        tree.netdev(function, f"eth{n}")
        tree.gids(f"mlx5_{n}", 1, "eth1" if n else "bond0", routable=not n)
    tree.bond("eth0", "eth1")
    return tree


PLATFORMS = (
    h100,
    hgx_b200,
    four_plane_b300,
    grace_with_data_direct,
    cloud_guest,
    switchdev,
    bond_over_two_cards,
)
