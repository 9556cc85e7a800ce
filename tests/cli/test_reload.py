"""SIGHUP."""

import signal
import threading

import psutil
import pytest

from tests.host.trees import add_device
from tests.logs.sources.logs import ERRORS, each_once, record
from tests.support.exporter import append, following
from tests.support.waiting import wait_for

SUCCESS = "mlx_config_last_reload_successful"


def test_a_new_configuration_takes_effect(tmp_path, folder, log, start_exporter):
    for number in range(2):
        add_device(tmp_path / "sys", f"mlx5_{number}", pci_address=f"0000:3b:00.{number}")
    exporter = start_exporter(following(log), sysfs=tmp_path / "sys")
    append(log, record(0))
    exporter.wait_for_total(ERRORS, 1)
    append(folder / "new.out", record(9))

    exporter.config |= following(folder / "*.out", name="new")
    exporter.config |= {"devices": {"exclude": ["mlx5_1"]}, "web": {"status_page": False}}
    exporter.config["probes"] = [{"name": "rail0", "device": "mlx5_0"}]
    exporter.reload().wait_for_total("mlx_log_source_up", 1, source="new")
    append(log, record(8))
    append(folder / "new.out", record(1))

    scrape = exporter.wait_for_total(ERRORS, 2)
    assert scrape.sum_by(ERRORS, "device") == each_once(2)
    assert set(scrape.sum_by("mlx_device_info", "device")) == {"mlx5_0"}
    assert ("mlx_perftest_installed" in scrape.names, scrape.value(SUCCESS)) == (True, 1)
    assert exporter.get("/api/v1/faults").status == 404


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        ({"prbes": []}, "did you mean 'probes'?"),
        ({"peers": {"secret_file": "absent"}}, "peers.secret_file absent"),
        ({"state_dir": "elsewhere"}, "takes a restart"),
    ],
)
def test_a_bad_one_changes_nothing_and_shows(log, start_exporter, wrong, why):
    exporter = start_exporter(following(log))
    good, exporter.config = exporter.config, {**exporter.config, "logs": [], **wrong}

    exporter.reload()
    append(log, record(0))

    assert exporter.wait_for_total(ERRORS, 1).value(SUCCESS) == 0
    assert why in exporter.log
    exporter.config = good
    assert exporter.reload().scrape().value(SUCCESS) == 1


def test_reloads_lose_no_count_refuse_no_scrape_and_leak_nothing(folder, log, start_exporter):
    exporter = start_exporter(following(log))
    process, is_over, totals = psutil.Process(exporter.process.pid), threading.Event(), []

    def keep_scraping():
        while not is_over.is_set():
            totals.append(exporter.scrape().total(ERRORS))

    (scraper := threading.Thread(target=keep_scraping)).start()
    for number in range(40):
        append(log, record(number))
        exporter.config |= following(log, folder / f"other{number // 2}")
        exporter.config["collectors"] = {"pcie": bool(number % 2)}
        exporter.config["probes"] = [{"name": f"probe{number}", "device": "mlx5_0"}]
        exporter.reload()
    assert scraper.is_alive()
    is_over.set()
    scraper.join()

    assert exporter.wait_for_total(ERRORS, 40).sum_by(ERRORS, "device") == each_once(40)
    assert totals == sorted(totals)
    wait_for(lambda: process.num_threads() < 15 and process.num_fds() < 20)
    assert (exporter.stop(signal.SIGTERM), "Traceback" in exporter.log) == (0, False)
