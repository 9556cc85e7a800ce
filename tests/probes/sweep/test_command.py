"""`mlx-exporter sweep`, between real exporters."""

import json
import signal
import threading

import pytest

from tests.host.trees import hanging, write_files
from tests.probes.sweep.rack import not_good
from tests.support.exporter import MLX_EXPORTER
from tests.support.surveys import link, save
from tests.support.tools import run_forked
from tests.support.waiting import wait_for
from tests.web.passwords import set_users


def test_of_eight_hosts_a_dead_adapter_and_a_slow_one_are_named_and_no_other(rack):
    hosts = rack.build(8, rails=2)
    dead, slow = hosts[2], hosts[3]
    dead.exporter.config |= save(dead.folder / "survey.json", link(1))
    rack.start()
    assert rack.report(status=0).endswith("All 16 adapters are good, after 16 tests in 4 rounds.")
    dead.set_conditions(mlx5_1="dead")
    slow.set_conditions(mlx5_1="slow")

    sweep = rack.sweep()
    done = run_forked(*rack.command("--devices", "mlx5_[1-7]"), status=1)

    assert not_good(sweep) == {(dead.name, "mlx5_1"): "bad", (slow.name, "mlx5_1"): "bad"}
    assert len(sweep["adapters"]) == 16
    clients = [call for host in hosts for call in host.calls if call["role"] == "client"]
    assert 16 < len(sweep["pairs"]) < len(clients)
    assert {pair["result"] for pair in sweep["pairs"]} == {"ok", "slow", "failed"}
    assert sweep["adapters"][5]["links"][0]["switch_port"] == "17"
    report = " ".join(done.stdout.split())
    for words in (
        f"Host mlx5_1 {hosts[0].name} 392 {hosts[1].name} 392 {dead.name} BAD",
        f"{dead.name} mlx5_1 is bad: it failed with",
        "leaf12 port 17, cable SN123",
        "12 retry_exc_err",
        f"{slow.name} mlx5_1 is bad: it was slow with",
        "200 Gb/s (50% of line rate); expected at least 360 Gb/s",
        "Not accepted: 6 good, 2 bad, 0 untested",
    ):
        assert words in report
    assert "[1/2] mlx5_1 pairs: 3 passed, 1 failed or slow" in done.stderr
    assert rack.survivors == []


def test_hosts_that_ask_for_a_password_are_swept_with_the_secret_alone(rack):
    for host in rack.build(2):
        set_users(host.exporter, prometheus="a password")
    rack.start()

    assert [host.exporter.get("/metrics").status for host in rack.hosts] == [401, 401]
    assert not_good(rack.sweep(status=0)) == {}


def test_hosts_that_cannot_take_part_say_why_and_the_rest_go_on(rack, tmp_path):
    first, _, other_secret, not_allowed, limited, strict, stopped = rack.build(7, rails=2)
    (tmp_path / "other").write_text("another secret of good length")
    other_secret.exporter.config["peers"] = {"secret_file": str(tmp_path / "other")}
    not_allowed.responder["allow_sweep"] = False
    limited.responder["max_runs_per_hour"] = 1
    strict.responder["max_duration"] = "500ms"
    rack.start()
    stopped.exporter.stop()

    sweep = rack.sweep("--hosts", first.name.replace("127.0.0.1", "localhost"))

    reasons = {host: why for (host, _), why in not_good(sweep, "explanation").items()}
    assert reasons == {
        other_secret.name: "it refused: the signature is wrong; the two hosts' secrets differ",
        not_allowed.name: "it refused: its responder.allow_sweep is off",
        limited.name: "its responder.max_runs_per_hour is reached",
        strict.name: "it refused: its max_duration is 0.5s",
        stopped.name: "it cannot be reached: Connection refused",
    }
    assert list(not_good(sweep).values()) == ["untested"] * 10
    assert len(limited.calls) == 1
    assert other_secret.calls == not_allowed.calls == strict.calls == []


