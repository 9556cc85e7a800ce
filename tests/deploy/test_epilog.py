"""The Epilog that writes a post-mortem, with a stand-in for scontrol."""

import os
import pwd
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.postmortem.logs import port_event, started, timed_out
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.simulated_exporters import response, serving
from tests.support.slurm import answering, program, record
from tests.support.tools import run, unavailable

FAILED = "\n".join([*started(1, 2), port_event(2), timed_out(1, 2), ""])
COMPLETING = "COMPLETING Reason=NonZeroExitCode"


class Node:
    def __init__(self, folder, exporter):
        self.folder, self.output = folder, folder / "my job; $(id).out"
        self.report, self.settings = Path(f"{self.output}.postmortem"), folder / "settings"
        # As an editor on Windows saves it.
        self.settings.write_text(f"\ufeffEXPORTERS={exporter}\r\nSPOOL={folder}/spool\r\n")
        self.requests, self.syslog = [], folder / "syslog"
        program(folder, "logger", f'echo "$4" >>{self.syslog}')
        self.show(record(out=self.output, state=COMPLETING))

    def show(self, text):
        answering(self.folder, "scontrol", {"*7": text})

    def end_job(self, node="n1", user="root"):
        account = pwd.getpwnam(user)
        env = {
            "MLX_PATH": f"{self.folder}:{Path(MLX_EXPORTER).parent}:/usr/bin:/bin",
            "MLX_SETTINGS": self.settings,
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_UID": str(account.pw_uid),
            "SLURM_JOB_GID": str(account.pw_gid),
            "SLURMD_NODENAME": node,
        }
        run(ROOT / "deploy" / "slurm" / "epilog-postmortem", env=env)


@pytest.fixture
def node():
    if os.geteuid():
        unavailable("an Epilog runs as root")

    def too_old(request):
        node.requests.append(request)
        return response(b"", 404)

    # pytest's own folders are closed to other users.
    with TemporaryDirectory() as folder, serving(too_old) as (exporter,):
        os.chmod(folder, 0o777)
        yield (node := Node(Path(folder), exporter))


def test_only_the_batch_host_writes_the_report_and_nothing_is_drained(node):
    node.output.write_text(FAILED)

    node.end_job("n2")
    assert not node.report.exists()
    node.end_job("n1")

    assert node.report.read_text().startswith("Drain n2")
    assert set((node.folder / "calls").read_text().splitlines()) == {"show job 7"}


def test_a_healthy_job_gets_no_report(node):
    node.output.write_text("\n".join(started(1, 2)))
    node.show(record(out=node.output, state="COMPLETING Reason=None", code="0:0"))

    node.end_job()

    assert (node.report.exists(), node.syslog.exists(), len(node.requests)) == (False, False, 1)


def test_the_task_with_its_arrays_id_gets_its_own_report_whatever_its_name(node):
    node.output.write_text(FAILED)
    (other := node.folder / "other.out").touch()
    text = f"x\n\n   StdOut={other}"
    own = record(task="7_3", out=node.output, state=COMPLETING, name=text, comment=text)
    node.show(record(70, task="7_1", out=other) + own + record(71, task="7_2", out=other))

    node.end_job()

    assert list(node.folder.glob("*.postmortem")) == [node.report]
    assert node.report.read_text().startswith("Drain n2")


def test_it_writes_as_the_jobs_user(node):
    node.output.write_text(FAILED)
    program(node.folder, "mlx-exporter", "id -un")
    node.end_job(user="nobody")
    assert (node.report.owner(), node.report.read_text()) == ("nobody", "nobody\n")

    (precious := node.folder / "precious").write_text("root's")
    node.report.unlink()
    node.report.symlink_to(precious)
    node.end_job(user="nobody")
    assert precious.read_text() == "root's"


def test_the_exporters_get_the_password_and_the_user_nothing_of_it(node):
    node.output.write_text(FAILED)
    (credentials := node.folder / "MARKER").write_text("alice:MARKER")
    with node.settings.open("a") as file:
        file.write(f"export MLX_EXPORTER_CREDENTIALS_FILE={credentials}\n")
    as_root = f'[ "$(id -u)" != 0 ] || exec {MLX_EXPORTER} "$@"'
    all_it_has = "cat - /proc/$$/environ /proc/$PPID/cmdline /proc/$$/cmdline; ls -l /proc/$$/fd"
    program(node.folder, "mlx-exporter", f"{as_root}\n{all_it_has}")

    node.end_job(user="nobody")

    got, encoded = node.report.read_bytes(), b"YWxpY2U6TUFSS0VS"
    assert (encoded in node.requests[0], b"answered 404" in got) == (True, True)
    assert (b"MARKER" in got, encoded in got) == (False, False)


@pytest.mark.parametrize(
    ("broken", "logged"),
    [
        ("scontrol", ["scontrol failed"]),
        ("mlx-exporter", ["could not spool its errors", "its user could not write a post-mortem"]),
        ("settings", []),
    ],
)
def test_it_never_fails_and_logs_what_it_could_not_do(node, broken, logged):
    node.output.write_text(FAILED)
    node.syslog.touch()
    program(node.folder, broken, "exit 126")

    node.end_job()

    assert not node.report.exists()
    assert sorted(node.syslog.read_text().splitlines()) == [
        f"job 7: {text} (status 126)" for text in logged
    ]
