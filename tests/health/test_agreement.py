"""For every check of the catalogue, the verdict and the alerts agree.

A real exporter is scraped once for each minute of a stepped clock, and promtool runs the shipped
rules over those scrapes. In each minute, exactly those alerts must fire that the catalogue gives
for the findings that `doctor --url` would have shown.

A new check needs an entry in `FAULTS`, unless it has thresholds.
"""

import shutil
from contextlib import ExitStack

import pytest

from mlx_exporter.cables.cabling import Refusal
from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, CHECKS, THRESHOLDS
from mlx_exporter.cli.doctor import environment
from mlx_exporter.cli.doctor.process import POINTS
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.checks import HOST_CHECKS, functions_in
from tests.alerts.rules import ALERTS
from tests.health.node import Node, minutes_of
from tests.host.job_trees import add_process, add_verbs, share_subnet
from tests.host.platforms import CLOSED_DRIVER, OPEN_DRIVER, Tree
from tests.host.trees import add_adapter, hanging, load_modules, pcie_link, write_files
from tests.logs.parse.samples import nccl
from tests.support.exporter import MLX_EXPORTER, append
from tests.support.netlink import ERR, slurm
from tests.support.surveys import link
from tests.support.tools import run_forked
from tests.support.waiting import wait_for

TERABITS_PER_SECOND = 0.4


def longest_wait(check):
    names = (getattr(alert, "name", alert) for alert in CHECKS[check].alerts)
    return max((minutes_of(ALERTS[name].get("for")) for name in names), default=0)


@pytest.fixture
def node(tmp_path, start_server, monkeypatch):
    (tmp_path / "perftest").mkdir()
    with ExitStack() as stack:
        yield Node(tmp_path, start_server, monkeypatch, stack)


def lose_port(node, state="1: DOWN"):
    node.write(1, "state", state)


def lose_card(node):
    node.pull(1)


def hang(node):
    node.stack.enter_context(hanging(node.folder(1) / "ports/1/state"))


def lose_expected_port(node):
    node.configure(expect=[{"active_ports": 2}])
    lose_port(node)


def add_old_card(node):
    add_adapter(node.sysfs, "0000:81:00.0", 0x1007, driver=None)
    load_modules(node.sysfs, mlx5_core="5.8-3.0.7")
    node.configure(devices={"exclude": ["none"]})


def add_card_without_driver(node):
    add_adapter(node.sysfs, "0000:81:00.0", 0x1021, driver=None)
    node.configure(devices={"exclude": ["none"]})


def hide_counters(node):
    shutil.rmtree(node.folder(1) / "ports/1/counters")
    node.set_fact(1, {})


def pin_pkey(node):
    node.set(1, {"ports/1/pkeys/0": "0x7fff"})
    node.configure(expect=[{"pkey": 0xFFFF}])


def set_mtu(node):
    write_files(node.sysfs / "class/net/eth1", {"mtu": 1500})
    roce = {"link_layer": "Ethernet", "gids/0": "::ffff:192.0.2.1", "gid_attrs/ndevs/0": "eth1"}
    files = {f"ports/1/{name}": text for name, text in roce.items()}
    node.set_fact(1, files | {"ports/1/gid_attrs/types/0": "RoCE v2"})
    node.configure(expect=[{"mtu": 9000}])


def lose_verbs(node):
    add_verbs(node.sysfs, "mlx5_0")
    node.configure()


def limit_slurmd(node):
    add_process(node.procfs, 900, "slurmd", 2**23)
    node.configure()


def answer_arp_twice(node):
    share_subnet(node.sysfs, node.procfs)
    node.set_fact(1, {})


def add_gpu(node, acs=(0, 0, 0), iommu="identity", driver=OPEN_DRIVER):
    tree = Tree(node.home)
    tree.rdma(tree.adapter(tree.switch(7, acs), "0000:74:00.0"), "mlx5_7")
    tree.iommu(iommu)
    write_files(tree.procfs, {"driver/nvidia/version": driver})
    node.configure()


def fail_probe(node):
    node.perftest.play("4.5-0.17/fail-write_bw-drop-from-start")
    node.probe()
    return ["MlxProbeFailing"]


def slow_probe(node):
    node.perftest.play()
    node.probe(min_bandwidth_gbps=100)
    return ["MlxProbeSlow"]


def lack_perftest(node):
    node.probe()
    return ["MlxProbeCannotRun"]


def leave_queue_pairs_in_error(node):
    node.kernel.start(100, slurm(7002), "mlx5_0")
    node.kernel.queue_pairs["mlx5_0"] = {1: [ERR, 100]}
    node.kernel.save()
    node.configure(queue_pairs={"enabled": True}, jobs={"interval": "1s"})

    def is_stuck():
        # Flushes are no finding, and are enough to have the exporter look.
        node.counts.update(["hw_req_cqe_error", "hw_req_cqe_flush_error"])
        node.write_state()
        return node.exporter.scrape().total("mlx_queue_pairs_in_error")

    wait_for(is_stuck, "the stuck queue pairs")
    return ["MlxQueuePairsStuck"]


