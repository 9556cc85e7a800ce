import gzip
import json
import re

import pytest

from mlx_exporter.demo.failed_job import write_failed_job
from tests.postmortem.logs import FAULT, address, port_event, started, timed_out
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run_forked

ACCUSED = f"{timed_out(1, 2)}\n{timed_out(3, 2)}\n"


def postmortem(*words, **options):
    return run_forked(MLX_EXPORTER, "postmortem", *words, **options)


def test_the_manual_shows_the_conclusion_on_the_demos_job(tmp_path):
    page = (ROOT / "docs" / "job-died.md").read_text()
    (shown,) = re.findall(
        r"\$ mlx-exporter postmortem \S*failed-job\n(.*?)\.\.\.\n", page, re.DOTALL
    )
    write_failed_job(tmp_path / "failed-job", FAULT)

    assert postmortem("failed-job", cwd=tmp_path).stdout.startswith(shown)


def test_no_logs_get_a_plain_statement(tmp_path):
    assert postmortem(tmp_path).stdout == "Cannot tell: there are no logs here\n"
    assert "gone.out" in postmortem(tmp_path / "gone.out", status=2).stderr


def test_an_unreadable_file_is_named_and_the_rest_is_judged(tmp_path):
    (tmp_path / "job.out").write_text(ACCUSED)

    done = postmortem(tmp_path / "job.out", tmp_path / "gone.out")

    assert done.stdout.startswith(f"Suspect {address(2)}")
    assert (done.stdout + done.stderr).count("gone.out") == 1


def test_a_number_that_is_no_file_suggests_a_job(tmp_path):
    assert "--job 7002_7" in postmortem("7002_7", cwd=tmp_path, status=2).stderr


def test_a_hosts_file_among_the_logs_is_read_to_its_end_in_however_many_pieces(tmp_path):
    lines = [b"# a comment\n" * 100] * 50 + [f"{address(2)} n2\n".encode()]
    (tmp_path / "hosts.gz").write_bytes(b"".join(map(gzip.compress, lines)))
    (tmp_path / "job.out").write_text(ACCUSED)

    assert postmortem(tmp_path).stdout.startswith("Suspect n2")


def test_a_hosts_file_may_be_saved_anyhow_but_must_be_one(tmp_path):
    (file := tmp_path / "names").write_text(f"\ufeff# nodes\r\n\r\n{address(2)}\tn2 # rack 1\r\n")
    assert postmortem("--hosts", file, input=ACCUSED).stdout.startswith("Suspect n2")

    file.write_text(f"\nn2 {address(2)}\n")
    assert "line 2" in postmortem("--hosts", file, input=ACCUSED, status=2).stderr


@pytest.mark.parametrize(
    ("flag", "verdict"), [("--since", "host"), ("--until", "none")], ids=["since", "until"]
)
def test_a_time_can_be_chosen(flag, verdict):
    done = postmortem("--format", "json", flag, "2026-12-24 03:00", input=ACCUSED)

    assert json.loads(done.stdout)["verdict"] == verdict


def test_the_cause_is_shown_however_many_effects_come_before_it():
    effects = [timed_out(n, n + 1) for n in range(3, 2000)]
    log = "\n".join([*effects, "srun: error: Node failure on n2\n"])

    lines = postmortem(input=log).stdout.splitlines()

    assert len(lines) <= 24
    assert any("node failure" in line and ":1998" in line for line in lines)


def test_a_files_name_stays_text(tmp_path):
    log = "\n".join([*started(1, 2), port_event(2), timed_out(1, 2), ""])
    (tmp_path / "[bold]\x1b[2J`x`.out").write_text(log)

    printed = postmortem(tmp_path).stdout

    assert "\x1b" not in printed
    assert "[bold]" in printed
