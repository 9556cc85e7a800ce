"""`doctor --process` on synthetic devices. `tests/lab` has the real files, library and limits."""

import json
import shutil
from math import inf

import pytest

from mlx_exporter.cli import main
from mlx_exporter.host import access
from mlx_exporter.host.memlock import Limit
from tests.health.machine import Machine
from tests.host.job_trees import add_gid, add_verbs
from tests.host.trees import add_adapter, load_modules, write_files
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run_forked


class Pod(Machine):
    """It sees eight RoCE devices, and was given mlx5_1."""

    def __init__(self, folder, monkeypatch, capsys):
        super().__init__(folder, devices=8)
        self.files, self.procfs, self._capsys = folder / "dev", folder / "proc", capsys
        self.provided, self.limit = ["mlx5_1"], Limit(inf, inf)
        add_verbs(self.sysfs, *(f"mlx5_{number}" for number in range(8)))
        for number in range(8):
            add_gid(self.sysfs, f"mlx5_{number}", "net1", "10.0.0.1" if number == 1 else "::")
        write_files(self.files, {"uverbs1": "", "rdma_cm": ""})
        self.procfs.mkdir()
        for name, value in {
            "DEVICE_FILES": self.files,
            "LIBRARY": "libc.so.6",
            "is_live": lambda _: True,
            "_list_devices": lambda _: self.provided,
            "own_limit": lambda: self.limit,
            "has_ipc_lock": lambda: False,
        }.items():
            monkeypatch.setattr(access, name, value)
        for name in "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr("logging.disable", lambda _: None)

    def doctor(self, *flags):
        paths = f"--path.sysfs={self.sysfs}", f"--path.procfs={self.procfs}"
        return main(["doctor", "--process", *paths, *flags]), self._capsys.readouterr().out

    def findings(self):
        status, output = self.doctor("--format=json")
        answer = json.loads(output)
        found = {own["check"]: own["severity"] for own in answer["findings"]}
        can = not any(c.startswith("process_") and s == "critical" for c, s in found.items())
        assert (answer["can_use_rdma"], status) == (can, int("critical" in found.values()))
        return found


@pytest.fixture
def pod(tmp_path, monkeypatch, capsys):
    return Pod(tmp_path, monkeypatch, capsys)


def test_one_of_eight_devices_is_enough_and_the_others_are_not_judged(pod):
    pod.drop(0)
    shutil.rmtree(pod.folder(1) / "ports/1/counters")

    status, output = pod.doctor()

    assert (status, output.splitlines()[0]) == (0, "This process can use RDMA.")
    assert pod.findings() == {}
    assert pod.doctor("--format=line") == (0, "ok\n")


def test_a_pods_virtual_function_counts(pod):
    (pod.folder(1) / "device/physfn").symlink_to(pod.folder(0) / "device")

    assert pod.findings() == {}


def test_the_hosts_findings_on_its_own_device_follow_the_answer(pod):
    write_files(pod.folder(1), {"device/hwmon/hwmon1/temp1_input": 104_000})

    assert pod.findings() == {"temperature": "warning"}
    assert "Sensor asic" in pod.doctor()[1]


def test_without_device_files_it_says_so_first_and_gives_the_cures(pod):
    shutil.rmtree(pod.files)

    status, output = pod.doctor()

    assert (status, output.splitlines()[0]) == (1, "This process cannot use RDMA.")
    text = " ".join(output.split())
    assert all(word in text for word in ("uverbs0 does not exist", "Docker", "Kubernetes"))
    assert pod.findings() == {"process_devices": "critical"}
    assert pod.doctor("--format=line") == (1, "rdma process_devices: It can open no device\n")


def test_rdma_cm_is_not_needed_by_every_program(pod):
    (pod.files / "rdma_cm").unlink()

    assert pod.findings() == {"process_devices": "warning"}


def test_files_that_sysfs_cannot_tie_to_devices_give_no_answer(pod):
    shutil.rmtree(pod.sysfs / "class/infiniband_verbs")

    assert json.loads(pod.doctor("--format=json")[1])["can_use_rdma"] is None
    assert pod.doctor("--format=line") == (0, "unknown\n")


