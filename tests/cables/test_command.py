"""`survey` with stand-ins for its tools, and what `doctor` makes of its file."""

import os
import shutil
import time

import psutil
import pytest

from tests.cables.rig import SAMPLES, sample
from tests.host.trees import add_adapter, write_files
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run_forked

HEALTHY = sample("ethernet-healthy")
# Its serial number is what it was asked about.
BY_TARGET = f"sed s/EX0000000017/$2/ '{SAMPLES}/sample-mlxlink-ethernet-healthy.json'"
MODULE = "Module Info"


def places(links):
    return [
        (n["description"], n["switch_port"]) if (n := x.get("neighbor")) else None for x in links
    ]


def test_the_tools_get_fixed_arguments_and_anyone_can_read_the_file(rig):
    rig.switch()
    rig.printing("mstlink", HEALTHY)
    mask = os.umask(0o077)
    try:
        rig.survey()
    finally:
        os.umask(mask)

    assert rig.calls[3:] == [
        "smpquery -C mlx5_1 -P 1 -D nodeinfo 0,1",
        "smpquery -C mlx5_1 -P 1 -D nodedesc 0,1",
        "mstlink -d 0000:11:00.0 -m -c --json",
    ]
    assert "mlx5_1/1 leaf12 port 17 EX0000000017 up; 0 errors after FEC" in rig.out
    assert [path.stat().st_mode & 0o777 for path in (rig.file, rig.file.parent)] == [0o644, 0o755]
    assert (rig.err, rig.findings()) == ("", [])


def test_the_switch_and_cable_outlast_a_dead_link_and_a_lost_device(rig):
    rig.switch()
    rig.printing("mlxlink", HEALTHY)
    rig.survey()
    rig.drop(0)
    rig.hide(1)
    rig.printing("mlxlink", sample("unplugged"))
    assert rig.calls

    assert places(rig.survey()) == [("MF0;leaf12:MQM9700/U1", "17")] * 2

    assert rig.calls == ["mlxlink -d 0000:10:00.0 -m -c --json"]
    assert ("last seen" in rig.out, "Cable is unplugged" in rig.out) == (True, True)
    (down,) = (finding for finding in rig.findings() if finding["check"] == "port_down")
    assert down["cabling"] == "leaf12 port 17, cable EX0000000017"
    assert "Its firmware said: Cable is unplugged" in down["message"]


def test_a_switch_port_is_shown_with_its_age_and_forgotten_with_its_cable(rig, monkeypatch):
    rig.switch(b"MF0;core1:MCS8500/L05/U1")
    rig.printing("mlxlink", HEALTHY)
    rig.survey()
    rig.drop(0)
    later = time.time() + 25 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    rig.survey()
    expected = "core1/L05 port 17, cable EX0000000017, last seen there 25d ago"
    assert rig.findings()[0]["cabling"] == expected

    rig.tool("mlxlink", BY_TARGET)

    assert places(rig.survey()) == [None, ("MF0;core1:MCS8500/L05/U1", "17")]


def test_a_cable_stays_with_its_slot_when_devices_are_renamed(rig):
    rig.tool("mlxlink", BY_TARGET)
    rig.survey()
    rig.drop(0)
    rig.hide(0)
    shutil.move(rig.folder(1), rig.folder(0))
    shutil.move(rig.sysfs / "hidden0", rig.folder(1))

    assert [(f["device"], f["cabling"]) for f in rig.findings()] == [
        ("mlx5_1", "cable 0000:10:00.0")
    ]


def test_what_is_not_seen_for_a_month_is_forgotten(rig, monkeypatch):
    rig.switch()
    rig.survey()
    rig.drop(0)
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)

    assert places(rig.survey()) == [None, ("MF0;leaf12:MQM9700/U1", "17")]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "mlxlink: it is not on PATH; install mstflint"),
        (
            r"""printf '\033[31m\033[0m'; echo '-E- Failed to open device' >&2; exit 1""",
            "mlxlink on mlx5_0: -E- Failed to open device",
        ),
        ("""echo '{"status": {"code": 1, "message": "no access"}}'""", "on mlx5_0: no access"),
        ("echo '-E- No such device'; exit 1", "on mlx5_0: -E- No such device"),
        ("""echo '{"status": {"code": 1, "message": "busy"}}'; exit 1""", "on mlx5_0: busy"),
        ("echo '[[[['", "not JSON"),
        ("yes | head -c 20000000", "not JSON"),
        ('echo \'{"result": {"output": [7]}}\'', "no state"),
        ("sleep 601.$PPID", "did not end within 0.5s"),
    ],
    ids=[
        "missing",
        "refusing",
        "failing",
        "in plain",
        "in JSON",
        "junk",
        "flood",
        "other shape",
        "hanging",
    ],
)
def test_a_tool_that_fails_loses_only_its_own_facts(rig, script, said):
    rig.switch()
    rig.config["survey"] = {"timeout": "500ms" if "within" in said else "60s"}
    rig.config["devices"] = {"include": ["mlx5_0"]}
    if script:
        rig.tool("mlxlink", script)
    if "within" in said:  # Nothing else may be hurried.
        (rig.root / "bin" / "smpquery").unlink()

    (link,) = rig.survey()

    assert ("neighbor" in link, "signal" in link) == ("within" not in said, False)
    assert said in rig.err
    assert [f["check"] for f in rig.findings()] == ["survey_incomplete"] * bool(script)
    commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", f"601.{os.getpid()}"] not in commands


