"""What the judge makes of a host over time."""

import pytest
from msgspec.structs import replace

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Collectors, Expectation
from mlx_exporter.config.load import load
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Limit, Thresholds
from mlx_exporter.config.values import ConfigError, Duration
from mlx_exporter.health.folding import fold
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.logs.sources.positions import JOURNAL
from mlx_exporter.probes.result import Failure, ProbeResult
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.store.state import State
from tests.host.trees import add_device, write_files
from tests.support.surveys import link, save

MINUTE, HOUR = 60, 3600
STALLED = "poll_health:819:(pid 0): device's health compromised - reached miss count"


@pytest.fixture
def host(make_host):
    return make_host()


def after(host, seconds):
    """What it finds then, having been read every minute."""
    host.health()
    for left in range(seconds, 0, -MINUTE):
        host.clock.now += min(left, MINUTE)
        host.health()
    return host.problems()


@pytest.mark.parametrize(
    ("counter", "most", "within", "finding"),
    [
        ("symbol_error", 120, HOUR, ("link_damaged", "critical")),
        ("local_link_integrity_errors", 0, 10 * MINUTE, ("link_damaged", "critical")),
        ("port_rcv_errors", 3000, 5 * MINUTE, ("link_errors", "warning")),
        ("port_xmit_discards", 30_000, 5 * MINUTE, ("packet_loss", "warning")),
    ],
)
def test_growth_over_the_threshold_is_a_finding_for_the_thresholds_time(
    host, counter, most, within, finding
):
    host.grow(0, counter, most)
    assert after(host, 1) == set()

    host.grow(0, counter, 1)
    assert after(host, within - MINUTE) == {finding}
    check, severity = finding
    assert after(host, 2 * MINUTE) == ({(check, "warning")} if severity == "critical" else set())


def test_a_trickle_never_adds_up_and_takes_little_room(host):
    for _ in range(3 * 60):
        host.clock.now += MINUTE
        host.grow(0, "symbol_error", 1)
        assert host.problems() == set()

    assert len(host.health().seen.remembered["mlx5_0"].growth) <= 65


def test_drops_add_up_across_restarts_and_reboots_whose_own_are_excused(host):
    host.grow(0, "link_downed", 1)
    assert after(host, 1) == {("link_dropped", "warning")}
    host.boot()
    host.health()
    host.grow(0, "link_downed", 5)
    assert after(host, HOUR) == set()

    host.restart()
    host.grow(0, "link_downed", 2)

    assert after(host, 10 * HOUR) == {("link_flapping", "critical")}
    assert after(host, HOUR + MINUTE) == {("link_flapping", "warning")}


def test_growth_while_the_exporter_was_stopped_for_a_day_is_not_taken_as_recent(host):
    host.grow(0, "symbol_error", 500)
    host.clock.now += 24 * HOUR
    host.restart()

    assert host.problems() == set()


def test_old_counts_are_not_critical_even_at_their_ceiling(host):
    files = {"ports/1/counters/link_downed": 40, "ports/1/counters/symbol_error": 65_535}
    add_device(host.sysfs, "mlx5_9", files)

    assert {(f.check, f.severity) for f in host.health().findings} == {
        ("link_flapping", "info"),
        ("saturated_counter", "warning"),
    }


