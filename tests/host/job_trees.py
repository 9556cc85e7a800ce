"""Synthetic files of what the host gives a job: verbs devices, daemons' limits and subnets."""

import sys
from ipaddress import IPv4Interface

from tests.host.trees import write_files

UNLIMITED = "unlimited"


def add_verbs(sysfs, *devices, rdma_cm=True):
    files = {f"infiniband_verbs/uverbs{n}/ibdev": name for n, name in enumerate(devices)}
    write_files(sysfs / "class", files | {f"misc/{'rdma_cm' if rdma_cm else 'fuse'}/dev": "10:58"})


def add_process(procfs, pid, name, soft=UNLIMITED, hard=None, **files):
    limits = (
        "Limit                     Soft Limit           Hard Limit           Units     \n"
        f"Max locked memory         {soft:<20} {hard or soft:<20} bytes     "
    )
    write_files(procfs / str(pid), {"comm": name, "limits": limits} | files)


def add_route(procfs, netdev, address):
    network = IPv4Interface(address).network
    start, mask = (
        f"{int.from_bytes(own.packed, sys.byteorder):08X}"
        for own in (network.network_address, network.netmask)
    )
    table = procfs / "net/route"
    heading = (
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n"
    )
    row = f"{netdev}\t{start}\t00000000\t0001\t0\t0\t0\t{mask}\t0\t0\t0"
    write_files(procfs, {"net/route": (table.read_text() if table.exists() else heading) + row})
    for name in "all", netdev:
        set_sysctls(procfs, name, arp_ignore=0, arp_filter=0, rp_filter=0)


def set_sysctls(procfs, netdev, **values):
    write_files(procfs / "sys/net/ipv4/conf" / netdev, values)


def add_gid(sysfs, device, netdev, address, index=3):
    gid = address if ":" in address else f"::ffff:{IPv4Interface(address).ip}"
    slot = {"gids": gid, "gid_attrs/ndevs": netdev, "gid_attrs/types": "RoCE v2"}
    files = {f"{name}/{index}": text for name, text in slot.items()} | {"link_layer": "Ethernet"}
    write_files(sysfs / "class/infiniband" / device / "ports/1", files)
    write_files(sysfs / "class/net" / netdev, {"operstate": "up"})


def share_subnet(sysfs, procfs, netdevs=("eth0", "eth1"), addresses=("10.0.0.1/24", "10.0.0.2/24")):
    """For mlx5_0 and mlx5_1, with the kernel's default sysctls."""
    for number, (netdev, address) in enumerate(zip(netdevs, addresses, strict=True)):
        add_gid(sysfs, f"mlx5_{number}", netdev, address)
        if ":" not in address:
            add_route(procfs, netdev, address)