def test_a_missing_provider_or_library(pod, monkeypatch):
    pod.provided = []
    assert pod.findings() == {"process_provider": "critical"}

    pod.provided = ["mlx5_1"]
    monkeypatch.setattr(access, "LIBRARY", "libabsent.so.1")
    assert pod.findings() == {"process_provider": "critical"}


@pytest.mark.parametrize(("gid", "severity"), [("::", "critical"), ("fe80::1", "warning")])
def test_a_roce_port_needs_a_gid_and_an_infiniband_port_does_not(pod, gid, severity):
    add_gid(pod.sysfs, "mlx5_1", "net1", gid)
    assert pod.findings() == {"process_gids": severity}

    write_files(pod.folder(1), {"ports/1/link_layer": "InfiniBand"})
    assert pod.findings() == {}


def test_its_gid_may_follow_many_hidden_slots(pod):
    write_files(pod.folder(1) / "ports/1/gids", dict.fromkeys(map(str, range(100)), "::"))
    add_gid(pod.sysfs, "mlx5_1", "net1", "10.0.0.1", index=100)

    assert pod.findings() == {}


def test_its_only_port_is_down(pod):
    pod.write(1, "state", "1: DOWN")

    assert pod.findings()["process_gids"] == "critical"


@pytest.mark.parametrize(
    ("name", "value", "is_wrong"),
    [
        ("NCCL_IB_GID_INDEX", "3", False),
        ("NCCL_IB_GID_INDEX", "-1", False),
        ("NCCL_IB_GID_INDEX", "5", True),
        ("UCX_IB_GID_INDEX", "auto", False),
        ("UCX_IB_GID_INDEX", "0", True),
        ("NCCL_IB_HCA", "mlx5", False),
        ("NCCL_IB_HCA", "=mlx5_0:1,mlx5_1:1", False),
        ("NCCL_IB_HCA", "^=mlx5", False),
        ("NCCL_IB_HCA", "=mlx5", True),
        ("NCCL_IB_HCA", "mlx5_1:2", True),
        ("NCCL_IB_HCA", "^mlx5_1", True),
        ("NCCL_IB_HCA", "\x1b[2J", True),
    ],
)
def test_what_the_environment_forces_must_exist(pod, monkeypatch, name, value, is_wrong):
    monkeypatch.setenv(name, value)

    assert pod.findings() == ({"process_variables": "critical"} if is_wrong else {})
    assert "\x1b[2J" not in pod.doctor()[1]


def test_nccl_must_not_be_given_a_management_function(pod, monkeypatch):
    write_files(pod.folder(2), {"board_id": "NVD0000000079"})
    (pod.files / "uverbs2").touch()

    monkeypatch.setenv("NCCL_IB_HCA", "mlx5")
    assert pod.findings() == {"process_variables": "warning"}

    monkeypatch.setenv("NCCL_IB_HCA", "=mlx5_1")
    assert pod.findings() == {}


def test_a_low_limit_matters_unless_it_can_be_raised_or_is_lifted(pod, monkeypatch):
    pod.limit = Limit(2**23, inf)
    assert pod.findings() == {"process_memlock": "warning"}

    pod.limit = Limit(2**23, 2**23)
    assert pod.findings() == {"process_memlock": "critical"}

    monkeypatch.setattr(access, "has_ipc_lock", lambda: True)
    assert pod.findings() == {}


@pytest.mark.parametrize(
    ("driver", "expected"),
    [("Kernel Module", {"process_gpudirect": "warning"}), ("Open Kernel Module", {})],
)
def test_gpudirect_needs_peermem_or_the_open_driver(pod, driver, expected):
    gpu = {"vendor": "0x10de", "class": "0x030200"}
    add_adapter(pod.sysfs, "0000:81:00.0", 0x2330, driver="nvidia", files=gpu)
    load_modules(pod.sysfs, nvidia="550.54.15")
    write_files(pod.procfs, {"driver/nvidia/version": f"NVRM version: NVIDIA UNIX {driver} 550"})

    assert pod.findings() == expected


def test_an_exporter_cannot_be_asked_about_this_process():
    done = run_forked(MLX_EXPORTER, "doctor", "--process", "--url", "http://127.0.0.1:1", status=2)

    assert "omit --url" in done.stderr
