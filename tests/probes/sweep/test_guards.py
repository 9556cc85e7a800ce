"""What a sweep's requests cannot make a responder do."""

import json

from tests.probes.asking import START, post, signed, stranger
from tests.probes.sweep.rack import not_good

WORKLOAD = {"test": "write_bw", "size": 8}


def connect(peer, **keys):
    request = {"type": "connect", "run": "01", "peer": peer, "timeout": 30, "workload": WORKLOAD}
    return request | {"endpoint": {"device": "mlx5_0"}} | keys


def ask(host, request):
    return post(host.exporter, *signed(host.exporter, request))


def test_no_client_starts_but_within_bounds_and_towards_a_responder_that_agreed(rack):
    host, closed, willing = rack.build(3, rails=2)
    closed.responder["allow_sweep"] = False
    host.exporter.config["devices"] = {"exclude": ["mlx5_1"]}
    rack.start()
    agreement = {"run": "01", "tcp_port": 1, "end": {"device": "mlx5_0", "port": 1}}

    with stranger(200, agreement) as impostor:
        assert "not signed with the secret" in ask(host, connect(impostor))[1]
    assert "allow_sweep is off" in ask(host, connect(closed.name))[1]
    assert ask(closed, connect(willing.name))[0] == 403
    assert ask(closed, START | {"run": "01"})[0] == 403
    assert post(host.exporter, json.dumps(connect(willing.name)), {})[0] == 401
    for words, keys in {
        "max_duration": {"workload": WORKLOAD | {"seconds": 31}, "timeout": 60},
        "allow_gpu": {"endpoint": {"device": "mlx5_0", "cuda_device": 0}},
        "is excluded": {"endpoint": {"device": "mlx5_1"}},
        "endpoint.device": {"endpoint": {"device": "mlx5_*"}},
        "unknown field": {"command": "true"},
        "$.peer": {"peer": "-x"},
        "no valid port": {"peer": "127.0.0.1:99999"},
        "no subnet": {"gid_subnet": "x"},
    }.items():
        status, text = ask(host, connect(willing.name) | keys)
        assert (status in (400, 422), words in text) == (True, True), text
    ask(host, {"type": "finish", "run": "02"})
    assert ask(host, connect(willing.name, run="02"))[0] == 409
    assert host.calls == closed.calls == willing.calls == []

    assert "bandwidth_bytes_per_second" in ask(host, connect(willing.name))[1]


def test_an_older_responder_and_an_impostor_are_untested(rack):
    rack.build(2)
    rack.start()
    # As the first release answers a request that it does not know.
    complaint = {"message": "Invalid value 'describe' - at `$.type`"}
    ports = {"exporter": "x", "offers": [{"end": {"device": "mlx5_0", "port": 1}}]}

    with stranger(400, complaint) as older, stranger(200, ports) as impostor:
        reasons = not_good(rack.sweep("--hosts", f"{older},{impostor}"), "explanation")

    why = (
        "it refused: its answer is not signed with the secret; "
        "if its exporter is too old, upgrade it"
    )
    assert reasons == {(older, "mlx5_0"): why, (impostor, "mlx5_0"): why}
