"""The responder of a running exporter, with the stand-in for perftest."""

import asyncio
import json
import select
import signal
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import msgspec
import pytest

from mlx_exporter.probes.client import PeerRefusedError, ResponderClient
from mlx_exporter.probes.protocol import PATH, Authenticator, Credentials, Start, Started, sign
from tests.probes.asking import SECRET, START, post, signed, stranger
from tests.probes.rig import probe
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run_forked
from tests.support.waiting import wait_for


@pytest.fixture
def secret_file(tmp_path):
    (tmp_path / "secret").write_bytes(SECRET + b"\n")
    return tmp_path / "secret"


@pytest.fixture
def start_responder(rig, secret_file, start_exporter, responder_ports):
    def start(config=None, **keys):
        responder = {"enabled": True, "skip_when_busy": False, **responder_ports(), **keys}
        peers = {"secret_file": str(secret_file)}
        config = {"peers": peers, "responder": responder, **(config or {})}
        return start_exporter(config, sysfs=rig.sysfs, env=rig.env)

    rig.play(version="6.29")
    return start


def changed(part, **keys):
    return {**START, part: START[part] | keys}


def probe_command(rig, address, secret_file):
    flags = "--device=mlx5_0", "--peer-device=mlx5_1", "--min-line-rate-ratio=0", "--format=json"
    command = MLX_EXPORTER, "probe", "--path.sysfs", rig.sysfs, "--secret-file", secret_file
    return [*command, *flags, "--peer", address]


def probe_of(rig, address, secret_file, status):
    return json.loads(run_forked(*probe_command(rig, address, secret_file), status=status).stdout)


def test_a_peer_is_served_at_the_address_it_reached_and_within_the_port_range(
    rig, start_responder, secret_file
):
    exporter = start_responder()
    secret_file.write_bytes(b"\xef\xbb\xbf" + SECRET + b"\r\n")  # As another editor saves it.

    result = probe_of(rig, exporter.address, secret_file, 0)

    assert (result["bandwidth_bytes_per_second"], result["far"]["device"]) == (30e6, "mlx5_1")
    server = rig.calls[0]["arguments"]
    assert {"--bind_source_ip=127.0.0.1", str(exporter.config["responder"]["first_port"])} <= set(
        server
    )
    assert rig.survivors == []


def test_guards_start_nothing_and_say_why(rig, start_responder):
    exporter = start_responder({"devices": {"exclude": ["mlx5_0"]}})
    good_body, good_headers = signed(exporter, START)
    answers = {
        "not signed": (401, post(exporter, good_body, {})),
        "secrets differ": (401, post(exporter, *signed(exporter, START, b"another long secret"))),
        "signature is wrong": (401, post(exporter, good_body + b" ", good_headers)),
        "Too Large": (413, post(exporter, *signed(exporter, b" " * 1_000_000))),
    }
    for words, status, request in (
        ("<= 8388608", 400, changed("workload", size=2**30)),
        ("Invalid enum", 400, changed("workload", test="atomic_bw")),
        ("max_duration", 400, changed("workload", seconds=31)),
        ("unknown field", 400, {**START, "command": "true"}),
        ("endpoint.device", 400, changed("endpoint", device="--help")),
        ("allow_gpu", 400, changed("endpoint", cuda_device=0)),
        ("malformed", 400, b"x"),
        ("is excluded", 422, changed("endpoint", device="mlx5_0")),
        ("no RDMA device", 422, changed("endpoint", device="mlx5_9")),
        ("no such run", 404, {"type": "finish", "run": "00"}),
    ):
        answers[words] = status, post(exporter, *signed(exporter, request))

    for words, (expected, (status, text)) in answers.items():
        assert (status, words.lower() in text.lower()) == (expected, True), text
    assert rig.calls == []
    assert exporter.scrape().value("mlx_responder_requests_total", code="401") == 3


def test_one_run_at_a_time_no_replay_and_a_rate_limit(rig, start_responder, secret_file):
    exporter = start_responder(max_runs_per_hour=1)
    request = signed(exporter, START)
    status, text = post(exporter, *request)
    assert status == 200

    assert post(exporter, *signed(exporter, START))[0] == 409
    assert probe_of(rig, exporter.address, secret_file, 0)["reason"] == "peer_busy"
    run_forked(*probe_command(rig, exporter.address, secret_file), "--fail-on-skip", status=1)
    finish = {"type": "finish", "run": json.loads(text)["run"]}
    assert (post(exporter, *signed(exporter, finish))[0], rig.survivors) == (200, [])
    assert post(exporter, *request)[0] == 401
    assert post(exporter, *signed(exporter, START))[0] == 429
    assert post(exporter.restart(), *request)[0] == 401
    assert len(rig.calls) == 1


def test_a_challenge_expires(monkeypatch):
    authenticator = Authenticator(SECRET)
    challenge, later = authenticator.challenge(), time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)

    assert "expired" in authenticator.refusal(challenge, sign(SECRET, challenge, b"{}"), b"{}")


