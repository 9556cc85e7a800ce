"""Each setting where it is wrong, where the same value is right, and where it cannot be read."""

import json
import re
import shutil
import struct
import threading
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from mlx_exporter.catalogue.settings import COMPARED, SETTINGS
from mlx_exporter.cli import main
from mlx_exporter.config.host import Expectation
from mlx_exporter.health.judge import SharedHealth
from mlx_exporter.host import netlink, qos
from mlx_exporter.host.pci_config import PciConfig, read_config
from mlx_exporter.runtime.worker import Periodic
from tests.health.simulation import SetClock
from tests.host import platforms
from tests.host.platforms import ARM, CLOSED_DRIVER, ETHERNET, X86, Tree, config_space, h100
from tests.host.trees import write_files
from tests.support.waiting import wait_for

ON = 0x1D, 0x1D, 0x1D
OF_GPUS = {"acs_redirect", "gpudirect_missing", "iommu_translating"}


@pytest.fixture
def command(tmp_path, capsys):
    def run(name, tree, **config):
        config |= {"logs": [], "survey_file": str(tmp_path / "survey.json")}
        (path := tmp_path / "config.yml").write_text(json.dumps(config))
        with patch("logging.disable"):
            main([name, *tree.flags, "--config.file", str(path), "--format", "json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def doctor(command):
    def run(tree, **config):
        answer = command("doctor", tree, **config)
        findings = [f for f in answer["findings"] if f["severity"] != "info"]
        assert not any(finding["keeps_node_out"] for finding in findings)
        return SimpleNamespace(
            findings=findings,
            warns=sorted({f["check"] for f in findings}),
            skips={own["check"]: own["because"] for own in answer["not_checked"]},
        )

    return run


def set_acs(tree, address, value):
    (tree.pci(address) / "config").write_bytes(config_space(acs=value))


@pytest.mark.parametrize("build", platforms.PLATFORMS)
def test_a_sound_host_passes_and_is_not_warned_without_root(tmp_path, doctor, build):
    tree = build(tmp_path)
    found = doctor(tree)
    assert (found.warns, OF_GPUS & found.skips.keys()) == ([], set())

    tree.without_root()
    assert doctor(tree).warns == []


@pytest.mark.parametrize(
    ("address", "value", "is_wrong"),
    [
        ("0000:22:00.0", 0x04, True),
        ("0000:22:01.0", 0x08, True),
        ("0000:22:00.0", 0x11, False),
        ("0000:20:01.0", 0x1D, False),
    ],
    ids=["to the adapter", "to the GPU", "no redirect bit", "the root port"],
)
def test_only_redirects_on_the_shared_switch_are_wrong(tmp_path, doctor, address, value, is_wrong):
    set_acs(tree := h100(tmp_path, 2), address, value)

    found = [(f["check"], f["device"], address in f["advice"]) for f in doctor(tree).findings]

    assert found == [("acs_redirect", "mlx5_1", True)] * is_wrong


def test_acs_may_be_on_for_an_adapter_that_shares_no_switch_with_a_gpu(tmp_path, doctor):
    tree = h100(tmp_path, 1)
    above = tree.bridge(
        tree.bridge(tree.bridge(None, "0000:a0:01.0", 0x1D), "0000:a1:00.0"), "0000:a2:00.0", 0x1D
    )
    tree.rdma(tree.adapter(above, "0000:a3:00.0"), "mlx5_9")

    assert doctor(tree).warns == []


def as_hypervisor(tree):
    for path in tree.sysfs.glob("class/infiniband/*/device/config"):
        path.write_bytes(config_space(ats=True))


def with_gpus_in_guests(tree):
    for n in 1, 2:
        tree.link(tree.pci(f"0000:{n}3:00.0") / "driver", tree.sysfs / "bus/pci/drivers/vfio-pci")


def dmi(vendor, product):
    files = {"sys_vendor": vendor, "product_name": product}
    return lambda tree: write_files(tree.sysfs / "class/dmi/id", files)


def cpu(text):
    return lambda tree: write_files(tree.procfs, {"cpuinfo": text})


@pytest.mark.parametrize(
    ("change", "warnings"),
    [
        (dmi("Dell Inc.", "PowerEdge XE9680"), ["acs_redirect", "iommu_translating"]),
        (dmi("Amazon EC2", "g4dn.metal"), ["acs_redirect", "iommu_translating"]),
        (cpu(ARM), ["acs_redirect"]),
        (cpu(f"{X86} hypervisor"), []),
        (dmi("QEMU", "Standard PC"), []),
        (as_hypervisor, []),
        (with_gpus_in_guests, []),
    ],
)
def test_acs_and_a_translating_iommu_are_judged_by_platform(tmp_path, doctor, change, warnings):
    (tree := h100(tmp_path, 2, ON)).iommu("DMA-FQ")
    change(tree)

    assert doctor(tree).warns == warnings


def test_a_translating_iommu_is_no_fault_without_gpus(tmp_path, doctor):
    (tree := platforms.switchdev(tmp_path)).iommu("DMA")

    assert doctor(tree).warns == []


@pytest.mark.parametrize("build", [h100, platforms.grace_with_data_direct])
@pytest.mark.parametrize("acs", [ON, (0x0C, 0x15, 0x1C)])
def test_the_cure_for_acs_cures_it(tmp_path, doctor, build, acs):
    tree = build(tmp_path, acs=acs)
    (advice,) = {finding["advice"] for finding in doctor(tree).findings}
    by_kernel = {at: flags for flags, at in re.findall(r"([01x]{7})@([\w:.]+)", advice)}

    for ports, value, mask in re.findall(r"in ([^;]+); do .*?=(\w+):(\w+); done", advice):
        for address in ports.split():
            assert int(by_kernel.pop(address).replace("x", "0"), 2) == int(value, 16)
            old = read_config(tree.pci(address)).acs
            set_acs(tree, address, old & ~int(mask, 16) | int(value, 16))

    assert (doctor(tree).warns, by_kernel) == ([], {})


def test_acs_that_is_off_is_wrong_for_data_direct(tmp_path, doctor):
    found = doctor(platforms.grace_with_data_direct(tmp_path, acs=(0, 0, 0))).findings

    assert [f["pci_address"] for f in found] == ["0000:14:00.0", "0000:24:00.0"]
    assert "0000:12:00.0 has 0x00 and needs 0x19" in found[0]["message"]


def test_without_root_acs_comes_from_the_survey_of_this_boot(tmp_path, doctor, command):
    tree = h100(tmp_path, 2, ON)
    with patch.dict("os.environ", PATH=""):
        command("survey", tree)
    tree.without_root()
    found = doctor(tree, expect=[{"max_read_request": 512}])
    assert (found.warns, OF_GPUS & found.skips.keys()) == (["acs_redirect"], set())

    write_files(tree.procfs, {"sys/kernel/random/boot_id": "2"})
    found = doctor(tree, expect=[{"max_read_request": 4096}])

    assert found.warns == []
    assert "survey" in found.skips["acs_redirect"]
    assert "survey" in found.skips["expected_setting"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (config_space(acs=0x5D, ats=True, read_request=4096), PciConfig(0x5D, True, 4096)),
        (config_space(), PciConfig(0, False, 512)),
        (config_space(acs=4)[:256], PciConfig(None, None, 512)),
        (config_space(acs=4)[:64], PciConfig()),
        (b"\xff" * 4096, PciConfig()),
        (b"\x10" * 4096, PciConfig(None, None, 256)),
    ],
    ids=["whole", "no ACS", "256 bytes", "64 bytes", "off the bus", "a list in a circle"],
)
def test_config_space_tells_only_what_was_read(tmp_path, data, expected):
    (tmp_path / "config").write_bytes(data)

    assert read_config(tmp_path) == expected


@pytest.mark.parametrize(
    ("driver", "file", "result"),
    [
        (CLOSED_DRIVER, None, "warning"),
        (CLOSED_DRIVER, "module/nvidia_peermem/version", "pass"),
        (CLOSED_DRIVER, "kernel/mm/memory_peers/nv_mem/version", "pass"),
        (platforms.OPEN_DRIVER, None, "pass"),
        ("NVRM version: NVIDIA UN", None, "not checked"),
        (None, None, "not checked"),
    ],
)
def test_gpudirect_needs_peermem_only_with_the_closed_driver(
    tmp_path, doctor, driver, file, result
):
    tree = h100(tmp_path, 1)
    shutil.rmtree(tree.procfs / "driver")
    write_files(tree.procfs, {"driver/nvidia/version": driver} if driver else {})
    write_files(tree.sysfs, {file: "535"} if file else {})

    found = doctor(tree)

    assert found.warns == ["gpudirect_missing"] * (result == "warning")
    assert ("gpudirect_missing" in found.skips) == (result == "not checked")


def test_an_iommu_group_of_unknown_type_is_not_checked(tmp_path, doctor):
    tree = h100(tmp_path, 1)
    for path in tree.sysfs.glob("kernel/iommu_groups/*/type"):
        path.unlink()

    found = doctor(tree)

    assert (found.warns, "iommu_translating" in found.skips) == ([], True)


def mixed_host(folder):
    tree = h100(folder, 1, read_request=4096)
    function = tree.adapter(None, "0000:a4:00.0", kind=ETHERNET, node=1)
    tree.rdma(function, "mlx5_1", board="MT_0000000834")
    tree.netdev(function, "eth1", mtu=4191)
    tree.gids("mlx5_1", 1, "eth1")
    write_files(tree.device("mlx5_1"), {"tc/1/traffic_class": "Global tclass=106"})
    return tree


def test_the_exporter_exports_what_it_knows_and_names_what_it_skips(tmp_path, start_exporter):
    (tree := mixed_host(tmp_path / "host")).management()
    shutil.rmtree(tree.procfs / "driver")
    exporter = start_exporter({"logs": []}, sysfs=tree.sysfs)
    wait_for(lambda: exporter.scrape().total("mlx_setting_info", setting="pkey"), "the settings")

    scrape = exporter.scrape()

    assert set(scrape.sum_by("mlx_setting_info", "device", "setting", "value")) == {
        ("mlx5_0", "pkey", "0xffff"),
        ("mlx5_0", "max_read_request", "4096"),
        ("mlx5_0", "nearest_gpu", "0000:13:00.0"),
        ("mlx5_0", "gpu_distance", "PIX"),
        ("mlx5_0", "acs", "direct"),
        ("mlx5_1", "max_read_request", "512"),
        ("mlx5_1", "nearest_gpu", "0000:13:00.0"),
        ("mlx5_1", "gpu_distance", "SYS"),
        ("mlx5_1", "roce_mtu", "2048"),
        ("mlx5_1", "gid_index", "3"),
        ("mlx5_1", "gid_type", "v2"),
        ("mlx5_1", "traffic_class", "106"),
    }
    assert scrape.total("mlx_device_role_info", role="management") == 4
    assert scrape.total("mlx_check_skipped_info", check="gpudirect_missing") == 1
    assert "gpudirect_missing</b>, because" in exporter.get("/").text
    report = json.loads(exporter.get("/api/v1/history").text)["adapters"][0]
    assert (report["settings"]["gpu_distance"], report["ports"][0]["settings"]) == (
        "PIX",
        {"pkey": "0xffff"},
    )


PINS = {
    "roce_mtu": ("mlx5_1", 2048, 4096),
    "gid_index": ("mlx5_1", 3, 0),
    "gid_type": ("mlx5_1", "V2", "v1"),
    "traffic_class": ("mlx5_1", 106, "unset"),
    "trust": ("mlx5_1", "dscp", "pcp"),
    "pfc": ("mlx5_1", [4, 3], 3),
    "pkey": ("mlx5_0", "0xFFFF", 0x8001),
    "max_read_request": ("mlx5_0", 4096, 512),
    "nearest_gpu": ("mlx5_0", "00000000:13:00.0", "23:00.0"),
    "gpu_distance": ("mlx5_0", "pix", "PXB"),
    "acs": ("mlx5_0", "direct", "redirect"),
}


@pytest.mark.parametrize("key", COMPARED)
def test_expect_can_pin_each_setting(tmp_path, doctor, monkeypatch, key):
    tree, (device, right, wrong) = mixed_host(tmp_path), PINS[key]
    monkeypatch.setattr("mlx_exporter.host.settings.is_live", bool)
    monkeypatch.setattr("mlx_exporter.host.settings.read_qos", lambda _: qos.Qos("dscp", (3, 4)))

    found = doctor(tree, expect=[{"devices": device, key: right}])
    assert (found.warns, found.skips.get("expected_setting")) == ([], None)
    (finding,) = doctor(tree, expect=[{"devices": device, key: wrong}]).findings

    assert (finding["check"], finding["device"]) == ("expected_setting", device)
    assert f"explain {key}" in finding["advice"]


def test_a_pin_leaves_ports_of_another_link_layer_alone(tmp_path, doctor):
    found = doctor(mixed_host(tmp_path), expect=[{"pkey": 0xFFFF, "gid_index": 3}])

    assert (found.warns, found.skips.get("expected_setting")) == ([], None)
    assert set(COMPARED) < set(Expectation.__struct_fields__)


def test_a_flat_tree_has_no_nearest_gpu(tmp_path, doctor):
    tree = Tree(tmp_path)
    tree.gpu(None, "0001:00:00.0", node=-1)
    tree.rdma(tree.adapter(None, "0101:00:00.0", node=-1), "mlx5_0")

    assert "no GPU" in doctor(tree, expect=[{"gpu_distance": "PIX"}]).skips["expected_setting"]


@pytest.mark.parametrize(
    ("mask", "selectors", "expected"), [(0x18, [1, 5], ("dscp", (3, 4))), (0, [1], ("pcp", ()))]
)
def test_pfc_and_trust_are_read_from_the_kernels_answer(monkeypatch, mask, selectors, expected):
    nested = netlink.attribute
    entries = b"".join(nested(1, struct.pack("=BBH", selector, 3, 26)) for selector in selectors)
    ieee = nested(1, bytes(59)) + nested(2, bytes([8, mask]) + bytes(134)) + nested(3, entries)
    answer = bytes([0, 21, 0, 0]) + nested(1, b"eth0\0") + nested(13, ieee)
    monkeypatch.setattr(netlink, "ask", lambda *_: [answer])

    assert qos.read_qos("eth0") == expected


def test_a_netdev_without_qos_has_none_known():
    assert qos.read_qos("lo") == (None, None)


@pytest.mark.parametrize(
    "word", ["ACS", "iommu", "dma-buf", "arp", "P_Key", "MaxReadReq", "cabling", *SETTINGS]
)
def test_explain_knows_each_setting(capsys, word):
    assert main(["explain", word, "--format", "json"]) == 0

    assert any(json.loads(line).get("cure") for line in capsys.readouterr().out.splitlines())


def test_different_requests_within_a_second_share_a_reading():
    clock, readings = SetClock(), iter(range(1, 9))
    ask = SharedHealth(lambda: next(readings), clock).given_to

    assert [ask("health"), ask("scrape"), ask("page"), ask("scrape")] == [1, 1, 1, 2]
    clock.now += 0.9
    assert ask("page") == 2
    clock.now += 0.2
    assert [ask("health"), ask("scrape")] == [3, 3]


def test_settings_are_read_rarely_and_a_reading_that_hangs_holds_up_nothing():
    clock, calls, firmware = SetClock(), Counter(), threading.Event()
    periodic = Periodic("settings", 180, clock)

    def read():
        calls["read"] += 1
        firmware.wait()
        return calls["read"]

    firmware.set()
    wait_for(lambda: periodic.latest(read), "the first reading")
    clock.now += 179
    assert periodic.latest(read) == 1
    firmware.clear()
    clock.now += 1
    assert periodic.latest(read) == 1
    clock.now += 180
    assert periodic.latest(read) is None
    assert calls["read"] <= 2
    firmware.set()
    assert wait_for(lambda: periodic.latest(read), "a later reading") > 1
    periodic.close()
