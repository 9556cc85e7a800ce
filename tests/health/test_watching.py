"""A host that nobody scrapes keeps its history, and reads no more than that takes."""

from contextlib import closing

from mlx_exporter.host.reader import HostReader
from tests.health.simulation import Host, SetClock
from tests.host.trees import add_card, hanging


def test_watching_leaves_the_history_that_judging_would(tmp_path):
    def health_after(look):
        with closing(Host(tmp_path / look.__name__, SetClock(), devices=3)) as host:
            host.statistics = {"rx_crc_errors_phy": 0}
            for event in (
                lambda: None,
                lambda: host.drop(0),
                lambda: host.grow(1, "symbol_error", 500),
                lambda: host.statistics.update(rx_crc_errors_phy=9000),
                lambda: host.hide(2),
            ):
                event()
                look(host)
                host.clock.now += 60
            return host.health()

    watched, judged = health_after(Host.watch), health_after(Host.health)

    assert {"port_down", "link_damaged", "link_errors"} <= {f.check for f in judged.findings}
    assert watched.seen.remembered == judged.seen.remembered
    assert [f.description for f in watched.findings] == [f.description for f in judged.findings]


def test_it_asks_for_no_temperature(tmp_path):
    sensor = add_card(tmp_path, 0) / "device/hwmon/hwmon0/temp1_input"

    with closing(HostReader(tmp_path, deadline_seconds=10)) as reader, hanging(sensor):
        assert [device.name for device in reader.read_ports().devices] == ["mlx5_0"]
