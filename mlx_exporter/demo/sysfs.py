"""What an exporter reads of a simulated host: its sysfs, procfs and survey file.

The host has four slots. In each, a ConnectX-7 and a GPU share a PCIe switch.
"""

import os
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from mlx_exporter.cables.cabling import Cable, Link, Neighbor, Survey
from mlx_exporter.host.pci_config import PciConfig
from mlx_exporter.host.values import NARROW_COUNTER_BITS

SLOTS = range(4)
DEVICES = [f"mlx5_{slot}" for slot in SLOTS]
# Each group of this many hosts has four leaves, one for each rail.
_GROUP = 8
_WORDS_PER_SECOND = 400e9 / 32
_PACKET_WORDS = 1024
_UPTIME_SECONDS = 30 * 86400
_HW_COUNTERS = """
    req_cqe_error resp_cqe_error req_cqe_flush_error resp_cqe_flush_error req_remote_access_errors
    req_transport_retries_exceeded local_ack_timeout_err packet_seq_err out_of_buffer
    out_of_sequence
""".split()


class SimulatedSysfs:
    def __init__(
        self, folder: Path, number: int = 0, *, is_roce: bool = False, slots: Iterable[int] = SLOTS
    ) -> None:
        """`number` is its place in the cluster. The cards in `slots` are named as at a boot."""
        self.root, self.procfs = folder / "sys", folder / "proc"
        self.survey_file = folder / "survey.json"
        self._number = number
        self._slots = dict(zip(DEVICES, slots, strict=False))
        self._random = random.Random(1)
        self._counters: Counter[tuple[str, str]] = Counter()
        # The next survey finds these: each card's leaf and cable, and the bridges' ACS bits.
        self.leaves = {name: 4 * (number // _GROUP) + n + 1 for name, n in self._slots.items()}
        self.cables = {name: f"SIMULATED{4 * number + n}" for name, n in self._slots.items()}
        self.acs = 0
        model = "RoCE server" if is_roce else "InfiniBand server"
        _create(self.root / "class/dmi/id", {"sys_vendor": "Simulated", "product_name": model})
        _create(self.root / "module/mlx5_core", {"version": "5.8-3.0.7"})
        _create(self.root / "module/nvidia_peermem", {"version": "570.86.15"})
        _create(self.procfs, {"uptime": f"{_UPTIME_SECONDS} 0"})
        for name, slot in self._slots.items():
            self._add_card(name, slot, is_roce=is_roce)

    def write(self, path: Path | str, value: object) -> None:
        """A relative path is in sysfs."""
        _create(self.root, {"staged": value})
        (self.root / "staged").replace(self.root / path)  # A scrape must never see half a value.

    def set(self, device: str, path: str, value: object) -> None:
        self.write(f"class/infiniband/{device}/{path}", value)

    def count(self, device: str, counter: str, amount: int) -> None:
        self._counters[device, counter] += amount
        self.set(device, f"ports/1/{counter}", self._counters[device, counter])

    def add_counters_and_sensors(self) -> None:
        """Most hosts of a cluster go without them, since its files take most of its time."""
        for name, slot in self._slots.items():
            device = self.root / "class/infiniband" / name
            sensor = {"input": 58_000 + 1500 * slot, "crit": 105_000, "label": "asic"}
            _create(
                device / f"device/hwmon/hwmon{slot}", {f"temp1_{k}": v for k, v in sensor.items()}
            )
            _create(device / "device", {"aer_dev_correctable": "TOTAL_ERR_COR 0"})
            _create(device / "ports/1/counters", dict.fromkeys(NARROW_COUNTER_BITS, 0))
            _create(device / "ports/1/hw_counters", dict.fromkeys(_HW_COUNTERS, 0))
        self.carry_traffic(0)

    def carry_traffic(self, seconds: float) -> None:
        for device in self._slots:
            for direction in "xmit", "rcv":
                words = int(_WORDS_PER_SECOND * seconds * self._random.uniform(0.55, 0.8))
                self.count(device, f"counters/port_{direction}_data", words)
                self.count(device, f"counters/port_{direction}_packets", words // _PACKET_WORDS)

    def survey(self, now: float) -> None:
        links, configs = [], {}
        for name, slot in self._slots.items():
            leaf, port = self.leaves[name], str(17 + self._number % _GROUP)
            far_end = Neighbor(f"{0x200000 + leaf:#018x}", port, now, f"leaf{leaf}")
            cable = Cable(self.cables[name], now)
            links.append(Link(name, 1, _address(slot), neighbor=far_end, cable=cable))
            configs[_address(slot)] = PciConfig(0, has_ats=False, max_read_request=4096)
            configs |= {_address(slot, -1, device): PciConfig(self.acs) for device in (0, 1)}
        survey = Survey(1, now, tuple(links), pci_configs=configs)
        self.write(self.survey_file.absolute(), msgspec.json.encode(survey).decode())

    def add_connectx3_pro(self) -> None:
        """This OFED does not support the card, so it has a driver but no RDMA device."""
        self._add_function("0000:d8:00.0", "0x15b3", "0x1007", "0x020700", "mlx4_core")

    def move_gids(self, device: str) -> None:
        """Its address takes the next two entries of the GID table, and leaves its own empty."""
        for index in 2, 3:
            self.set(device, f"ports/1/gids/{index}", "::")
        self._add_gids(device, 4)

    def _add_card(self, name: str, slot: int, *, is_roce: bool) -> None:
        switch = f"{_address(slot, -3)}/{_address(slot, -2)}"
        gpu = f"{switch}/{_address(slot, -1, 1)}/{_address(slot, 1)}"
        self._add_function(gpu, "0x10de", "0x2330", "0x030200", "nvidia")
        place = f"{switch}/{_address(slot, -1)}/{_address(slot)}"
        kind = "0x020000" if is_roce else "0x020700"
        function = self._add_function(place, "0x15b3", "0x1021", kind, "mlx5_core")
        link = {"link_speed": "32.0 GT/s PCIe", "link_width": 16}
        _create(function, {f"{end}_{k}": v for end in ("current", "max") for k, v in link.items()})
        _create(function, {"numa_node": slot // 2})
        device = self.root / "class/infiniband" / name
        _create(device, {"hca_type": "MT4129", "fw_ver": "28.39.1002", "board_id": "SIMULATED"})
        (device / "device").symlink_to(function)
        port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
        _create(device / "ports/1", port | {"link_layer": "Ethernet" if is_roce else "InfiniBand"})
        _create(device / "ports/1/counters", {"link_downed": 0})
        if is_roce:
            _create(self.root / f"class/net/eth{slot}", {"operstate": "up", "mtu": 9000})
            _create(device / "tc/1", {"traffic_class": "Global tclass=106"})
            self._add_gids(name, 0, prefix="fe80::")
            self._add_gids(name, 2)
        else:
            _create(device / "ports/1", {"lid": hex(17 + 4 * self._number + slot)})

    def _add_gids(self, device: str, first: int, prefix: str = "::ffff:") -> None:
        """The kernel enters each address as RoCE v1, and then as v2."""
        port, slot = self.root / f"class/infiniband/{device}/ports/1", self._slots[device]
        kinds = {str(first): "IB/RoCE v1", str(first + 1): "RoCE v2"}
        _create(port / "gids", dict.fromkeys(kinds, f"{prefix}198.19.{slot}.{self._number + 1}"))
        _create(port / "gid_attrs/ndevs", dict.fromkeys(kinds, f"eth{slot}"))
        _create(port / "gid_attrs/types", kinds)

    def _add_function(self, place: str, vendor: str, device: str, kind: str, driver: str) -> Path:
        function, bus = self.root / "devices/pci0000:00" / place, self.root / "bus/pci"
        _create(function, {"class": kind, "device": device, "vendor": vendor})
        (function / "driver").symlink_to(bus / "drivers" / driver)
        (bus / "devices").mkdir(parents=True, exist_ok=True)
        (bus / "devices" / function.name).symlink_to(function)
        return function


def _address(slot: int, bus: int = 0, device: int = 0) -> str:
    """Of the slot's card, or of a function that many buses from it."""
    return f"0000:{0x18 + 0x20 * slot + bus:02x}:{device:02x}.0"


def _create(folder: Path, files: Mapping[str, object]) -> None:
    os.makedirs(folder, exist_ok=True)
    for name, value in files.items():
        with open(f"{folder}/{name}", "wb", buffering=0) as file:
            file.write(f"{value}\n".encode())
