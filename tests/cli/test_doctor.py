import json
import os
import subprocess

import pytest

from tests.health.machine import Machine
from tests.host.trees import add_adapter, add_card, load_modules
from tests.logs.parse.samples import lines, nccl, says
from tests.support.exporter import MLX_EXPORTER, append, following
from tests.support.tools import run, run_forked, tool
from tests.support.waiting import wait_for


@pytest.fixture
def doctor(tmp_path):
    def doctor(*args, config="logs: []", status=0, before=(), **options):
        (tmp_path / "mlx.yml").write_text(config)
        flags = "--path.sysfs", tmp_path, "--config.file", tmp_path / "mlx.yml"
        command = *before, MLX_EXPORTER, "doctor", *flags, *args
        return (run if before else run_forked)(*command, status=status, **options).stdout

    return doctor


def checks(output):
    return {f["check"]: f["severity"] for f in json.loads(output)["findings"]}


def test_a_healthy_host_says_so_in_a_few_lines(tmp_path, doctor):
    for number in range(8):
        add_card(tmp_path, number)
    load_modules(tmp_path, mlx5_core="24.10-1.1.4")

    lines = doctor().splitlines()

    assert lines[0] == "Healthy: no problems found."
    assert lines[1].startswith("8 RDMA devices (8 ConnectX-7); 8 of 8 ports active at 400 Gb/s;")
    assert len([line for line in lines if "not checked" not in line]) <= 6


def test_a_connectx3_pro_under_a_new_ofed(tmp_path, doctor):
    add_adapter(tmp_path, "0000:05:00.0", 0x1007, driver="mlx4_core")
    load_modules(tmp_path, mlx4_ib="5.3-1.0.0")

    finding = json.loads(doctor("--format", "json", status=1))["findings"][0]

    assert (finding["severity"], finding["pci_address"]) == ("critical", "0000:05:00.0")
    assert "ConnectX-3 Pro" in finding["message"]
    assert "4.9 LTS" in finding["advice"] in " ".join(doctor(status=1).split())


def test_fail_on_lowers_the_bar(tmp_path, doctor):
    add_card(tmp_path, 0, {"ports/1/counters/link_downed": 255})

    assert "1 warning finding" in doctor()
    doctor("--fail-on", "warning", status=1)


def test_a_wrong_sysfs_path_is_an_error_and_no_verdict(tmp_path):
    done = run_forked(MLX_EXPORTER, "doctor", "--path.sysfs", tmp_path / "absent", status=2)

    assert "no such folder" in done.stderr


def test_what_would_blind_or_block_the_exporter(tmp_path, doctor):
    add_card(tmp_path, 0)
    config = "logs: [{name: k, type: kmsg, path: %s}]\nprobes: [{name: p, device: mlx5_0}]"
    limited = [tool("prlimit"), "--memlock=65536"]
    if os.geteuid() == 0:
        limited += [tool("setpriv"), "--bounding-set=-ipc_lock"]
    options = {"env": {"PATH": str(tmp_path)}}

    found = checks(doctor("--format=json", config=config % "/absent", before=limited, **options))
    assert found == dict.fromkeys(["kernel_log", "perftest_missing", "memlock"], "warning")

    (tmp_path / "ib_write_bw").touch(0o755)
    found = checks(doctor("--format=json", config=config % os.devnull, **options))
    assert found.keys() <= ({"memlock"} if os.geteuid() else set())


@pytest.mark.parametrize("form", ["text", "json"])
def test_output_that_cannot_be_written_is_no_reason_to_drain_a_node(tmp_path, form):
    add_card(tmp_path, 0)
    command = [MLX_EXPORTER, "doctor", "--path.sysfs", tmp_path, "--format", form]
    gone, pipe = os.pipe()
    os.close(gone)
    with open("/dev/full", "wb") as full, open(pipe, "wb") as broken:
        runs = [
            subprocess.run(command, stdout=out, stderr=subprocess.PIPE) for out in (full, broken)
        ]

    assert (runs[0].returncode, runs[1].returncode in (0, 141)) == (2, True)
    assert all(b"Traceback" not in done.stderr for done in runs)


