"""What a running exporter shows of a probe that fails."""

from tests.probes.rig import CAPTURES
from tests.support.waiting import wait_for

PROBE = {"name": "p", "device": "mlx5_0", "interval": "1s", "skip_when_busy": False}


def everything_shown(rig, start_exporter, complaint):
    (rig.folder / "server.stderr").write_bytes(complaint)
    rig.play(rig.folder, server={"listen": False, "exit": 1})
    exporter = start_exporter({"probes": [PROBE]}, sysfs=rig.sysfs, env=rig.env)
    wait_for(lambda: "probe p failed" in exporter.log, "the probe")
    return [exporter.log, *(exporter.get(path).text for path in ("/", "/api/v1/health"))]


def test_a_device_that_only_perftest_cannot_see_points_to_the_drop_in(rig, start_exporter):
    complaint = (CAPTURES / "4.5-0.17/fail-write_bw-unknown-device/client.stderr").read_bytes()

    for text in everything_shown(rig, start_exporter, complaint):
        assert "is in sysfs" in text
        assert "probes.conf" in text


def test_perftests_own_words_are_not_served_or_logged(rig, start_exporter):
    for text in everything_shown(rig, start_exporter, b"words of its own\n"):
        assert "exited with 1" in text
        assert "words of its own" not in text