def test_a_switch_that_never_answers_is_left_alone_until_the_link_changes(rig):
    rig.config["devices"] = {"include": ["mlx5_0"]}
    for _ in range(4):  # A tool that is not there asks nobody.
        rig.survey()
    rig.tool("smpquery", "echo smpquery: iberror: failed: Failed to open mlx5_0 >&2; exit 255")
    for _ in range(4):  # Nor does one that cannot open the port.
        rig.survey()
    assert (len(rig.calls), "modprobe ib_umad" in rig.err) == (4, True)
    rig.tool("smpquery", "exit 255")
    for _ in range(5):
        rig.survey()
    assert (len(rig.calls), "silent 3 times" in rig.err) == (3, True)
    assert (rig.run("survey", "--retry"), len(rig.calls)) == (0, 1)
    for _ in range(3):
        rig.survey()

    rig.switch()
    rig.grow(0, "link_downed", 1)

    assert places(rig.survey()) == [("MF0;leaf12:MQM9700/U1", "17")]


def test_a_switchs_name_stays_bounded_text(rig, start_exporter):
    rig.switch(b'<b>"x"\n\x1b]0;t\x07\xff`id`' + b"y" * 5000)
    rig.survey()
    assert "\x1b" not in rig.out
    rig.drop(0)

    exporter = start_exporter(rig.config, sysfs=rig.sysfs)

    (name,) = exporter.scrape().sum_by("mlx_port_neighbor_info", "switch")
    assert name == (r'<b>"x"\n\x1b]0;t\x07\xff`id`' + "y" * 96)[:96]
    assert ("<b>&#34;" not in (page := exporter.get("/").text), "&lt;b&gt;" in page) == (True, True)
    assert (
        len(run_forked(MLX_EXPORTER, "doctor", "--url", exporter.url, "--format=line").stdout) <= 81
    )


def test_a_name_map_names_unmanaged_switches_even_over_a_dead_link(rig):
    rig.switch(b"Quantum Mellanox Technologies")
    rig.survey()
    assert "0x000000000002c903 port 17" in rig.out
    rig.drop(0)
    (names := rig.root / "map").write_bytes(
        b'\xef\xbb\xbf# Row \xe9\r\n\r\n  0X2C903\t"leaf 7" # top\r\n0x5 spine\r\n'
    )
    rig.config["survey"] = {"node_name_map": str(names)}

    rig.survey()

    assert rig.findings()[0]["cabling"] == "leaf 7 port 17"


