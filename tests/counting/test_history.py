import json
import os
import time

import pytest

from mlx_exporter.host.addresses import canonical
from tests.logs.parse.samples import lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import append, following

PEERS = "mlx_cqe_peer_last_error_timestamp_seconds"


def blaming(number, status=12):
    return nccl(status, 129).replace("192.0.2.8", f"192.0.2.{number}")


@pytest.mark.parametrize(
    ("logged", "label"),
    [
        ("::ffff:192.0.2.8", "192.0.2.8"),
        ("fe80:0000:0000:0000:0200:5eff:fe00:53a1", "fe80::200:5eff:fe00:53a1"),
        ("fe80::1%ib0", "fe80::1"),
        ("Node7.example.org", "node7"),
        ("lid:703", "lid:703"),
    ],
)
def test_an_address_has_one_spelling(logged, label):
    assert canonical(logged) == label


def test_only_the_latest_peers_that_did_not_answer_are_named(tmp_path, start_exporter):
    exporter = start_exporter(following(tmp_path / "*.log"))
    append(tmp_path / "a.log", lines([blaming(n) for n in range(100)], blaming(200, status=10)))
    exporter.wait_for_total(ERRORS, 101)

    named = exporter.restart().scrape().sum_by(PEERS, "peer")

    assert set(named) == {f"192.0.2.{number}" for number in range(68, 100)}


def test_a_peer_is_forgotten_after_an_hour(tmp_path, start_exporter):
    append(tmp_path / "a.log", lines(blaming(1)))
    os.utime(tmp_path / "a.log", (time.time() - 3700,) * 2)

    exporter = start_exporter(following(tmp_path / "*.log", start_at="beginning"))

    assert exporter.wait_for_total(ERRORS, 1).samples(PEERS) == []


def test_the_history_holds_every_kind_and_outlives_a_crash(log, start_exporter):
    exporter = start_exporter(following(log))
    event = "2026-01-05T10:00:00Z node7 kernel: mlx5_core 0000:3b:00.0 eth0: Link down"
    append(log, lines(event, [f"secret {nccl(hca=f'd{number}')}" for number in range(150)]))
    exporter.wait_for_total(ERRORS, 150)
    append(log, lines(nccl(hca="d150")))
    exporter.wait_for_total(ERRORS, 151)
    before = exporter.get("/api/v1/faults").text

    exporter.kill()
    exporter.start()

    assert exporter.get("/api/v1/faults").text == before
    *errors, event = json.loads(before)["faults"]
    assert json.loads(exporter.get("/api/v1/errors").text)["errors"] == errors
    assert [error["device"] for error in errors] == [f"d{n}" for n in range(150, 50, -1)]
    assert [event[key] for key in ("kind", "code", "owner", "host", "time", "timestamp")] == [
        *("event", "link_down", "fabric", "node7", "2026-01-05T10:00:00+00:00", 1767607200)
    ]
    assert b"secret" not in (exporter.state_dir / "state.db").read_bytes()
