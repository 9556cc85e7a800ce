"""`ticket`, its bundle, and the route that it reads."""

import json
import os
import re
import shutil
import sys
import tarfile
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest
from msgspec.structs import replace

from mlx_exporter.cables.cabling import Signal
from mlx_exporter.catalogue.finding import HISTORY_PATH
from mlx_exporter.cli import main
from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.config.schema import Config
from mlx_exporter.health import report
from mlx_exporter.health.checks import run_checks
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation
from mlx_exporter.health.reporting import report_of
from mlx_exporter.jobs.usage import Job, Stuck
from tests.health.machine import Machine, guid_of, timeouts
from tests.health.simulation import Host, SetClock
from tests.host.trees import add_adapter, write_files
from tests.support.exporter import MLX_EXPORTER, append, following
from tests.support.netlink import POD_UID, Kernel, pod, slurm
from tests.support.paths import ROOT
from tests.support.surveys import link, save
from tests.support.tools import run
from tests.web.passwords import basic, set_users

NOON = 1_798_718_400  # 2026-12-31 12:00:00 UTC
OWN_LINE = "mlx5_core 0000:10:00.0: Port module event: module 0, Cable unplugged"


def kernel_log(path, *texts):
    """A text is the kernel's own, unless it comes with a prefix."""
    records = (text if isinstance(text, tuple) else (6, text) for text in texts)
    path.write_text("".join(f"{p},{n},{n}000000,-;{text}\n" for n, (p, text) in enumerate(records)))


def unpacked(path):
    with tarfile.open(path) as archive:
        return {m.name.partition("/")[2]: archive.extractfile(m).read().decode() for m in archive}


class Cabled(Host):
    """Two surveyed cards, in the slots 3 and 4."""

    def __init__(self, folder):
        self.survey_file, self.kmsg = folder / "survey.json", folder / "kmsg"
        kernel_log(self.kmsg, OWN_LINE)
        slots = {"3/address": "0000:10:00", "4/address": "0000:11:00"}
        write_files(folder / "sys/bus/pci/slots", slots)
        (clock := SetClock()).now = NOON
        logs = (KmsgLog("kernel", str(self.kmsg)),)
        config = Config(hostname="gpu003", survey_file=str(self.survey_file), logs=logs)
        super().__init__(folder, clock, config=config)
        self.survey()

    def survey(self, serial="SN123", **keys):
        now = self.clock.now
        first = link(0, serial=serial, seen_at=now, guid=guid_of(0), **keys)
        save(self.survey_file, first, link(1, 12, 18, "SN124", seen_at=now, guid=guid_of(1)))
        self.restart()
        self.watch()

    def wait(self, seconds):
        self.clock.now += seconds
        self.watch()

    def flap(self, times=3):
        for _ in range(times):
            self.grow(0, "link_downed", 1)
            self.wait(60)

    def ticket(self, *words):
        status, text = self.command("ticket", *map(str, words))
        assert status == 0, text
        return text


@pytest.fixture
def host(tmp_path):
    with closing(Cabled(tmp_path)) as host:
        yield host