@pytest.mark.parametrize(
    ("counter", "first", "each_minute", "held"),
    [
        ("symbol_error", 65_535 - 90, 1, None),
        ("symbol_error", 65_535 - 150, 3, ("link_damaged", "critical")),
        ("link_downed", 254, 1, None),
        ("port_xmit_discards", 65_530, 5, None),
    ],
)
def test_a_counter_is_held_at_its_ceiling_only_if_it_got_there_fast(
    host, counter, first, each_minute, held
):
    host.write(0, f"counters/{counter}", first)
    host.restart(State())
    host.health()
    for _ in range((CEILINGS[counter] - first) // each_minute):
        host.grow(0, counter, each_minute)
        after(host, MINUTE)
    host.restart()

    assert after(host, 2 * HOUR) == {("saturated_counter", "warning"), held} - {None}


def test_a_lost_port_is_critical_from_four_minutes_on(host):
    host.write(0, "state", "1: DOWN")

    assert after(host, 3 * MINUTE) == {("port_down", "warning")}
    host.restart()
    assert after(host, MINUTE) == {("port_down", "critical")}
    host.recover(0)
    assert host.problems() == set()


def test_ports_get_ten_minutes_to_come_up_after_a_boot(host):
    for device in 0, 1:
        host.write(device, "state", "2: INIT")
    host.boot()

    assert after(host, 9 * MINUTE) == {("no_subnet_manager", "warning")}
    assert after(host, MINUTE) == {("no_subnet_manager", "critical")}


def test_a_device_that_is_renamed_has_not_vanished(host):
    host.folder(1).rename(host.folder(1).with_name("ibp17s0"))

    assert after(host, 10 * MINUTE) == set()


def test_a_history_stays_with_its_card_when_two_swap_names(host):
    host.write(1, "state", "1: DOWN")
    after(host, 10 * MINUTE)
    host.hide(0)
    host.folder(1).rename(host.folder(0))
    (host.sysfs / "hidden0").rename(host.folder(1))
    host.restart()

    assert [(f.check, f.severity, f.device) for f in host.health().findings] == [
        ("port_down", "critical", "mlx5_0")
    ]


def test_a_lent_adapter_does_not_excuse_one_that_left_the_bus(host):
    host.make_namespaces_exclusive()
    host.hide(1)
    assert after(host, 10 * MINUTE) == set()

    (host.sysfs / "bus" / "pci" / "devices" / "0000:11:00.0").unlink()

    assert after(host, 5 * MINUTE) == {("adapter_vanished", "critical")}


def test_only_the_kernels_own_words_change_the_verdict(host):
    host.log(f"mlx5_core 0000:10:00.0: {STALLED}\n")
    assert [(f.check, f.severity) for f in host.health().findings] == [("firmware_event", "info")]

    host.kernel_logs(0, STALLED)

    (finding,) = host.health().findings
    assert (finding.severity, finding.device, finding.owner) == ("warning", "mlx5_0", "host")
    assert after(host, HOUR) == set()


@pytest.mark.parametrize(("pid", "verdict"), [("-", "warning"), ("4242", "ok")])
def test_in_the_journal_only_the_kernel_has_no_process(host, pid, verdict):
    host.log(f"<6>1 - node1 - {pid} - - mlx5_core 0000:10:00.0: {STALLED}\n", JOURNAL)

    assert host.health().verdict == verdict


def test_a_threshold_keeps_the_default_of_what_it_leaves_out(tmp_path):
    (file := tmp_path / "config.yml").write_text("thresholds: {link_downed: {above: 0}}")
    assert load(file, Config).thresholds.link_downed == Limit(0, Duration(12 * HOUR))

    file.write_text("thresholds: {port_down_for: 2d, remember_port_for: 1d}")
    with pytest.raises(ConfigError, match="never be critical"):
        load(file, Config)


def test_a_site_can_change_a_threshold(make_host):
    thresholds = Thresholds(link_downed=Limit(5, Duration(HOUR)))
    host = make_host(config=Config(thresholds=thresholds))

    host.grow(0, "link_downed", 5)
    assert after(host, 10 * MINUTE) == set()
    host.grow(0, "link_downed", 1)
    assert after(host, 1) == {("link_flapping", "critical")}


@pytest.mark.parametrize(
    ("reason", "owner"), [(Reason.PORT_DOWN, "fabric"), (Reason.PERFTEST_MISSING, "host")]
)
def test_a_probe_that_failed_warns_its_owner(host, reason, owner):
    host.probes = [ProbeStatus(Probe("self", "mlx5_0"), 0, result=ProbeResult(Failure(reason, "")))]

    assert [(f.severity, f.owner) for f in host.health().findings] == [("warning", owner)]


def test_an_event_in_a_central_log_is_not_this_hosts(host):
    line = f"<6>1 - gpu07 kernel - - - mlx5_core 0000:10:00.0: {STALLED}\n"

    for stream in JOURNAL, "/var/log/remote/gpu07.log":
        host.log(line, stream, "central")

    counted = [s.labels for s in host.samples() if s.name == "mlx_nic_events_total" and s.value]
    assert {labels["origin_host"] for labels in counted} == {"gpu07"}
    assert host.health().findings == []


def test_each_event_of_a_crash_is_one_finding(host):
    for text in (
        STALLED,
        STALLED,
        "wait_func:1132:(pid 9): DESTROY_QP(0x501) timeout. Will cause a leak",
    ):
        host.kernel_logs(0, text)

    events = sorted(finding.details["event"] for finding in host.health().findings)
    assert events == ["command_timeout", "firmware_stalled"]


def test_a_finding_keeps_its_start_through_restarts_and_reboots_until_it_ends(host):
    def since():
        return [finding.since for finding in host.health().findings]

    host.clock.now += MINUTE
    host.write(1, "rate", "200 Gb/sec (4X HDR)")
    began = host.clock.now
    after(host, 2 * HOUR)
    host.restart()
    host.clock.now += 10 * MINUTE
    host.boot()
    assert since() == [began]

    host.write(1, "rate", "400 Gb/sec (4X NDR)")
    after(host, MINUTE)
    host.write(1, "rate", "200 Gb/sec (4X HDR)")
    assert since() == [host.clock.now]


def test_a_counter_that_stays_over_its_limit_dates_from_when_it_crossed_it(host):
    for minute in range(1, 30):
        host.clock.now += MINUTE
        host.grow(0, "port_rcv_errors", 1000)
        findings = host.health().findings
        if minute == 4:
            crossed = host.clock.now

    assert [(f.check, f.port, f.since) for f in findings] == [("link_errors", 1, crossed)]


@pytest.mark.parametrize("expect", [(), (Expectation(active_ports=1),)], ids=["default", "expect"])
def test_a_short_drop_of_the_only_cabled_port_is_not_critical(make_host, expect):
    host = make_host(devices=1, config=Config(expect=expect))
    add_device(host.sysfs, "mlx5_9", {"ports/1/state": "1: DOWN"})
    host.write(0, "state", "1: DOWN")

    assert {severity for _, severity in after(host, 3 * MINUTE)} == {"warning"}
    after(host, MINUTE)

    critical = {f.device for f in host.health().findings if f.severity == "critical"}
    assert critical - {None} == {"mlx5_0"}, "the empty cage is not blamed"


def test_an_empty_cage_is_not_blamed_when_the_cabled_card_vanishes(make_host):
    host = make_host(devices=1)
    add_device(host.sysfs, "mlx5_9", {"ports/1/state": "1: DOWN"})
    host.hide(0)

    assert "port_down" not in dict(after(host, 10 * MINUTE))


def test_a_host_with_no_state_knows_from_its_uptime_that_it_has_just_booted(host):
    for device in 0, 1:
        host.write(device, "state", "2: INIT")
    host.boot_without_state()

    assert after(host, 9 * MINUTE) == {("no_subnet_manager", "warning")}
    assert after(host, MINUTE) == {("no_subnet_manager", "critical")}


@pytest.mark.parametrize(
    ("hours_apart", "errors", "found"),
    [(0.15, 912_000_000, True), (0.15, 1000, False), (48, 50_000, False), (48, 100_000, True)],
)
def test_errors_after_fec_count_by_the_time_between_two_surveys(
    tmp_path, make_host, hours_apart, errors, found
):
    """At 400 Gb/s, one error in a terabit is 1,440 in an hour."""
    path, first = tmp_path / "survey.json", link(0, seen_at=1_800_000_000)
    host = make_host(config=Config(**save(path, first)))
    host.clock.now += hours_apart * HOUR - MINUTE
    host.health()
    host.clock.now += MINUTE
    later = replace(first, signal=replace(first.signal, effective_errors=errors))
    save(path, later, at=host.clock.now)

    assert host.problems() == ({("link_errors", "warning")} if found else set())


def test_flushes_and_corrected_pcie_errors_are_no_findings(make_host):
    host = make_host()

    for count in 0, 50:
        files = {f"ports/1/hw_counters/req_cqe_{kind}": count for kind in ("error", "flush_error")}
        write_files(
            host.folder(0), files | {"device/aer_dev_correctable": f"TOTAL_ERR_COR {count}"}
        )
        host.restart()
        after(host, MINUTE)

    assert host.health().seen.past_of("mlx5_0").values["1"]["hw_req_cqe_error"] == 0
    assert host.health().findings == []


@pytest.mark.parametrize(
    ("side", "errors", "flushes", "others", "is_found"),
    [
        ("resp", 1009, 998, {"resp_local_length_error": 0}, False),
        ("req", 1009, 998, {"req_remote_access_errors": 0}, False),
        ("resp", 1009, 998, {"req_remote_access_errors": 1}, False),
        ("resp", 1009, 998, {"resp_local_length_error": 11}, True),
        ("req", 999, 998, {"req_remote_access_errors": 1}, True),
        ("req", 999, 998, {"local_ack_timeout_err": 7}, True),
        ("req", 999, 998, {"local_ack_timeout_err": 7, "req_transport_retries_exceeded": 0}, False),
        ("resp", 1, 0, {}, True),
        ("req", 500, 100, {}, True),
    ],
    ids=str,
)
def test_a_few_errors_among_flushes_need_a_cause(
    make_host, side, errors, flushes, others, is_found
):
    host = make_host(devices=1, config=Config(collectors=Collectors(profile="lean")))
    counts = {f"{side}_cqe_error": errors, f"{side}_cqe_flush_error": flushes} | others

    for times in 0, 1:
        files = {f"ports/1/hw_counters/{name}": n * times for name, n in counts.items()}
        write_files(host.folder(0), files)
        host.restart()
        after(host, MINUTE)

    assert [f.check for f in host.health().findings] == ["failed_completions"] * is_found


def test_several_counters_of_one_link_name_its_cable_once(tmp_path, make_host):
    host = make_host(
        config=Config(**save(tmp_path / "survey.json", link(0, seen_at=1_800_000_000)))
    )
    for counter in "symbol_error", "local_link_integrity_errors":
        host.grow(0, counter, 200)
    after(host, MINUTE)

    (folded,) = fold(host.health().findings)

    assert ["cable SN123" in message for message in folded.messages] == [True, False]


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        ("symbol_error: 500", "{above: ..., within: ...}"),
        ("pcie_errors: {above: 1}", "its thresholds are aer_dev_nonfatal, aer_dev_fatal"),
    ],
)
def test_a_mistaken_threshold_is_told_its_form(tmp_path, mistake, hint):
    (file := tmp_path / "config.yml").write_text(f"thresholds: {{{mistake}}}")

    with pytest.raises(ConfigError) as error:
        load(file, Config)

    assert hint in str(error.value)