def log_timeout(node):
    append(node.log_file, f"{nccl(12, 129)}\n")
    node.exporter.wait_for_total("mlx_cqe_errors_total", 1)
    return ["MlxCqeError"]


def receive_pauses(node):
    node.configure(thresholds={"eth_congestion_seconds": {"within": "20m"}})
    node.counts.update(rx_prio3_pause_duration=60)
    return ["MlxHostsPaused"]


def swap_flapping_cable(node):
    node.counts.update(link_downed=3)
    node.wait(1)
    node.link = link(0, serial="SN124")


def open_window(node):
    flags = "--config.file", node.exporter.directory / "config.yml", "--path.sysfs", node.sysfs
    run_forked(MLX_EXPORTER, "maintenance", "--for", "1d", *flags)


NO_GID = {"link_layer": "Ethernet", "gids/0": "fe80::1", "gid_attrs/types/0": "RoCE v2"}
# By check: the severity that its finding ends with, and what happens to the host. A fault returns
# the alerts with rules of their own that it raises.
FAULTS = {
    "unsupported_adapter": ("critical", add_old_card),
    "adapter_without_device": ("critical", add_card_without_driver),
    "no_adapter": ("warning", lambda n: n.configure(devices={"include": ["typo"]})),
    "unresponsive_device": ("critical", hang),
    "adapter_vanished": ("critical", lose_card),
    "link_dropped": ("warning", lambda n: n.counts.update(["link_downed"])),
    "port_down": ("critical", lose_port),
    "no_subnet_manager": ("critical", lambda n: lose_port(n, "2: INIT")),
    "expected_ports": ("critical", lose_expected_port),
    "slow_link": ("warning", lambda n: n.configure(expect=[{"rate_gbps": 800}])),
    "saturated_counter": (
        "warning",
        lambda n: n.set_fact(1, {"ports/1/counters/VL15_dropped": 65535}),
    ),
    "no_routable_gid": (
        "warning",
        lambda n: n.set_fact(1, {f"ports/1/{name}": text for name, text in NO_GID.items()}),
    ),
    "counters_hidden": ("warning", hide_counters),
    "expected_firmware": ("warning", lambda n: n.configure(expect=[{"firmware": "28.40.*"}])),
    "expected_link_layer": ("warning", lambda n: n.configure(expect=[{"link_layer": "Ethernet"}])),
    "expected_mtu": ("warning", set_mtu),
    "verbs_missing": ("warning", lose_verbs),
    "job_memlock": ("warning", limit_slurmd),
    "arp_flux": ("warning", answer_arp_twice),
    "expected_setting": ("warning", pin_pkey),
    "acs_redirect": ("warning", lambda n: add_gpu(n, acs=(0x1D, 0x1D, 0x1D))),
    "gpudirect_missing": ("warning", lambda n: add_gpu(n, driver=CLOSED_DRIVER)),
    "iommu_translating": ("warning", lambda n: add_gpu(n, iommu="DMA")),
    "pcie_bottleneck": ("warning", lambda n: write_files(n.folder(1) / "device", pcie_link(16, 8))),
    "temperature": ("warning", lambda n: n.set(1, {"device/hwmon/hwmon1/temp1_input": 99_000})),
    "mixed_firmware": ("warning", lambda n: n.set_fact(1, {"fw_ver": "28.40.1000"})),
    "lane_light": ("warning", lambda n: setattr(n, "link", link(0, rx=(1.4, -20, 1, 1)))),
    "firmware_event": (
        "info",
        lambda n: n.log("poll_health:819:(pid 0): device's health compromised"),
    ),
    "nic_event": (
        "info",
        lambda n: n.log("Detected insufficient power on the PCIe slot (27W)."),
    ),
    "link_event": (
        "info",
        lambda n: n.log("Port module event: module 0, Cable unplugged"),
    ),
    "queue_event": (
        "info",
        lambda n: n.log("CQ error on CQN 0x41c, syndrome 0x1"),
    ),
    "logged_errors": ("info", log_timeout),
    "paused": ("warning", receive_pauses),
    "probe_failed": ("warning", fail_probe),
    "probe_cannot_run": ("warning", lack_perftest),
    "stuck_queue_pairs": ("info", leave_queue_pairs_in_error),
    "repair_on_trial": ("warning", swap_flapping_cable),
    "maintenance": ("info", open_window),
    "history_unusable": ("warning", lambda n: (n.exporter.state_dir / "repairs.json").touch()),
    "survey_unusable": ("info", lambda n: n.configure(survey_file=str(n.home / "missing.json"))),
    "survey_incomplete": (
        "info",
        lambda n: setattr(n, "refusals", (Refusal("mlxlink", "it failed", "mlx5_0"),)),
    ),
}
OF_DOCTOR = [*functions_in(environment), *POINTS]
WITH_FUNCTIONS = [
    name for name, row in CHECKS.items() if not row.thresholds and name not in OF_DOCTOR
]