@contextmanager
def answering(body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_flap_gives_the_place_both_ends_the_drops_and_the_light(host):
    host.survey(rx=(1.4, -12.5, None, 1.6))
    host.flap()

    text = " ".join(host.ticket().split())

    assert text.startswith("RDMA ticket for gpu003, 2026-12-31 12:03:00 UTC What to do 1. First")
    for fact in (
        "Where: gpu003, slot 3, PCI 0000:10:00.0, mlx5_0, port 1 Other end: leaf12 port 17",
        "Cable: serial number SN123, part number EX-400G-DR4, vendor EXAMPLE",
        f"Model: ConnectX-7 Board id: MT_0000000838 GUID: {guid_of(0)} Firmware: 28.39.1002",
        "State: active, link_up, 400 Gb/s, InfiniBand Error counters: link_downed 3",
        "lane 1 -12.5 dBm (OUTSIDE THE LIMITS), lane 2 not known, lane 3 1.6 dBm; limits -8.9 to",
        "Drop: between 2026-12-31 12:02:00 UTC and 2026-12-31 12:03:00 UTC",
    ):
        assert fact in text
    assert (text.count("between"), "mlx5_1" in text) == (3, False)


def test_the_manuals_example_is_what_it_prints(host):
    host.flap()
    (example,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs/repair.md").read_text(), re.DOTALL)

    assert host.ticket().startswith(example.partition("   Afterwards")[0])


def test_a_dead_port_has_the_firmwares_opinion_and_its_drop(host):
    host.drop(0)
    host.wait(60)
    host.survey(signal=Signal(False, diagnosis="Cable is unplugged."))
    host.wait(3600)

    text = " ".join(host.ticket().split())

    assert "1. See that the switch is on" in text
    assert "Firmware says: Cable is unplugged." in text
    assert "Recent drop: between 2026-12-31 12:00:00 UTC and 2026-12-31 12:01:00 UTC" in text


def test_a_drop_that_the_port_and_its_netdev_both_count_is_listed_once(host):
    host.statistics["link_down_events_phy"] = 0
    host.wait(60)
    for drops in range(1, 5):
        host.flap(1)
        host.statistics["link_down_events_phy"] = drops
        host.wait(10)

        assert host.ticket().count("between") == drops


def test_a_new_cable_is_never_named_for_older_drops(host):
    host.flap()
    host.survey("NEW456")
    host.wait(4000)
    host.flap(4)

    text = host.ticket()

    now, new, old = re.split(r"Fault of ", text)
    assert "1. Move the cable to another switch port" in now
    assert [
        ("NEW456" in part, "SN123" in part, part.count("between")) for part in (now, new, old)
    ] == [(True, False, 0), (True, False, 4), (False, True, 3)]


def test_a_fault_that_came_back_after_a_repair_calls_for_a_new_cable(host):
    host.flap()
    assert host.command("repaired", "--note", "reseated")[0] == 0
    host.wait(60)
    host.flap()
    assert host.command("maintenance", "--for", "2h", "mlx5_0")[0] == 0

    text = " ".join(host.ticket().split())

    assert "1. Replace the cable." in text
    assert "second time, same cable" in text
    assert 'Last repair: 2026-12-31 12:03:00 UTC, "reseated"' in text
    assert "Maintenance: from 2026-12-31 12:07:00 UTC until 2026-12-31 14:07:00 UTC" in text


def test_a_lost_adapter_whose_name_is_taken_is_described_from_its_record(host):
    shutil.rmtree(host.folder(0))
    (host.sysfs / "bus/pci/devices/0000:10:00.0").unlink()
    host.wait(60)
    host.folder(1).rename(host.folder(0))
    host.boot()
    host.wait(60)
    host.wait(3600)

    text = host.ticket()

    assert text == host.ticket("10:00.0")
    for fact in (
        "reseat the adapter. If that does not help, replace it. Where: gpu003, slot 3, PCI 0000:10",
        "Adapter 0000:10:00.0 State: Gone since 2026-12-31 12:01:00 UTC",
        f"Model: ConnectX-7 Board id: MT_0000000838 GUID: {guid_of(0)} Firmware: 28.39.1002",
        "Cable: serial number SN123",
    ):
        assert fact in " ".join(text.split())
    assert "SN124" not in text
    assert re.findall(r"SN\d+", host.ticket("mlx5_0")) == ["SN124"]


def test_an_adapter_that_never_had_a_device_is_covered(host):
    add_adapter(host.sysfs, "0000:20:00.0", 0x1021, driver=None)

    assert re.findall(r"^Adapter (.*)", host.ticket(), re.MULTILINE) == ["0000:20:00.0"]


def test_a_healthy_host_has_all_its_adapters_and_says_what_is_not_known(tmp_path):
    with closing(Host(tmp_path, SetClock())) as host:
        host.watch()
        status, text = host.command("ticket")

    assert (status, re.findall(r"^Adapter (.*)", text, re.MULTILINE)) == (0, ["mlx5_0", "mlx5_1"])
    assert "Nothing: no fault" in text
    assert re.search(r"Cable: +not known; `sudo mlx-exporter survey`", text)


def test_a_port_can_be_named_and_an_unknown_device_writes_nothing(host, tmp_path):
    ports = host.folder(0) / "ports"
    shutil.copytree(ports / "1", ports / "2")
    host.restart()
    host.flap(4)
    text = host.ticket("mlx5_0/2")
    assert ("Port 2" in text, "Port 1" in text, "SN123" in text) == (True, False, False)

    text = host.ticket("mlx5_[0]/[2-9],11:00.0")
    assert (text.count("Port 2"), "0000:10:00.0" in text, "0000:11:00.0" in text) == (1, True, True)

    for word, error in ("mlx5_9", "it has: mlx5_0, mlx5_1"), ("mlx5_0/3", "has no port '3'"):
        status, text = host.command("ticket", word, "--bundle", str(tmp_path / "a.tgz"))
        assert (status, error in text, (tmp_path / "a.tgz").exists()) == (2, True, False)


@pytest.mark.parametrize("state", ["absent", "empty", "damaged"])
def test_without_a_state_it_gives_one_reading_and_says_so(tmp_path, capsys, monkeypatch, state):
    monkeypatch.setattr("logging.disable", lambda _: None)
    machine, config, folder = Machine(tmp_path), tmp_path / "config.yml", tmp_path / "state"
    machine.drop(1)
    config.write_text(f"state_dir: {folder}")
    if state != "absent":
        folder.mkdir()
    if state == "damaged":
        (folder / "state.db").write_text("no database" * 100)
    before = sorted(tmp_path.glob("state*/**/*"))

    assert main(["ticket", "--config.file", str(config), "--path.sysfs", str(machine.sysfs)]) == 0

    text = capsys.readouterr().out
    for words in "The history is missing", "sudo mlx-exporter ticket", "--url", "down, link_up":
        assert words in text
    assert (folder.exists(), sorted(folder.glob("**/*"))) == (state != "absent", before)


def test_the_bundle_has_only_the_adapters_own_kernel_lines(host, tmp_path):
    row = "00000000: " + " ".join(["00"] * 16)
    own = [
        OWN_LINE,
        "mlx5_core 0000:10:00.0 eth0: Link down",
        "pcieport 0000:00:00.0: AER: Corrected error received: 0000:10:00.0",
        "DMAR: [DMA Read NO_PASID] Request device [10:00.0] fault addr 0x1000",
        "infiniband mlx5_0: dump_cqe:272:(pid 0): dump error cqe",
        *[row] * 4,
    ]
    others = [
        row,
        (14, "mlx5_core 0000:10:00.0: written by a program"),
        "mlx5_core 0000:11:00.0: of the other card",
        "infiniband mlx5_1: of the other card",
        'audit: name="/sys/bus/pci/devices/0000:10:00.0/config" profile="private"',
        "private[77]: segfault at 0 ip 0 sp 0 error 4 in libmlx5.so",
        "mlx5_core: x[77]: segfault at 0 ip 0 sp 0 error 4 in private.so",
        "ib_core: process 77 (private) changed security contexts",
        "mlx5_core 0000:10:00.0: private: Unexpected write to kernel-exclusive config offset 10",
    ]
    kernel_log(host.kmsg, *own, *others, "rdma_rxe: \x1b[2J")

    host.ticket("mlx5_0", "--bundle", tmp_path / "a.tgz")

    _, *lines = unpacked(tmp_path / "a.tgz")["kernel.log"].splitlines()
    assert [line.partition("] ")[2] for line in lines] == [*own, r"rdma_rxe: \x1b[2J"]
    assert lines[1].startswith("[    1.000000] ")


def test_of_a_flood_the_bundle_keeps_the_start_and_the_end(host, tmp_path):
    kernel_log(host.kmsg, *(f"mlx5_core 0000:10:00.0: line {n}" for n in range(5007)))

    host.ticket("--bundle", tmp_path / "a.tgz")

    lines = unpacked(tmp_path / "a.tgz")["kernel.log"].splitlines()
    assert (len(lines), lines[1001]) == (5002, "# Left out here: 7 lines.")
    assert [lines[n].split()[-1] for n in (1, 1000, 1002, -1)] == ["0", "999", "1007", "5006"]


def test_a_kernel_log_that_is_missing_is_reported_and_a_silent_one_is_not_waited_for(
    host, tmp_path
):
    host.kmsg.unlink()
    why = f"no kernel lines: cannot read {host.kmsg}: No such file"
    assert why in host.ticket("--bundle", tmp_path / "a.tgz")
    assert why in unpacked(tmp_path / "a.tgz")["kernel.log"]

    os.mkfifo(host.kmsg)
    with open(os.open(host.kmsg, os.O_RDWR), "wb"):
        host.ticket("--bundle", tmp_path / "b.tgz")
    assert "has none" in unpacked(tmp_path / "b.tgz")["kernel.log"]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_the_bundle_is_private_whole_and_replaces_nothing(
    host, folder, monkeypatch, has_hard_links
):
    def fail(*_):
        raise OSError(5, "Input/output error")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", fail)
    host.ticket("--bundle", bundle := folder / "a.tgz")
    first = bundle.read_bytes()
    (folder / "link.tgz").symlink_to(folder / "elsewhere")
    errors = {"a.tgz": "it exists", "link.tgz": "it exists", "no/a.tgz": "No such file"}
    for name, error in errors.items():
        status, text = host.command("ticket", "--bundle", str(folder / name))
        assert (status, error in text) == (2, True)
    monkeypatch.setattr(host, "save", lambda: None)
    monkeypatch.setattr(os, "fsync", fail)
    assert host.command("ticket", "--bundle", str(folder / "b.tgz"))[0] == 2

    assert sorted(os.listdir(folder)) == ["a.tgz", "link.tgz"]
    assert (bundle.read_bytes(), bundle.stat().st_mode & 0o777) == (first, 0o600)


def test_a_real_exporters_bundle_has_no_secret_and_nothing_of_a_job(tmp_path, start_exporter):
    machine, kernel = Machine(tmp_path), Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    (tmp_path / "pods" / f"marker-space_marker-pod_{POD_UID}").mkdir(parents=True)
    kernel.start(100, slurm(987654321), "mlx5_0", "mlx5_1", title="MARKER")
    kernel.start(200, pod(), "mlx5_0", "mlx5_1")
    log, secret, credentials = (tmp_path / f"MARKER.{kind}" for kind in ("out", "key", "password"))
    log.write_text(f"MARKER {OWN_LINE}\n")
    secret.write_text("MARKER" * 8)
    secret.chmod(0o600)
    credentials.write_text("alice:MARKER")
    kernel_log(tmp_path / "kmsg", OWN_LINE, (14, f"{OWN_LINE} MARKER"))
    config = following(log, start_at="beginning") | save(tmp_path / "survey.json", link(0))
    config["logs"].append({"name": "kernel", "type": "kmsg", "path": str(tmp_path / "kmsg")})
    config["jobs"] = {"interval": "100ms", "pod_directory": str(tmp_path / "pods")}
    config["peers"] = {"secret_file": str(secret)}
    config["web"] = {"status_page": False, "show_paths": True, "notice": "MARKER"}
    exporter = start_exporter(config, sysfs=machine.sysfs, program=kernel.program)
    append(log, timeouts(machine, 0, 1))
    exporter.wait_for_total("mlx_cqe_errors_total", 1)
    exporter.wait_for_total("mlx_job_info", 4)
    machine.grow(0, "link_downed", 3)
    machine.grow(1, "link_downed", 1)
    exporter.scrape()
    set_users(exporter, alice="MARKER")
    exporter.restart()

    assert exporter.get(HISTORY_PATH).status == 401
    served = exporter.get(HISTORY_PATH, basic("alice:MARKER")).text
    flapping, dropped = json.loads(served)["adapters"]
    for jobs in flapping["episodes"][0]["jobs"], dropped["links"][0]["recent_drops"][0]["jobs"]:
        assert {job["hpc_job"] or job["pod"] for job in jobs} == {"987654321", "marker-pod"}
    assert "MARKER" not in served

    def bundle(name, *flags):
        paths = "--config.file", exporter.directory / "config.yml", "--path.sysfs", machine.sysfs
        command = MLX_EXPORTER, "ticket", *paths, *flags, "--bundle", tmp_path / name
        text = run(*command, env=os.environ | {"TOKEN": "MARKER", "TZ": "Asia/Tokyo"}).stdout
        files = unpacked(tmp_path / name)
        assert re.findall(r"(?i)marker|987654321", "".join(files.values())) == []
        assert (files["ticket.txt"], "3 times between" in text) == (text, True)
        assert OWN_LINE in files["kernel.log"]
        return {name: json.loads(text) for name, text in files.items() if name.endswith(".json")}

    remote = bundle("remote.tgz", "--url", exporter.address, "--credentials-file", credentials)
    exporter.stop()
    for files in remote, bundle("local.tgz"):
        first = {name: own["adapters"][0] for name, own in files.items()}
        assert first["versions.json"]["firmware"] == "28.39.1002"
        assert first["counters.json"]["ports"][0]["counters"]["link_downed"] == 3
        assert first["survey.json"]["links"][0]["signal"]["sent"]["high_dbm"] == 6.5
        assert first["findings.json"]["findings"][0]["check"] == "link_flapping"
        assert first["history.json"]["episodes"][0]["cable"]["serial_number"] == "SN123"

    exporter.config["jobs"] = {"enabled": False}
    exporter.start()
    served = exporter.get(HISTORY_PATH, basic("alice:MARKER")).text
    assert json.loads(served)["adapters"][0]["episodes"][0]["jobs"] == []


def test_another_hosts_bundle_has_no_kernel_lines_of_this_one_and_no_jobs(host, tmp_path):
    host.flap()
    seen = host.health().seen
    stuck = [Stuck("mlx5_0", Job("slurm", "987654321"), 2)]
    seen = Observation(seen.snapshot, seen.config, seen.now, seen.history, stuck=stuck)
    answer = report_of("gpu003", Health(seen, run_checks(seen).findings)).as_json()
    assert "987654321" in json.dumps(answer)

    with answering(answer) as url:
        text = host.ticket("--url", url, "--bundle", tmp_path / "a.tgz")

    files, why = unpacked(tmp_path / "a.tgz"), "gpu003 is not known to be this machine"
    assert (why in text, why in files["kernel.log"]) == (True, True)
    assert re.findall("987654321|Cable unplugged", "".join(files.values())) == []


def test_an_answers_text_stays_text(host):
    host.flap()
    sound = json.dumps(report_of("gpu003", host.health()).as_json())
    hostile = re.sub(r"gpu003|SN123|leaf12|mlx5_0|ConnectX", r"\\u001b[2J\\nFORGED", sound)

    with answering(hostile.encode()) as url:
        text = host.ticket("--url", url)

    assert (r"\x1b[2J\nFORGED" in text, "\x1b" in text, "\nFORGED" in text) == (True, False, False)


def test_an_answer_that_is_no_report_or_too_large_is_refused(host):
    sound = report_of("gpu003", host.health())
    for body, error in (
        (b"<html>", "not an mlx-exporter's"),
        (b'{"host": "\xff"}', "not an mlx-exporter's"),
        (b'{"new": ' + b"[" * 100_000, "not an mlx-exporter's"),
        (replace(sound, time=1e300).as_json(), "not an mlx-exporter's"),
        (b" " * (4 * 2**20 + 1), "larger than 4 MiB"),
    ):
        with answering(body) as url:
            status, text = host.command("ticket", "--url", url)
        assert (status, text.startswith("no history from"), error in text) == (2, True, True)


def test_an_idle_exporter_does_not_import_the_report():
    code = "import sys, mlx_exporter.cli.serve; print(*sys.modules)"

    modules = run(sys.executable, "-c", code).stdout

    assert ("daemon.wiring" in modules, "health.report" in modules) == (True, False)


def test_every_field_of_the_route_is_documented():
    manual = (ROOT / "docs/repair.md").read_text()
    kinds = (own for own in vars(report).values() if isinstance(own, type(msgspec.Struct)))

    assert [f for kind in kinds for f in kind.__struct_fields__ if f"`{f}`" not in manual] == []