def test_alone_it_warns_on_counts_since_boot_and_says_that_it_has_no_history(tmp_path, doctor):
    counts = {"link_downed": 40, "symbol_error": 50_000, "local_link_integrity_errors": 9}
    add_card(tmp_path, 0, {f"ports/1/counters/{name}": n for name, n in counts.items()})

    found = checks(doctor("--format", "json"))

    assert (found["link_flapping"], found["link_damaged"]) == ("warning", "warning")
    assert "no history" in doctor("--fail-on", "warning", status=1)


def test_what_repeats_is_said_once_with_advice_that_fits_each_link(tmp_path, doctor):
    for number in range(9):
        layer = {"ports/1/link_layer": "Ethernet"} if number == 8 else {}
        add_card(tmp_path, number, {"ports/1/counters/link_downed": 255} | layer)

    text = " ".join(doctor().split())
    findings = json.loads(doctor("--format", "json"))["findings"]

    assert text.startswith("1 warning finding.")
    assert (text.count("ceiling"), text.count("perfquery -R")) == (1, 1)
    assert "perfquery -R -C mlx5_0 -P 1" in text
    assert "restarting the host" in text
    assert ["perfquery -R" in f["advice"] for f in findings[:9]] == [True] * 8 + [False]


def test_a_line_is_short_and_begins_with_the_device(tmp_path, doctor):
    add_card(tmp_path, 0)
    assert doctor("--format", "line") == "ok\n"

    add_card(tmp_path, 1, {"ports/1/state": "1: DOWN"})
    line = doctor("--format", "line", config="expect: [{active_ports: 2}]", status=1)

    assert line.startswith("mlx5_1 expected_ports: ")
    assert len(line) <= 81


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_a_running_exporter_knows_the_history_across_a_restart(tmp_path, start_exporter, stop):
    machine = Machine(tmp_path)
    exporter = start_exporter({"web": {"status_page": False}}, sysfs=machine.sysfs)
    ask = MLX_EXPORTER, "doctor", "--url", exporter.address, "--format", "json"
    healthy = {"verdict": "ok", "has_history": True, "findings": []}
    assert json.loads(run_forked(*ask).stdout).items() >= healthy.items()
    machine.grow(1, "link_downed", 2)
    assert checks(run_forked(*ask).stdout) == {"link_dropped": "warning"}
    wait_for(lambda: b'link_downed",' in (exporter.state_dir / "state.db").read_bytes())

    getattr(exporter, stop)()
    assert "is the exporter running" in run_forked(*ask, status=2).stderr
    machine.grow(1, "link_downed", 1)
    exporter.start()

    findings = json.loads(run_forked(*ask, status=1).stdout)["findings"]
    assert [(f["check"], f["device"], f["owner"]) for f in findings] == [
        ("link_flapping", "mlx5_1", "fabric")
    ]
    response = exporter.get("/api/v1/health")
    assert (response.status, json.loads(response.body)["verdict"]) == (200, "critical")
    assert exporter.scrape().value("mlx_link_over_threshold", check="link_flapping", port="1") == 3


def test_counted_errors_are_mentioned_and_change_no_verdict(tmp_path, start_exporter):
    machine, log = Machine(tmp_path), tmp_path / "job.log"
    log.touch()
    exporter = start_exporter(following(log), sysfs=machine.sysfs)
    memlock = says("WARN Call to ibv_reg_mr failed with error Cannot allocate memory")
    append(log, lines(nccl(12, 129, hca="mlx5_1"), memlock))
    for counter in "mlx_cqe_errors_total", "mlx_setup_failures_total":
        exporter.wait_for_total(counter, 1)
    ask = MLX_EXPORTER, "doctor", "--url", exporter.address, "--fail-on=warning"

    text, answer = (
        " ".join(run_forked(*ask).stdout.split()),
        run_forked(*ask, "--format=json").stdout,
    )

    assert text.startswith("Healthy")
    assert "A log has retry_exc_err on mlx5_1," in text
    assert "A log has reg_mr_failed ENOMEM," in text
    assert (json.loads(answer)["verdict"], checks(answer)) == ("ok", {"logged_errors": "info"})


def test_what_is_no_exporter_gives_no_verdict(webhook):
    for url, words in (webhook.url, "answered 501"), ("file:///etc/hostname", "give one such as"):
        assert words in run_forked(MLX_EXPORTER, "doctor", "--url", url, status=2).stderr
