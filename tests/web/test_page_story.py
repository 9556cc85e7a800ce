"""What the page says of a fault over time: its drops, its repair, windows and boots."""

import shlex
import shutil

import pytest
from msgspec.structs import replace

from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from tests.host.trees import write_files
from tests.support.browser import DESKTOP, PHONE
from tests.support.surveys import link
from tests.web.layout import LEAST_CONTRAST, check_fit
from tests.web.simulated import DAY, HOUR, MINUTE, START

on_each_screen = pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
HEALTHY = "ok No check of the adapters and their ports found a problem."


def paste(host, command):
    program, *words = shlex.split(command.removeprefix("sudo "))
    assert program == "mlx-exporter"
    host.run(*words)


def test_a_healthy_host_has_no_story(host, show):
    page = show(host)

    assert (page.text("h1"), page.each("header", "e.className")) == (HEALTHY, ["ok"])
    assert page.texts("#top > p, #findings, .episode, .timeline, #links h4, #links a") == []


@on_each_screen
def test_a_held_fault_has_its_past_and_the_command_that_returns_the_node(host, show, size):
    host.flap(1)
    host.run("repaired", "mlx5_1", "--note", "reseated <b>`both`</b> ends")
    host.wait(3 * DAY)
    host.flap(1)
    host.wait(5 * DAY)

    page = show(host, size)

    check_fit(page, size)
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert page.text("h1").startswith("critical mlx5_1: The link of port 1 went down 3 times.")
    assert page.text(".since") == "Since 2027-01-18 08:30:00 (5d ago)."
    assert page.text(".until") == (
        "It keeps the node out until a repair. After the repair: sudo mlx-exporter repaired mlx5_1."
    )
    assert page.text("#links h4") == "1 earlier fault"
    assert page.texts(".episode p") == [
        "2027-01-18 08:30:00 The link of port 1 went down 3 times. Second time, same cable. "
        "It has been quiet for 5d, with no repair.",
        "Down at 2027-01-18 08:30:00, 08:40:00, 08:50:00 · leaf1 port 17, cable SN1",
        "2027-01-15 08:00:00 The link of port 1 went down 3 times. It was repaired 8d ago, noted "
        'as "reseated <b>`both`</b> ends". The repair did not hold: the next fault began 3d later.',
        "Down at 2027-01-15 08:00:00, 08:10:00, 08:20:00 · leaf1 port 17, cable SN1",
    ]
    paste(host, page.text(".until code"))
    assert show(host, size).text("h1") == HEALTHY


@on_each_screen
def test_a_repaired_fault_keeps_its_old_cable_and_says_that_the_repair_has_held(host, show, size):
    host.flap(1)
    host.cables[1] = "NEW"
    host.wait(MINUTE)
    assert "The node returns after 1h more with no drop, or now" in show(host).text(".until")
    host.run("repaired", "mlx5_1", "--note", "ticket 4711")
    host.wait(5 * HOUR)

    page = show(host, size)

    check_fit(page, size)
    assert (page.text("h1"), page.each("header", "e.className")) == (HEALTHY, ["ok"])
    assert page.text(".repair") == (
        'Last repair: mlx5_1 at 08:31:00 (5h ago), noted as "ticket 4711". Details'
    )
    assert page.texts(".cabling") == ["leaf1 port 17, cable NEW", "leaf0 port 17, cable SN0"]
    assert page.texts(".episode p") == [
        "08:00:00 The link of port 1 went down 3 times. It was repaired 5h ago: the cable was "
        'replaced (it was SN1), noted as "ticket 4711". The repair has held.',
        "Down at 08:00:00, 08:10:00, 08:20:00 · leaf1 port 17, cable SN1",
    ]


def test_a_repair_is_not_said_to_have_held_after_a_drop_and_is_folded_after_a_month(host, show):
    host.flap(1)
    host.run("repaired", "mlx5_1")
    host.wait(HOUR)
    host.grow(1, "link_downed", 1)
    host.wait(15)
    assert show(host).texts(".episode p")[0].endswith("ago. The link has gone down since.")

    host.wait(31 * DAY)

    assert show(host).texts(".repair, .episode, #links a") == ["Show 1 older fault"]


@on_each_screen
def test_a_window_is_at_the_top_of_an_ok_host(host, show, size):
    host.run("maintenance", "--for", "3h", "--switch", "leaf1")
    host.wait(HOUR)

    page = show(host, size)

    check_fit(page, size)
    assert (page.text("h1"), page.each("header", "e.className")) == (HEALTHY, ["info"])
    assert page.text("header + .caveat").startswith(
        "In maintenance: mlx5_1/1 (to leaf1) until 11:00:00, for 2h more."
    )
    assert sorted(page.texts("#links h3")) == ["mlx5_0/1 active", "mlx5_1/1 active maintenance"]
    paste(host, page.text(".caveat code"))
    assert show(host, size).texts(".caveat") == []


def test_an_older_fault_says_that_a_window_keeps_it_from_paging(host, show):
    host.flap(1)
    host.run("maintenance", "--for", "1h")

    page = show(host)

    assert page.text(".caveat").startswith("In maintenance: this host until 09:30:00")
    assert page.text(".since").endswith("(30m ago). It is in maintenance, and pages nobody.")