@pytest.mark.parametrize(
    ("text", "said"),
    [('0x1 "a"\nleaf7 0x2\n', "map:2: write a GUID"), ('0x1 "a"\n0x01 "b"', "another name")],
)
def test_a_bad_name_map_is_an_error_that_stops_no_survey_and_loses_no_name(rig, text, said):
    rig.switch()
    (names := rig.root / "map").write_text("0x2c903 top")
    rig.run("survey", f"--node-name-map={names}")
    names.write_text(text)
    rig.switch(port=18)

    assert rig.run("survey", f"--node-name-map={names}") == 2

    assert (said in rig.err, "top port 18" in rig.out) == (True, True)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (sample("infiniband-bad-lane"), ("warning", "Lane 2 of port 1 receives -9.31 dBm")),
        (
            sample("ethernet-healthy", MODULE, tx_power={"values": ["7", "1", "1", "1 [-5..6]"]}),
            ("warning", "Lane 0 of port 1 sends 7 dBm, outside its module's limits of -5 to 6."),
        ),
        (sample("infiniband-bad-lane", "Operational Info", width="2x"), ("info", "2 lanes wide")),
        (sample("infiniband-bad-lane", "Operational Info", state="Polling"), None),
        (sample("infiniband-bad-lane", MODULE, rx_power="N/A"), None),
        (sample("infiniband-bad-lane", MODULE, rx_power="-40,-40,-40,-40 [0..0]"), None),
        (sample("infiniband-bad-lane", MODULE, rx_power="N/A,1,inf,nan [-8..6]"), None),
        (sample("ethernet-healthy", MODULE, rx_power="-8.9,6.5,0,0 [-8.9..6.5]"), None),
    ],
    ids=["dim", "bright", "unused", "down", "copper", "no limits", "no numbers", "at the limits"],
)
def test_only_a_lane_outside_its_limits_is_a_finding_and_never_a_bit_error_ratio(
    rig, output, expected
):
    rig.config["devices"] = {"include": ["mlx5_0"]}
    rig.printing("mlxlink", output)
    rig.survey()

    found = [(f["check"], f["severity"], expected[1] in f["message"]) for f in rig.findings()]

    assert found == ([("lane_light", expected[0], True)] if expected else [])


def test_each_member_of_a_bond_has_its_own_switch_port_and_cable(rig, start_exporter):
    rig.config["devices"] = {"include": ["mlx5_0"]}
    write_files(rig.folder(0), {"ports/1/link_layer": "Ethernet"})
    functions = (rig.folder(0) / "device").resolve(), add_adapter(rig.sysfs, "0000:10:00.1", 0x1021)
    net = rig.sysfs / "class" / "net"
    write_files(net, {"bond0/bonding/slaves": "ens1np0 ens2np0"})
    for name, function in zip(("ens1np0", "ens2np0"), functions, strict=True):
        write_files(function, {f"net/{name}/dev_port": 0})
        (net / name).symlink_to(function / "net" / name)
        (net / name / "master").symlink_to(net / "bond0")
        (net / name / "device").symlink_to(function)
    rig.printing("lldpctl", (SAMPLES / "lldpctl-two.json0.json").read_text())
    rig.tool("mlxlink", BY_TARGET)

    assert places(rig.survey()) == [("leaf07", "swp17"), ("leaf07", "swp18")]

    scrape = start_exporter(rig.config, sysfs=rig.sysfs).scrape()
    assert scrape.sum_by("mlx_cable_info", "port", "netdev", "serial_number") == {
        ("1", "ens1np0", "0000:10:00.0"): 1,
        ("1", "ens2np0", "0000:10:00.1"): 1,
    }
    rig.printing("lldpctl", (SAMPLES / "lldpctl-none.json0.json").read_text())
    assert (places(rig.survey()), rig.err) == ([("leaf07", "swp17"), ("leaf07", "swp18")], "")


def test_a_module_with_one_optical_lane_has_no_dark_ones(rig):
    rig.printing("mlxlink", sample("single-lambda"))

    assert rig.survey()[0]["signal"]["rx"]["lanes"] == [1.204]
    assert ("outside" in rig.out, rig.findings()) == (False, [])


@pytest.mark.parametrize(
    ("light", "said"),
    [
        ({"rx_power": "-12,-40,-40,-40 [-8.9..6.5]"}, "Lane 0 of port 1 receives -12 dBm"),
        ({"tx_power": "1,1,1,1 [-5.9..6.5]"}, "Lane 1 of port 1 receives -40 dBm"),
    ],
)
def test_a_lane_that_the_module_has_is_still_judged(rig, light, said):
    rig.printing("mlxlink", sample("single-lambda", MODULE, **light))
    rig.survey()

    assert rig.findings()[0]["message"].startswith(said)


def test_what_mlxlink_printed_before_it_failed_is_kept(rig):
    rig.tool("mlxlink", f"cat '{SAMPLES}/sample-mlxlink-exit-1-with-module.json'; exit 1")

    link = rig.survey()[0]

    assert (link["cable"]["serial_number"], link["signal"]["is_up"]) == ("SN0001", True)
    assert "mlxlink on mlx5_0: Showing BER" in rig.err


def test_mstlink_gets_the_pci_address_since_it_refuses_other_names(rig):
    shutil.move(rig.folder(0), rig.folder(0).with_name("ibp16s0"))
    rig.tool("mstlink", f"case $2 in ibp*) exit 1;; esac; {BY_TARGET}")

    cables = {link["device"]: link["cable"]["serial_number"] for link in rig.survey()}

    assert cables["ibp16s0"] == "0000:10:00.0"
