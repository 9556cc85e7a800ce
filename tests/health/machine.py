"""A host's sysfs, and the things that happen to it."""

import shutil

from mlx_exporter.catalogue.finding import worst_first
from mlx_exporter.config.schema import Config
from mlx_exporter.health.checks import run_checks
from mlx_exporter.health.observation import Observation
from tests.host.trees import add_card, write_files

COUNTERS = """link_downed symbol_error local_link_integrity_errors port_rcv_errors
    port_xmit_discards""".split()


def guid_of(card):
    return f"0002:c903:0000:{card + 1:04x}"


class Machine:
    """Its peers know it as 192.0.2.NUMBER."""

    def __init__(self, folder, number=1, devices=2):
        self.sysfs, self.name, self.ip = folder / "sys", f"node{number}", f"192.0.2.{number}"
        files = {f"ports/1/counters/{name}": 0 for name in COUNTERS}
        gid = f"0000:0000:0000:0000:0000:ffff:c000:02{number:02x}"
        for device in range(devices):
            own = {"node_guid": guid_of(device)} | ({} if device else {"ports/1/gids/0": gid})
            add_card(self.sysfs, device, files | own)

    def folder(self, device):
        return self.sysfs / "class" / "infiniband" / f"mlx5_{device}"

    def write(self, device, name, value):
        """In place and at once, since an exporter may be reading the file."""
        with (self.folder(device) / "ports" / "1" / name).open("r+") as file:
            file.write(f"{value:<20}\n")

    def grow(self, device, counter, amount):
        path = self.folder(device) / "ports" / "1" / "counters" / counter
        self.write(device, f"counters/{counter}", int(path.read_text()) + amount)

    def drop(self, device):
        self.grow(device, "link_downed", 1)
        self.write(device, "state", "1: DOWN")

    def recover(self, device):
        self.write(device, "state", "4: ACTIVE")

    def reset_counters(self):
        for path in self.sysfs.glob("class/infiniband/*/ports/*/counters/*"):
            path.write_text("0\n")

    def hide(self, device):
        shutil.move(self.folder(device), self.sysfs / f"hidden{device}")

    def unhide(self, device):
        shutil.move(self.sysfs / f"hidden{device}", self.folder(device))

    def pull(self, device):
        """The card leaves the bus."""
        address = (self.folder(device) / "device").resolve().name
        shutil.rmtree(self.folder(device))
        (self.sysfs / "bus/pci/devices" / address).unlink()

    def enumerate_cards(self, cards):
        """As at a boot, names the devices in order. `cards` has each one's number by slot."""
        shutil.rmtree(self.sysfs)
        (self.sysfs / "class/infiniband").mkdir(parents=True)
        for name, slot in enumerate(sorted(cards)):
            files = {f"ports/1/counters/{counter}": 0 for counter in COUNTERS}
            guid = {} if cards[slot] is None else {"node_guid": guid_of(cards[slot])}
            add_card(self.sysfs, slot, files | guid).rename(self.folder(name))

    def make_namespaces_exclusive(self):
        write_files(self.sysfs / "module", {"ib_core/parameters/netns_mode": "N", "mlx5_ib/x": ""})

    def make_switchdev(self, device, vports):
        """Each vport is a port that shows the function's own counters."""
        ports = self.folder(device) / "ports"
        write_files(ports, {"1/link_layer": "Ethernet"})
        for number in range(2, 2 + vports):
            shutil.copytree(ports / "1", ports / str(number))

    def add_plane_manager(self, device):
        manager = self.folder(device).with_name(f"smi{device}")
        shutil.copytree(self.folder(device), manager, symlinks=True)
        write_files(manager, {"ports/1/rate": "200 Gb/sec (1X XDR)"})


def timeouts(peer, device, count=20):
    """NCCL's lines, with no time."""
    return "".join(
        f"node:{pid}:1 [0] transport/net_ib.cc:1696 NCCL WARN NET/IB: Got completion from peer "
        f"{peer.ip}<39936> with status=12 opcode=129 len=0 vendor err 129 hca mlx5_{device}\n"
        for pid in range(100, 100 + count)
    )


def findings_of(snapshot, *expect, **polled):
    """Of one reading with no history, as `doctor` makes it."""
    return worst_first(
        run_checks(Observation(snapshot, Config(expect=expect), 0, **polled)).findings
    )
