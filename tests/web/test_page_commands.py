"""The commands on the page can be run as they are."""

import re

import pytest

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.setup import BY_FAILURE, advise_setup
from mlx_exporter.catalogue.status import BY_NAME
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.web.page.words import with_values
from tests.host.trees import write_files
from tests.logs.parse.samples import lines
from tests.support.exporter import append, following
from tests.web.incident import wait_for_probe
from tests.web.simulated import START

PLACEHOLDER = re.compile(r"\b(DEVICE|FILE|NETDEV|ADDRESS|HOST|PORT|NAME|PEER|None)\b|[{}]")
UNREACHED = (
    "node1:1:2 [0] misc/ibvwrap.cc:302 NCCL WARN Call to ibv_modify_qp failed with 110 Connection "
    "timed out, on dev {device}:1, curr state INIT, next state RTR, local GID index 3, local GID "
    "::ffff:192.0.2.1, remote GID ::ffff:192.0.2.9"
)


def ran(outcome, **keys):
    probe = Probe(device="mlx5_0", **keys)
    return ProbeStatus(probe, START, result=ProbeResult(outcome), ran_at=START)


def test_no_advice_on_a_logged_cause_keeps_a_placeholder():
    errnos = "unknown", "ETIMEDOUT", "ENETUNREACH", "EINVAL", "ENODEV", "ENOMEM"
    advice = [advise(name, None) for name in BY_NAME]
    advice += [advise_setup(name, errno) for name in BY_FAILURE for errno in errnos]
    texts = {text for own in advice for text in own.checks} | {e.advice for e in EVENTS.values()}
    assert any(map(PLACEHOLDER.search, texts))

    assert [text for text in texts if PLACEHOLDER.search(with_values(text, {}))] == []


@pytest.mark.parametrize(
    ("device", "ending"),
    [("mlx5_0", "netdev: ping -I eth0 192.0.2.9."), ("mlx5_1", "from this device's netdev.")],
)
def test_a_command_has_the_peer_and_netdev_or_is_left_out(host, show, device, ending):
    roce = {"link_layer": "Ethernet", "gid_attrs/types/0": "RoCE v2", "gid_attrs/ndevs/0": "eth0"}
    write_files(host.folder(0) / "ports/1", roce)
    host.restart()
    host.log(lines(UNREACHED.format(device=device)))

    (step,) = (text for text in show(host).texts("#setup li") if text.startswith("Ping"))

    assert step.endswith(ending)


def test_commands_have_the_exporters_own_paths(
    tmp_path, sysfs, cards, log, start_exporter, browser
):
    probes = [{"name": "rail0", "device": "mlx5_0", "interval": "1s"}]
    config = {**following(log), "probes": probes}
    exporter = start_exporter(config, sysfs=sysfs, env={"PATH": str(tmp_path)})
    append(log, "mlx4_en: ens9f0: Link Down\n")
    exporter.wait_for_total("mlx_nic_events_total", 1)
    wait_for_probe(exporter, "mlx_perftest_failures_total")

    commands = browser.open(exporter.url).texts("code")

    flags = f"--config.file {exporter.directory}/config.yml --path.sysfs {sysfs}"
    assert {command for command in commands if "mlx-exporter" in command} == {
        f"mlx-exporter doctor {flags}",
        f"mlx-exporter probe {flags} rail0",
    }


def test_no_advice_on_a_probe_has_a_placeholder(host, show):
    host.probes = [ran(Failure(reason, ""), name=reason) for reason in Reason]

    commands = show(host).texts("code")

    assert len(commands) > 5
    assert list(filter(PLACEHOLDER.search, commands)) == []


@pytest.mark.parametrize(
    ("keys", "limit"),
    [({"min_bandwidth_gbps": 360}, "expected at least 360 Gb/s"), ({}, "no limit")],
)
def test_a_probes_limit_is_called_expected(host, show, keys, limit):
    host.probes = [ran(Measurement(bandwidth_bytes_per_second=25e9), name="rail0", **keys)]

    assert f"200 Gb/s; {limit}." in show(host).text("#probes")