def test_a_host_at_work_on_any_port_is_not_disturbed(rack):
    *_, busy = rack.build(3, rails=2)
    busy.responder["skip_when_busy"] = True
    busy.exporter.config["busy"] = {"cpu_ratio": 1}
    rack.start()
    is_over, counter = threading.Event(), busy.devices[1] / "ports/1/counters/port_xmit_data"

    def send():
        words = 0
        while not is_over.wait(0.05):
            words += 10**11
            counter.with_name("next").write_text(str(words))
            counter.with_name("next").replace(counter)

    threading.Thread(target=send).start()
    try:
        sweep = rack.sweep("--devices=mlx5_0")
    finally:
        is_over.set()

    assert (not_good(sweep), busy.calls) == ({(busy.name, "mlx5_0"): "untested"}, [])
    assert "busy" in not_good(sweep, "explanation")[busy.name, "mlx5_0"]


def test_a_host_that_dies_in_a_test_is_untested_and_its_partner_is_freed(rack):
    dying, *_ = rack.build(4)
    dying.set_conditions(mlx5_0="hung")
    rack.start()

    with rack.begin() as process:
        wait_for(lambda: dying.survivors)
        dying.exporter.kill()
        sweep = json.load(process.stdout)

    assert not_good(sweep) == {(dying.name, "mlx5_0"): "untested"}
    assert "during the sweep" in not_good(sweep, "explanation")[dying.name, "mlx5_0"]
    assert (process.returncode, rack.survivors) == (1, [])


def test_what_the_hosts_know_themselves_counts(rack):
    _, down, mute = rack.build(3, rails=3)
    down.exporter.config["expect"] = [{"devices": "mlx5_2", "rate_gbps": 800}]
    write_files(down.devices[0], {"ports/1/state": "1: DOWN"})
    rack.start()

    with hanging(mute.devices[1] / "ports/1/state"):
        sweep = rack.sweep()

    below_expect = {(host.name, "mlx5_2"): "untested" for host in rack.hosts}
    of_hosts = {(down.name, "mlx5_0"): "bad", (mute.name, "mlx5_1"): "bad"}
    assert not_good(sweep) == of_hosts | below_expect


def test_an_adapter_whose_tests_hang_is_named(rack):
    hung, *_ = rack.build(4)
    hung.set_conditions(mlx5_0="hung")
    rack.start()

    sweep = rack.sweep("--timeout=6s")

    assert (not_good(sweep), rack.survivors) == ({(hung.name, "mlx5_0"): "bad"}, [])
    assert sweep["adapters"][0]["example"]["reason"] == "timeout"


def test_an_interruption_frees_every_responder(rack):
    hosts = rack.build(4)
    for host in hosts:
        host.responder["timeout"] = "1h"
        host.set_conditions(mlx5_0="hung")
    rack.start()

    for number in signal.SIGINT, signal.SIGTERM:
        with rack.begin("--timeout=1h") as process:
            wait_for(lambda: len(rack.survivors) == 4)
            process.send_signal(number)
            sweep = json.load(process.stdout)

        assert (process.returncode, rack.survivors) == (128 + number, [])
        assert (sweep["complete"], len(not_good(sweep))) == (False, 4)


def test_latency_and_gpu_memory(rack):
    hosts = rack.build(3, rails=2)
    for host in hosts[:2]:
        host.responder["allow_gpu"] = True
    rack.start()
    command = [word for word in rack.command() if word != "--duration=1s"]

    done = run_forked(*command, "--test=read_lat", "--cuda-device=2,3", status=1)

    assert "from GPU memory: each good adapter's mean latency in us" in done.stdout
    assert "its allow_gpu is off" in done.stdout
    assert "4 good" in done.stdout
    for call in hosts[0].calls:
        gpu = {"mlx5_0": 2, "mlx5_1": 3}[call["arguments"][1]]
        assert f"--use_cuda={gpu}" in call["arguments"]


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (["--hosts=gpu[01-16"], "--hosts: 'gpu[01-16' is no host"),
        ([], "give --secret-file"),
        (["--devices=mlx5_[0-11]"], "brackets stand for one character"),
        (["--duration=1m", "--timeout=30s"], "raise timeout"),
        (["--timeout=2s"], "give at least 6s"),
        (["--cuda-dmabuf"], "give --cuda-device"),
        (["--cuda-device=0,x"], "--cuda-device: 'x' is not allowed"),
        (["--test=write_lat", "--cuda-device=0"], "cannot use GPU memory"),
    ],
)
def test_bad_usage(flags, fix):
    command = MLX_EXPORTER, "sweep", "--hosts=127.0.0.1:1,127.0.0.1:2", *flags

    assert fix in run_forked(*command, status=2).stderr