def test_it_says_that_drops_are_ignored_after_a_boot(host, show):
    grace = host.config.thresholds.boot_grace
    host.boot()
    host.wait(grace - MINUTE)
    assert "drops and errors are ignored for 1m more" in show(host).text("header + .caveat")

    host.wait(MINUTE)

    assert show(host).texts(".caveat") == []


def test_the_top_line_counts_the_other_findings_of_every_check(make_host, show):
    host = make_host(4)
    host.drop(1)
    host.grow(2, "symbol_error", 5000)
    write_files(host.folder(3) / "device", {"hwmon/hwmon3/temp1_input": 100_000})
    host.flap(0)

    assert show(host).text("h1").endswith("SN0) … and 2 more critical findings and 1 warning.")


def test_the_top_line_names_no_job_that_began_after_the_last_drop(host, show):
    hit = JobInterval(Job("slurm", "7001"), START - HOUR)
    host.usage = Usage({"mlx5_1": [hit]})
    host.flap(1)
    host.usage = Usage({"mlx5_1": [JobInterval(Job("slurm", "7002"), host.clock.now)]})
    host.wait(HOUR)

    page = show(host)

    assert page.text("h1").endswith("(leaf1 port 17, cable SN1, job 7001 (gone))")
    assert page.text(".episode").endswith("cable SN1 · job 7001")
    assert page.text("#jobs p") == "job 7002 on mlx5_1"


def test_a_drop_is_dated_before_it_was_noticed_or_by_a_range_if_nobody_watched(host, show):
    for gap in 45, HOUR:
        host.grow(1, "link_downed", 1)
        host.wait(gap)

    row = show(host).texts("#links article")
    assert "Went down 2 times in 12h, at 08:00:00, between 08:00:45 and 09:00:45." in " ".join(row)


@pytest.mark.parametrize("counted_by", ["port", "netdev"])
def test_only_the_port_that_flaps_is_shown_so_with_its_own_cable(host, show, counted_by):
    ports = host.folder(0) / "ports"
    shutil.copytree(ports / "1", ports / "2")
    roce = {"link_layer": "Ethernet", "gid_attrs/types/0": "RoCE v2"}
    for port, netdev in ("1", "eth1"), ("2", "eth0"):
        write_files(ports / port, {**roce, "gid_attrs/ndevs/0": netdev})
    host.links = lambda: [
        replace(link(0, n, serial=f"P{n}", seen_at=host.clock.now), port=n) for n in (1, 2)
    ]
    host.statistics = {"link_down_events_phy": 0}
    host.restart()
    host.wait(MINUTE)
    host.wait(MINUTE)
    host.statistics = {"link_down_events_phy": 3}
    if counted_by == "port":
        write_files(ports, {"2/counters/link_downed": 3})
    host.wait(15)

    page = show(host)

    assert page.text("h1").endswith("went down 3 times in 12h. (leaf2 port 17, cable P2)")
    assert page.text(".until code") == "sudo mlx-exporter repaired mlx5_0/2"
    second, first = page.text("#link-mlx5-0-2"), page.text("#link-mlx5-0-1")
    assert (second.count("3 times)"), "link_flapping" in second, "P1" in second) == (1, True, False)
    assert first.startswith("mlx5_0/1 active 400 Gb/s")
    assert first.endswith("leaf1 port 17, cable P1")


def test_a_lost_adapter_whose_name_is_taken_has_its_own_row_and_cable(host, show):
    host.flap(0)
    shutil.rmtree(host.folder(0))
    (host.sysfs / "bus/pci/devices/0000:10:00.0").unlink()
    host.folder(1).rename(host.folder(0))
    moved = {"serial": "SN1", "pci_address": "0000:11:00.0"}
    host.links = lambda: [link(0, 1, seen_at=host.clock.now, **moved)]
    host.boot()
    host.wait(0)
    host.wait(HOUR)

    page = show(host)

    lost, other = page.texts("#links article")
    assert lost.startswith(
        "0000:10:00.0 gone link_flapping It was mlx5_0, which is another card now. "
        "leaf0 port 17, cable SN0 Since 08:30:00 (1h ago). 08:00:00 The link of port 1 went down"
    )
    assert "SN1" not in lost
    assert other.startswith("mlx5_0/1 active 400 Gb/s")
    assert other.endswith("0000:11:00.0 leaf1 port 17, cable SN1")
    assert "sudo mlx-exporter repaired --retire 0000:10:00.0" in page.texts(".until code")


def test_an_unreadable_adapter_has_one_row(host, show):
    host.write(1, "state", "")
    host.wait(MINUTE)

    assert show(host).texts("#links h3") == ["mlx5_1 unresponsive", "mlx5_0/1 active"]


def test_many_faults_on_16_ports_are_folded_and_can_be_opened(make_host, show):
    host = make_host(16)
    for _ in range(14):
        for device in range(16):
            host.grow(device, "link_downed", 3)
        host.wait(15)
        host.wait(DAY)

    page = show(host)

    check_fit(page, PHONE)
    assert len(host.response("/").body) < 50_000
    assert (len(page.texts(".until")), len(page.texts(".episode"))) == (4, 16 * 4)
    assert page.text("#link-mlx5-7-1 h4") == "11 earlier faults"
    page.tap("#link-mlx5-7-1 a")
    page.wait_until("location.pathname == '/paused'")
    assert len(page.texts("#link-mlx5-7-1 .episode")) == 12
    assert (len(page.texts(".until")), len(page.texts(".episode"))) == (16, 16 * 4 + 8)
