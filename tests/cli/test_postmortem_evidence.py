"""What a host's real history becomes in a post-mortem."""

from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from mlx_exporter.cli.postmortem.exporter_evidence import evidence_of, hosts_entries, on_our_clock
from mlx_exporter.health.report import HostReport
from mlx_exporter.health.reporting import report_of
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from tests.cli.test_ticket import NOON, Cabled
from tests.host.trees import write_files

CABLING = "leaf12 port 17, cable SN123"
UNPLUGGED = "Port module event: module 0, Cable unplugged"
STALLED = "poll_health:834:(pid 0): device's health compromised - reached miss count"


@pytest.fixture
def host(tmp_path):
    with closing(Cabled(tmp_path)) as host:
        yield host


def report(host):
    return msgspec.convert(report_of("gpu003", host.health()).as_json(), HostReport)


def faults(host, *job_ids):
    found = evidence_of(report(host), job_ids)
    return [item for item in found if item.kind not in ("identity", "boot")]


def story(host):
    return [(e.kind, e.code, e.earliest - NOON, e.latest - NOON) for e in faults(host)]


def test_a_healthy_host_gives_its_boot_devices_and_addresses(host):
    write_files(host.folder(0), {"ports/1/lid": "0x11"})
    host.restart()

    found = evidence_of(report(host), ())

    assert [(e.kind, e.code, e.device, e.pci_address) for e in found] == [
        ("identity", "adapter", "mlx5_0", "0000:10:00.0"),
        ("identity", "adapter", "mlx5_1", "0000:11:00.0"),
        ("boot", "kernel", None, None),
    ]
    assert found[-1].latest == NOON - 30 * 86400
    entries = dict(hosts_entries(report(host), "n3", ()))
    assert entries[host.ip] == entries["lid:17"] == ["n3", "gpu003"]


def test_one_drop_is_known_hours_later_with_its_cable_and_job(host):
    host.usage = Usage({"mlx5_0": [JobInterval(Job("slurm", "7"), NOON - 99)]})
    host.flap(1)
    host.usage = Usage()
    host.restart()
    host.wait(11 * 3600)

    assert story(host) == [("port_down", "link_dropped", 0, 60), ("port_active", "", 0, 360)]
    assert (faults(host)[0].device, faults(host)[0].cabling) == ("mlx5_0", CABLING)
    assert [faults(host, *ids)[0].is_used for ids in ([], ["7"], ["8"])] == [True, True, False]


def test_each_drop_of_an_episode_is_told_once(host):
    host.flap(4)

    drops = [bounds for kind, _, *bounds in story(host) if kind == "port_down"]

    assert drops == [[0, 60], [60, 120], [120, 180], [180, 240]]


def test_a_dead_port_is_one_fault_at_the_kernels_time_until_it_is_back(host):
    host.clock.now += 20
    host.drop(0)
    host.kernel_logs(0, UNPLUGGED)
    for seconds in 40, 600:
        host.wait(seconds)
        assert story(host) == [("port_down", "port_down", 20, 20)]

    host.recover(0)
    host.wait(60)

    assert story(host) == [("port_down", "port_down", 20, 20), ("port_active", "", 660, 720)]


def test_a_drop_that_ethtool_counts_late_is_the_dead_ports(host):
    host.statistics = {"link_down_events_phy": 0}
    host.wait(60)
    host.write(0, "state", "1: DOWN")
    host.wait(15)
    host.statistics = {"link_down_events_phy": 1}
    host.wait(15)

    assert [(kind, latest) for kind, _, _, latest in story(host)] == [("port_down", 75)]


def test_a_pause_storm_is_a_warning(host):
    for minute in range(5):
        paused = {"tx_prio3_pause_duration": 59_000_000, "tx_pause_storm_warning_events": 1}
        host.statistics = {name: minute * amount for name, amount in paused.items()}
        host.wait(60)

    assert [(e.kind, e.code) for e in faults(host)] == [("warning", "pause_storm")]


def test_a_lost_adapter_is_one_fault(host):
    host.pull(0)
    host.wait(60)
    host.wait(600)

    assert story(host) == [("adapter_fault", "adapter_vanished", 0, 60)]


def test_only_the_kernels_own_events_count(host):
    host.log(f"mlx5_core 0000:10:00.0: {STALLED}\n")
    assert story(host) == []

    host.kernel_logs(1, STALLED)
    host.kernel_logs(9, UNPLUGGED)

    assert {(e.kind, e.code, e.device) for e in faults(host)} == {
        ("adapter_fault", "firmware_stalled", "mlx5_1"),
        ("warning", "cable_unplugged", None),
    }


def test_bit_errors_are_a_warning(host):
    host.grow(0, "symbol_error", 5000)
    host.wait(60)

    assert [(e.kind, e.code, e.cabling) for e in faults(host)] == [
        ("warning", "link_damaged", CABLING)
    ]


def test_only_the_pods_of_the_judged_job_are_named(host):
    jobs = Job("slurm", "7", "a", "mine"), Job("kubernetes", "", "b", "theirs")
    host.usage = Usage({"mlx5_0": [JobInterval(job, NOON) for job in jobs]})

    def pods(*job_ids):
        return {"mine", "theirs"} & dict(hosts_entries(report(host), "n3", job_ids)).keys()

    assert (pods(), pods("7")) == ({"mine", "theirs"}, {"mine"})


@pytest.mark.parametrize(("ahead", "bounds"), [(2, (0, 60)), (-3600, (3600, 3661))])
def test_a_wrong_clock_is_corrected(host, ahead, bounds):
    host.flap(1)

    drop, back = on_our_clock(faults(host), NOON + ahead, NOON, NOON + 1)

    assert (drop.earliest - NOON, drop.latest - NOON) == bounds
    assert drop.earliest <= drop.time.timestamp() <= drop.latest
    assert (bool(drop.time.tzinfo), back.time) == (True, None)


def test_an_answers_text_stays_text(host):
    host.flap(1)
    text = msgspec.json.encode(replace(report(host), host="a;b", addresses=("$(id)",)))
    for word in b"leaf12", b"mlx5_0":
        text = text.replace(word, rb"`id`\u001b\n" + b"x" * 999)
    hostile = msgspec.json.decode(text, type=HostReport)

    (drop,) = (item for item in evidence_of(hostile, ()) if item.kind == "port_down")

    assert (drop.device, drop.cabling[:11], len(drop.cabling) < 99) == (None, r"'id'\x1b\nx", True)
    assert hosts_entries(hostile, "n3", ()) == []
