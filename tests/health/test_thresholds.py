"""The judge's default thresholds are those of the rules, which judge older exporters."""

import re

import pytest
from mlx_exporter.health.watched import CHECK_OF

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.config.values import Duration
from mlx_exporter.health.checks import devices, events, links
from tests.alerts.rules import ALERTS, RULES
from tests.support.paths import ROOT

DEFAULTS = Thresholds()
EXPRESSIONS = {
    rule.get("alert") or rule["record"]: " ".join(rule["expr"].split()) for rule in RULES
}


def in_rule(name, pattern):
    return re.search(pattern, EXPRESSIONS[name])[1]


def limits_of_the_rules():
    found = re.findall(
        r"increase\(mlx_(\w+)_total\[(\w+)\]\) > (\d+)", " ".join(EXPRESSIONS.values())
    )
    limits = {
        name if name in CHECK_OF else name.removeprefix("port_"): (int(above), within)
        for name, within, above in found
    }
    flaps, pause = "mlx:link_flaps:increase12h", in_rule("mlx:pause:ratio5m", r"\[(\w+)\]")
    share = float(in_rule("MlxPauseStorm", r"ratio5m > ([\d.]+)"))
    discards = int(in_rule("MlxPacketLoss", r"discards:increase5m > (\d+)"))
    return limits | {
        "link_downed": (int(in_rule(flaps, r"\]\) > (\d+)")), in_rule(flaps, r"\[(\w+):")),
        "port_xmit_discards": (discards, limits["port_xmit_discards"][1]),
        "eth_pause_seconds": (share * Duration.parse(pause), pause),
    }


@pytest.mark.parametrize("counter", CHECK_OF)
def test_a_counters_limit(counter):
    above, within = limits_of_the_rules()[counter]
    limit = getattr(DEFAULTS, counter)

    assert (limit.above, limit.within) == (above, Duration.parse(within))


def test_the_times():
    times = {
        "port_down_for": ALERTS["MlxPortDown"]["for"],
        "device_lost_for": ALERTS["MlxAdapterVanished"]["for"],
        "boot_grace": in_rule("mlx:exporter_unsettled:info", r"\[(\w+)\]"),
        "remember_port_for": in_rule("mlx:port_dropped:timestamp", r"time\(\) - (\d+)") + "s",
        "remember_device_for": in_rule("MlxAdapterVanished", r"\[(\w+)\]"),
        "remember_event_for": in_rule("mlx:nic_fresh_event:timestamp", r"time\(\) - (\d+)") + "s",
    }

    assert {*times, *CHECK_OF} == set(Thresholds.__struct_fields__)
    assert {name: getattr(DEFAULTS, name) for name in times} == {
        name: Duration.parse(text) for name, text in times.items()
    }
    assert ALERTS["MlxAdapterUnresponsive"]["for"] == times["device_lost_for"]
    offset = in_rule("mlx:cable_drops:increase5m", r"offset (\w+)")
    assert Duration.parse(offset) == links.DROPPED_SECONDS


def test_heat_and_firmware_events():
    margins = re.findall(r"\) - (\d+)", EXPRESSIONS["MlxTemperatureHigh"])
    alerted = "|".join(re.findall(r'event=~"(.*?)"', EXPRESSIONS["MlxFirmwareEvent"])).split("|")

    assert [*map(int, margins)] == [devices.MARGIN_CELSIUS, devices.MODULE_MARGIN_CELSIUS]
    assert set(alerted) == {e for e, check in events.CHECK_OF.items() if check == "firmware_event"}


def test_the_manual_has_every_check_and_default():
    manual = (ROOT / "docs" / "host.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (?:([\d,]+) in )?(\d+[mh]) \|", manual, re.MULTILINE)
    told = {
        name: (int(above.replace(",", "")), Duration.parse(time)) if above else Duration.parse(time)
        for name, above, time in rows
    }

    assert [check for check in CHECKS if f"`{check}`" not in manual] == []
    assert told == {
        name: (own.above, own.within) if name in CHECK_OF else own
        for name in Thresholds.__struct_fields__
        for own in [getattr(DEFAULTS, name)]
    }