@pytest.mark.parametrize("ending", ["deadline", "stop", "kill"])
def test_a_server_whose_client_never_comes_does_not_stay(rig, start_responder, ending):
    exporter = start_responder(timeout="4s" if ending == "deadline" else "1h")
    assert post(exporter, *signed(exporter, START))[0] == 200

    if ending != "deadline":
        getattr(exporter, ending)()

    wait_for(lambda: not rig.survivors, "the server to end")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["server", "client"])
def test_an_interrupted_probe_frees_its_peer(rig, start_responder, secret_file, number, moment):
    exporter = start_responder(timeout="1h")
    delay = 1 if moment == "server" else 0  # The signal comes before the responder's answer.
    rig.play(client={"hang": True}, server={"hang": True, "delay": delay})

    with subprocess.Popen(probe_command(rig, exporter.address, secret_file)) as process:
        wait_for(lambda: moment in [call["role"] for call in rig.calls])
        process.send_signal(number)

    assert process.returncode == 128 + number
    wait_for(lambda: not rig.survivors, "the server to end")


def test_a_busy_host_says_so(rig, start_responder):
    exporter = start_responder({"busy": {"cpu_ratio": 0}}, skip_when_busy=True)
    body, headers = signed(exporter, START)
    with closing(HTTPConnection(exporter.address, timeout=60)) as connection:
        connection.request("POST", PATH, body, headers)
        while not select.select([connection.sock], [], [], 0)[0]:
            pass  # This is the load.
        response = connection.getresponse()

        assert (response.status, b"cpu_busy" in response.read(), rig.calls) == (409, True, [])


def test_the_clients_failures_name_their_cause(rig, start_responder, start_exporter, secret_file):
    responder, plain = start_responder(), start_exporter()
    rig.play("4.5-0.17/fail-write_bw-bad-gid-index", server={"listen": False, "exit": 1})

    def diagnosis(exporter):
        result = probe_of(rig, exporter.address, secret_file, 1)
        return result["reason"], result["explanation"].replace(exporter.address, "PEER")

    reason, explanation = diagnosis(responder)
    assert (reason, explanation[:27]) == ("no_usable_gid", "on PEER, the two ends' GIDs")
    assert diagnosis(plain) == ("refused_by_peer", "PEER refused: its responder is not enabled")
    secret_file.write_text("not the peer's secret")
    assert "secrets differ" in diagnosis(responder)[1]
    plain.stop()
    assert diagnosis(plain) == ("peer_unreachable", "cannot reach PEER: Connection refused")


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        (200, {"run": "01", "tcp_port": 1, "end": {"device": "mlx5_1", "port": 1}}),
        (409, {"message": "busy: a test is running"}),
        (422, {"message": "its port is not active", "reason": "port_down"}),
    ],
)
def test_an_unsigned_answer_is_not_believed(rig, secret_file, status, answer):
    rig.play()

    with stranger(status, answer) as address:
        result = probe_of(rig, address, secret_file, 1)

    assert (result["reason"], rig.calls) == ("refused_by_peer", [])
    assert result["explanation"].endswith("if its exporter is too old, upgrade it")


@pytest.mark.parametrize(
    ("peers", "why"),
    [
        ("{}", "set peers.secret_file"),
        ("{secret_file: absent}", "No such"),
        ("{secret_file: short}", "fewer"),
    ],
)
def test_it_refuses_to_start_without_a_good_secret(tmp_path, peers, why):
    (tmp_path / "short").write_text("password\n")
    (tmp_path / "c.yml").write_text(f"logs: []\nresponder: {{enabled: true}}\npeers: {peers}")
    flags = "--config.file=c.yml", "--web.listen-address=127.0.0.1:0"

    assert why in run_forked(MLX_EXPORTER, *flags, status=2, cwd=tmp_path).stderr


def test_a_request_has_new_keys_only_where_they_are_set():
    plain, classed = probe(), probe(traffic_class=106)

    assert json.loads(msgspec.json.encode(Start(plain.workload, plain.far))) == {
        "type": "start",
        "workload": {"test": "write_bw", "size": 65536, "queue_pairs": 4},
        "endpoint": {"device": "mlx5_0"},
    }
    assert b'"traffic_class":106' in msgspec.json.encode(classed.workload)


def test_a_class_out_of_range_or_a_key_that_the_responder_lacks_is_refused(rig, start_responder):
    exporter = start_responder()
    for key, value in ("traffic_class", 256), ("service_level", 16), ("service_level", -1):
        status, text = post(exporter, *signed(exporter, changed("workload", **{key: value})))
        assert (status, key in text) == (400, True)

    client = ResponderClient(exporter.address, Credentials(SECRET))
    with pytest.raises(PeerRefusedError, match="too old for colour; upgrade it"):
        asyncio.run(client.ask(changed("workload", colour=1), Started, 60))
    assert rig.calls == []