def test_every_row_of_the_catalogue_is_run_by_the_exporter_or_by_doctor():
    assert sorted([*HOST_CHECKS, *OF_DOCTOR]) == sorted(CHECKS)
    assert [CHECKS[name].alerts for name in OF_DOCTOR] == [()] * len(OF_DOCTOR)


@pytest.mark.parametrize(
    ("check", "fault"), [*((name, None) for name in WITH_FUNCTIONS), ("probe_failed", slow_probe)]
)
def test_a_fault_is_a_finding_and_raises_its_alerts(node, check, fault):
    assert check in FAULTS, "say in FAULTS how this check's fault comes about"
    severity, usual_fault = FAULTS[check]
    assert node.findings == [set()]

    also = (fault or usual_fault)(node) or ()
    node.wait(1)
    while node.level_of(check) != severity and node.minute < 10:
        node.wait(1)
    node.wait(longest_wait(check))

    assert node.level_of(check) == severity
    raised = [*node.expected_alerts(node.minute), *also]
    assert severity == "info" or raised, "a problem must raise an alert"
    assert severity != "critical" or "critical" in {ALERTS[n]["labels"]["severity"] for n in raised}
    node.assert_alerts_agree(also)


@pytest.mark.parametrize(("key", "check"), CHECK_OF_THRESHOLD.items())
def test_finding_and_alert_follow_a_counters_threshold(node, key, check):
    row = THRESHOLDS[key]
    scale = TERABITS_PER_SECOND * row.within_seconds if row.unit == "per terabit" else 1
    allowed, window = int(row.above * scale), row.within_seconds // 60

    def is_found(in_window):
        """Keeps the growth within the threshold's time at that, for as long as the alert waits."""
        for _ in range(longest_wait(check) + 2):
            recent = sum(amount for minute, amount in grown if minute > node.minute + 1 - window)
            grown.append((node.minute + 1, max(in_window - recent, 0)))
            node.counts[key] += grown[-1][1]
            node.wait(1)
        is_found = node.level_of(check) == row.severity
        assert is_found == (CHECKS[check].alerts[0].name in node.expected_alerts(node.minute))
        return is_found

    grown = []
    assert not is_found(allowed)
    if allowed:
        node.configure(thresholds={key: {"above": row.above - 1}})
        assert is_found(allowed)
        assert is_found(allowed + 1)
        node.configure(thresholds={})
    assert is_found(allowed + 1)
    node.configure(thresholds={key: {"above": 2 * row.above + 1}})
    assert not is_found(allowed + 1)
    node.assert_alerts_agree()


# The thresholds that are times, each with a check that it decides.
DELAYS = [
    ("port_down_for", "port_down"),
    ("port_down_for", "no_subnet_manager"),
    ("port_down_for", "expected_ports"),
    ("device_lost_for", "adapter_vanished"),
    ("device_lost_for", "unresponsive_device"),
]
MEMORIES = [
    ("remember_port_for", "port_down"),
    ("remember_device_for", "adapter_vanished"),
    ("remember_event_for", "firmware_event"),
]


@pytest.mark.parametrize(("key", "check"), DELAYS)
def test_the_page_waits_as_long_as_the_verdict_does(node, key, check):
    node.configure(thresholds={key: "30m"}, collectors={"findings": False, "profile": "lean"})
    FAULTS[check][1](node)

    node.wait(30)
    assert "critical" not in {level for own in node.findings for _, level in own}
    node.wait(2)

    assert node.level_of(check) == "critical"
    node.assert_alerts_agree()


@pytest.mark.parametrize(("key", "check"), MEMORIES)
def test_the_alert_ends_when_the_finding_is_forgotten(node, key, check):
    node.configure(thresholds={key: "8m"})
    FAULTS[check][1](node)

    node.wait(7)
    assert list(node.expected_alerts(node.minute))
    node.wait(3)

    assert not list(node.expected_alerts(node.minute))
    node.assert_alerts_agree()


def test_no_threshold_is_left_out():
    """`test_paging.py` has `boot_grace`, which takes a reboot."""
    tested = {*THRESHOLDS, *dict(DELAYS), *dict(MEMORIES), "boot_grace"}

    assert tested == set(Thresholds.__struct_fields__)


def test_a_scrape_a_health_request_and_the_page_at_one_time_share_a_reading(node):
    node.exporter.scrape()
    lose_port(node)
    paths = "/api/v1/health", "/"
    assert ["port_down" in node.exporter.get(path).text for path in paths] == [False, False]

    assert ["port_down" in node.exporter.get(path).text for path in paths] == [True, True]
