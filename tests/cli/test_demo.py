import html
import json
import re
import shlex
import signal
from functools import partial
from pathlib import Path

import pytest

from tests.support.demo import ClusterDemo, Demo
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run
from tests.support.waiting import wait_for


def test_the_three_incidents_unfold_among_traffic(start_server):
    demo = start_server(Demo)
    sent = demo.scrape().total("mlx_port_xmit_bytes_total")

    demo.wait_for_total("mlx_cqe_errors_total", 3)
    wait_for(lambda: demo.scrape().value("mlx_adapter_supported", model="ConnectX-3 Pro") == 0)

    scrape, page = demo.scrape(), demo.get("/").text
    assert scrape.sum_by("mlx_cqe_errors_total", "status", "device") == {
        ("rem_access_err", "unknown"): 1,
        ("retry_exc_err", "mlx5_3"): 2,
    }
    assert scrape.total("mlx_port_xmit_bytes_total") > sent
    assert scrape.sum_by("mlx_finding_info", "check") == {
        "unsupported_adapter": 1,
        "link_flapping": 1,
        "link_dropped": 1,
        "failed_completions": 2,
        "logged_errors": 1,
    }
    for words in "is simulated", "remote access error", "retry counter exceeded", "4.9 LTS":
        assert words in page
    assert "(leaf4 port 17, cable SIMULATED3, job 884377)" in page
    assert "<b>job 884377</b> on mlx5_0, mlx5_1, mlx5_2, mlx5_3" in page
    assert ("mlx5_1 (probably)" in page, "unnamed" in page) == (True, False)
    assert "Went down 1 time in 12h" in page
    assert "is simulated" in demo.log


def test_it_shows_a_repair_and_its_page_has_the_command_for_another(start_server):
    demo = start_server(Demo)
    page = html.unescape(demo.get("/").text)
    assert '(it was SIMULATED0), noted as "the cable was kinked". The repair has held.' in page
    assert "The host booted" not in page
    _, *arguments = shlex.split(re.search(r">(mlx-exporter repaired .*?)</code>", page)[1])

    output = run(MLX_EXPORTER, *arguments).stdout

    assert "mlx5_1: The link of port 1 went down 3 times. That is now closed." in output
    wait_for(
        lambda: not demo.scrape().total("mlx_finding_info", check="link_flapping"), "the repair"
    )
    assert demo.get("/").text.count("The repair has held.") == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_leaves_nothing_behind(tmp_path, start_server, number):
    demo = start_server(Demo, env={"TMPDIR": str(tmp_path), "HOME": str(tmp_path)})
    assert list(tmp_path.iterdir())

    assert (demo.stop(number), list(tmp_path.iterdir())) == (0, [])
    assert "Traceback" not in demo.log


def test_the_manual_shows_what_the_cluster_demo_prints_and_nothing_is_left(tmp_path):
    page = (ROOT / "docs" / "morning-review.md").read_text()
    (shown,) = re.findall(r"\$ make demo-fleet\n\.\.\.\n(.*?)\.\.\.\n```", page, re.DOTALL)
    env = {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}

    done = run(MLX_EXPORTER, "demo", "--cluster", env=env)

    notice, _, screen = done.stdout.partition("\n")
    any_port = partial(re.sub, r"127\.0\.0\.1:\d+", "ADDRESS")
    assert "are simulated" in notice
    assert any_port(screen).startswith(any_port(shown))
    assert ("Traceback" in done.stderr, list(tmp_path.iterdir())) == (False, [])


def test_a_kept_cluster_answers_its_commands_until_the_terminal_closes(tmp_path, start_server):
    demo = start_server(ClusterDemo, env={"TMPDIR": str(tmp_path), "HOME": str(tmp_path)})
    every, as_json, expect, doctor, ticket, repaired, maintenance, slow_job = demo.suggestions
    page = (ROOT / "docs" / "job-slow.md").read_text()
    (targets_file,) = re.findall(r'files: \["(.*)"\]', demo.log)
    targets = json.loads(Path(targets_file).read_text())
    (gpu017,) = (own["targets"][0] for own in targets if own["labels"]["instance"] == "gpu017")

    assert "outage of switch leaf11" in run(*every, status=1).stdout
    assert "firmware: 28.39.1002" in run(*expect).stdout
    assert "ACS" in run(*doctor).stdout
    assert "SIMULATED52" in run(*ticket).stdout
    assert f"--job 7002\n{run(*slow_job).stdout}```" in page
    assert "mlx5_2: The link of port 1 went down 3 times. That is now" in run(*repaired).stdout
    assert "Maintenance of mlx5_2/1 for 2h" in run(*maintenance).stdout
    review = json.loads(run(*as_json, status=1).stdout)
    assert (len(review["hosts"]), review["waiting"]["maintenance"]) == (32, [gpu017])
    assert [own["verdict"] for own in review["hosts"] if own["host"] == gpu017] == ["ok"]
    assert (demo.stop(signal.SIGHUP), list(tmp_path.iterdir())) == (0, [])
    assert "Traceback" not in demo.log
