import json

from mlx_exporter.host.ethtool import read_statistics
from tests.lab.link import link_down
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, run_forked, tool


def test_a_link_that_goes_down_shows_and_is_critical_once_it_flaps(start_exporter, tmp_path):
    # The lab has only just booted.
    config = {"thresholds": {"boot_grace": "1s"}}
    (tmp_path / "doctor.yml").write_text(json.dumps(config))
    exporter = start_exporter(config | {"expect": [{"devices": "rxe*", "active_ports": 2}]})
    before = exporter.scrape()
    assert (before.value("mlx_found_active_ports"), before.samples("mlx_finding_info")) == (2, [])

    with link_down():
        scrape = exporter.wait_for_total("mlx_found_active_ports", 0)
        flags = "--format=json", "--config.file", tmp_path / "doctor.yml"
        findings = json.loads(run_forked(MLX_EXPORTER, "doctor", *flags, status=1).stdout)

    changes = "mlx_netdev_carrier_changes_total"
    assert scrape.sum_by("mlx_port_state_id", "device") == {"rxe0": 1, "rxe1": 1}
    assert scrape.samples("mlx_port_rate_bytes_per_second") == []
    assert scrape.value(changes, netdev="veth1") == before.value(changes, netdev="veth1") + 1
    assert [
        (f["check"], f["device"]) for f in findings["findings"] if f["severity"] == "critical"
    ] == [
        ("port_down", "rxe0"),
        ("port_down", "rxe1"),
    ]
    exporter.wait_for_total("mlx_eth_read_success", 2)

    for _ in range(2):
        with link_down():
            exporter.wait_for_total("mlx_port_state_id", 2)

    health = json.loads(exporter.get("/api/v1/health").body)
    assert (health["verdict"], health["findings"][0]["check"]) == ("critical", "link_flapping")


def test_the_statistics_agree_with_ethtool():
    rows = run(tool("ethtool"), "-S", "veth0").stdout.splitlines()[1:]
    printed = {name.strip(): int(value) for name, value in (row.split(":") for row in rows)}

    assert printed["peer_ifindex"] > 0
    assert read_statistics("veth0") == printed
