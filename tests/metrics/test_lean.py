"""The lean profile halves the series, and changes no answer."""

import random
import re
from contextlib import closing
from pathlib import Path

import promql_parser
import psutil
import pytest

from benchmarks.make_fleet import scrape_of_one_node
from benchmarks.make_sysfs import device_files
from benchmarks.scrape import make_sysfs
from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from mlx_exporter.host.addresses import interface_addresses
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.metrics import lean
from mlx_exporter.metrics.counter_names import (
    HELP,
    device_hw_counter,
    port_counter,
    port_hw_counter,
)
from mlx_exporter.metrics.families import family
from tests.health.machine import timeouts
from tests.health.simulation import Fleet, Host, SetClock
from tests.host.trees import add_device, write_files
from tests.metrics.queries import PANEL_QUERIES, shipped_uses, uses_in
from tests.support.paths import FIXTURES, ROOT
from tests.support.scrape import Scrape

LEAN = Config(collectors=Collectors(profile="lean"))
USES = shipped_uses()
DOCUMENTED = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE))


def dropped_but_read(uses):
    golden = Scrape((FIXTURES / "scrape.txt").read_text())
    counters = {m(f).name for f in HELP for m in (port_counter, port_hw_counter, device_hw_counter)}
    named = {name for use in uses if (name := use.selector.name or "").startswith("mlx_")}
    return {
        name
        for name in DOCUMENTED | counters | named
        for labels in [sample.labels for sample in golden.samples(name)] or [{}]
        for value in (0, 1, 2)
        if not lean.samples_of(family(name, "", [(labels, value)]))
        and any(use.reads(name, labels, value) for use in uses if use.selector.name in (None, name))
    }


def test_no_rule_or_panel_reads_a_series_that_is_dropped():
    assert dropped_but_read(USES) == set()


@pytest.mark.parametrize(
    "query",
    [
        "rate(mlx_port_rcv_packets_total[5m])",
        'sum({__name__=~"mlx_hw_rx_.*_requests_total"})',
        'mlx_log_dropped_total{reason!="overwritten"}',
        'mlx_cqe_errors_by_status_total{status=~"wr_.*"}',
        "mlx_netdev_up == 1",
        "mlx_netdev_up == bool 0",
        "count(mlx_device_responsive)",
        "increase(mlx_hw_roce_slow_restart_total[5m]) unless up",
    ],
)
def test_a_new_panel_that_did_would_be_noticed(query):
    assert dropped_but_read(list(uses_in(promql_parser.parse(query))))


def test_it_names_only_real_metrics_and_the_extras_are_those_that_no_query_reads():
    read = {use.selector.name for use in USES}

    assert {*lean.WHOLE, *lean.EXTRA, *lean.ONLY_AT, *lean.ONLY_WHERE} <= DOCUMENTED
    assert (lean.WHOLE | lean.EXTRA) - read == lean.EXTRA


def test_it_keeps_every_metric_that_a_release_had_in_it():
    released = Path(__file__).with_name("lean_released.txt").read_text().split()

    assert set(released) <= {*lean.WHOLE, *lean.EXTRA, *lean.ONLY_AT, *lean.ONLY_WHERE}


def test_rules_and_panels_give_the_same_answers_in_an_incident(tmp_path):
    def answers(folder, config):
        with closing(Fleet(folder, 4, step=60, config=config)) as fleet:
            flapping, damaged, accuser, dead = fleet.hosts
            for host in fleet.hosts:
                write_files(host.folder(1), device_files(1, random.Random(1)))
            for seconds in 300, 420, 540:
                fleet.at(seconds, flapping.drop, 0)
                fleet.at(seconds + 60, flapping.recover, 0)
            fleet.at(600, damaged.write, 0, "counters/local_link_integrity_errors", 15)
            fleet.at(720, damaged.write, 1, "hw_counters/rx_icrc_encapsulated", 900)
            fleet.stop_at(600, dead)
            fleet.at(720, accuser.log, timeouts(dead, 0))
            fleet.run(840)
            queries = [q.replace("[1m]", "[4m]") for q in PANEL_QUERIES if "mlx_scrape_" not in q]
            return fleet.answers(["ALERTS", '{__name__=~"mlx:.*"}', *queries])

    full = answers(tmp_path / "full", Config())

    for alert in "MlxLinkFlapping", "MlxLinkDamaged", "MlxCounterSaturated", "MlxCqePeerDown":
        assert alert in full[0]
    assert len(full) > 40
    assert answers(tmp_path / "lean", LEAN) == full
    without_findings = Config(collectors=Collectors(profile="lean", findings=False))
    assert answers(tmp_path / "least", without_findings)[:2] == full[:2]  # Alerts and records.


def test_findings_are_the_same_whatever_counter_grows(tmp_path):
    def findings(folder, config):
        with closing(Host(folder, SetClock(), devices=1, config=config)) as host:
            files = [f"ports/1/{kind}/{f}" for kind in ("counters", "hw_counters") for f in HELP]
            found = []
            for amount in 0, 10**6, 2**32 - 1:
                values = {f: min(amount, CEILINGS.get(f.rpartition("/")[2], amount)) for f in files}
                write_files(host.folder(0), values)
                host.restart()  # So that the folders are listed anew.
                host.clock.now += 15
                health = host.health()
                found.append((health.findings, health.seen.history))
            return found

    full = findings(tmp_path / "full", Config())

    assert {"packet_loss", "link_errors", "saturated_counter"} <= {f.check for f in full[1][0]}
    assert findings(tmp_path / "lean", LEAN) == full


def test_it_still_reads_old_stacks_wide_counters_and_a_devices_own(tmp_path):
    wide = {"ports/1/counters/port_rcv_data": 1, "ports/1/counters_ext/port_rcv_data_64": 2**40}
    add_device(tmp_path, "mlx4_0", wide | {"hw_counters/out_of_buffer": 7})

    with closing(HostReader(tmp_path, needs_file=lean.needs_file)) as reader:
        (device,) = reader.read().devices

    assert device.ports[0].counters == {"port_rcv_data": 2**40}
    assert device.hw_counters == {"out_of_buffer": 7}


def series_in(lines):
    """Without the addresses of the machine that runs the test."""
    own = {f'mlx_host_address_info{{address="{address}"}} 1.0' for address in interface_addresses()}
    return {line.rpartition(" ")[0] for line in lines if line[0] != "#" and line not in own}


def test_a_reload_halves_a_plain_host_and_spares_its_files(tmp_path, start_exporter):
    exporter = start_exporter(sysfs=make_sysfs(tmp_path, 8))

    def look():
        series = series_in(exporter.wait_for_total("mlx_job_lookup_problem", 1).text.splitlines())
        files = {
            f.path.rpartition("/")[2] for f in psutil.Process(exporter.process.pid).open_files()
        }
        return series, files, exporter.get("/api/v1/health").text

    full, all_files, verdict = look()
    exporter.config["collectors"] = {"profile": "lean"}
    exporter.reload()
    few, few_files, lean_verdict = look()

    assert few < full
    assert len(few) <= len(full) / 2
    assert "unicast_rcv_packets" in all_files - few_files
    assert "rx_write_requests" in few_files  # It renews the kernel's cache of the others.
    assert lean_verdict == verdict


def test_it_halves_a_node_with_a_survey_ethernet_and_a_job(tmp_path):
    full, few = (series_in(scrape_of_one_node(tmp_path / name, name)) for name in ("full", "lean"))

    assert few < full
    assert len(few) <= len(full) / 2
