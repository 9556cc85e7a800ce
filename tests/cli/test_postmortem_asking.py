"""`postmortem --job` and `--exporters`, with stand-ins for Slurm and simulated exporters."""

import json
import os
import socket
import time
from contextlib import closing

import pytest

from mlx_exporter.cli import postmortem, remote
from mlx_exporter.cli.arguments import parse
from mlx_exporter.cli.postmortem.answers import Answers
from mlx_exporter.health.reporting import report_of
from tests.cli.test_ticket import Cabled
from tests.postmortem.logs import address, at, timed_out
from tests.support.exporter import MLX_EXPORTER, ForkedExporter
from tests.support.simulated_exporters import hanging, reporting, response, serving
from tests.support.slurm import answering, record
from tests.support.tools import run, tool
from tests.web.certificates import Authority
from tests.web.passwords import hashed


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with closing(Cabled(tmp_path_factory.mktemp("host"))) as host:
        host.flap(1)
        return report_of("gpu003", host.health())


@pytest.fixture
def gather(tmp_path, monkeypatch):
    """Gives what the command hands to the judge. Every name leads to this machine."""
    seen, judge, resolve = [], postmortem.judge, socket.getaddrinfo
    monkeypatch.setattr(postmortem, "judge", lambda *given: seen.append(given[0]) or judge(*given))
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def gather(*words):
        assert postmortem.run(parse(["postmortem", *map(str, words)])) == 0
        return seen.pop()

    return gather


@pytest.fixture
def job(tmp_path, gather, report):
    """Judges job 7, whose nodes share one exporter."""
    requests = []

    def job(*words, text=None, **keys):
        answering(tmp_path, "scontrol", {"*7": text or record(**{"uid": os.geteuid()} | keys)})
        return gather("--job", 7, "--exporters", exporter.replace("127.0.0.1", "{node}"), *words)

    job.requests = requests
    with serving(lambda own: requests.append(own) or reporting(report)(own)) as (exporter,):
        yield job


def test_each_answer_is_evidence_of_its_own_host_or_an_omission(gather, report, capsys):
    bad = [
        response(b"", 404),
        response(b"[" * 100_000),
        response(b" " * (4 * 2**20 + 1)),
        b"no HTTP\r\n\r\n",
        response(b"{}")[:-1],
        b"HTTP/1.1 302 X\r\nLocation: /\r\n\r\n",
    ]
    good = reporting(report), reporting(report, host="other")
    with serving(*good, *(lambda _, own=own: own for own in bad)) as addresses:
        named = addresses[1].replace("127.0.0.1", "n2")
        logs = gather(
            "--exporters", f"http://{addresses[0]}/,{named}", "--exporters", ",".join(addresses[2:])
        )

    drops = [(e.host, e.file, e.is_system) for e in logs.evidence if e.kind == "port_down"]
    assert drops == [("n2", f"http://{named}", True), ("gpu003", f"http://{addresses[0]}", True)]
    assert [e.line for e in logs.evidence if e.host == "n2"] == [1, 2, 3, 4, 5]
    assert (logs.answered, logs.files) == ({"gpu003", "n2"}, [])
    assert ("192.0.2.1", ["n2", "other"]) in logs.hosts
    assert all(own in str(logs.omissions) for own in addresses[2:])
    assert "Asking 8 exporters" in capsys.readouterr().err


@pytest.mark.parametrize("own_name", ["n2", "ip-192-0-2-1"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_host_that_is_given_by_name_and_by_address_is_one_host(
    tmp_path, gather, report, capsys, own_name, order
):
    def verdict(*exporters):
        logs = gather(tmp_path / "job.out", "--exporters", ",".join(exporters))
        drops = [own.host for own in logs.evidence if own.kind == "port_down"]
        return capsys.readouterr().out.splitlines()[0], logs.answered, drops

    lines = "\n".join([timed_out(1, 2, "mlx5_0"), timed_out(3, 2, "mlx5_0")])
    (tmp_path / "job.out").write_text(lines.replace(f"{at(30):%F %T}", time.strftime("%F %T")))
    answer = reporting(report, host=own_name, time=report.time, addresses=(address(2),))
    with serving(answer) as (exporter,):
        named = exporter.replace("127.0.0.1", "n2")
        alone, twice = verdict(named), verdict(*[named, exporter][::order])

    assert alone[0].startswith("Drain n2")
    assert twice == alone


def test_a_host_that_answers_under_another_entry_is_not_silent(gather, report):
    with serving(reporting(report, host="n2")) as (exporter,), socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        logs = gather("--exporters", f"n2:{unused.getsockname()[1]},{exporter}")

    assert (logs.answered, [e for e in logs.evidence if e.kind == "silent"]) == ({"n2"}, [])


def test_silent_exporters_share_one_deadline(gather, monkeypatch):
    monkeypatch.setattr(remote, "_SECONDS_FOR_MANY", 0.2)
    with serving(*[hanging] * 50) as addresses, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        logs = gather("--exporters", ",".join([*addresses, f"n9:{unused.getsockname()[1]}"]))

    assert [item.kind for item in logs.evidence] == ["silent"] * 51
    assert (logs.evidence[-1].code, logs.evidence[0].host, logs.omissions) == ("timeout", "n9", [])


def test_all_answers_together_have_a_limit(gather, report, monkeypatch):
    monkeypatch.setattr(remote, "_MAX_BYTES_IN_ALL", 3 * len(reporting(report)(b"")))
    with serving(*[reporting(report)] * 4) as addresses:
        (omission,) = gather("--exporters", ",".join(addresses)).omissions

    assert "the answers came to over" in omission.why


def test_more_exporters_than_open_files_are_all_asked(report):
    with serving(*(reporting(report, host=f"n{n}") for n in range(150))) as addresses:
        words = "postmortem", "--write-answers", "--exporters", ",".join(addresses)
        limited = tool("prlimit"), "--nofile=100", MLX_EXPORTER
        done = run(*limited, *words, encoding="latin-1", errors="surrogateescape")

    assert [n for n in range(150) if f"n{n}" not in done.stdout] == []


def test_a_real_exporter_with_tls_and_a_password(tmp_path, gather, start_server, monkeypatch):
    authority, file = Authority(tmp_path / "ca"), tmp_path / "web.yml"
    users = {"alice": hashed("right")}
    file.write_text(
        json.dumps({"tls_server_config": authority.issue("n1"), "basic_auth_users": users})
    )

    class TlsExporter(ForkedExporter):
        tls = authority.client()

    exporter = start_server(TlsExporter, {"hostname": "n1"}, args=["--web.config.file", file])
    words, credentials = ("--exporters", f"https://{exporter.address}"), tmp_path / "credentials"

    assert "SSL_CERT_FILE" in gather(*words).omissions[0].why
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    assert "--credentials-file" in gather(*words).omissions[0].why
    credentials.write_text("alice:wrong")
    assert (
        "refused the password" in gather(*words, "--credentials-file", credentials).omissions[0].why
    )
    credentials.write_text("alice:right")
    assert gather(*words, "--credentials-file", credentials).answered == {"n1"}


def test_a_job_gives_its_output_its_end_and_its_nodes_answers(tmp_path, job):
    for name in "hosts.out", "job.err", "more.log":
        (tmp_path / name).write_text(timed_out(1, 2))
    out, err = tmp_path / "hosts.out", tmp_path / "job.err"

    logs = job(err, tmp_path / "more.log", out=out, err=err, state="NODE_FAIL FailedNode=n2")

    assert logs.files == [str(out), str(err), str(tmp_path / "more.log")]
    assert (logs.job.ids, logs.job.nodes, logs.answered) == (("7",), ("n1", "n2"), {"n1", "n2"})
    assert [(e.kind, e.code, e.host, e.number) for e in logs.evidence if e.file == "scontrol"] == [
        ("launcher", "slurm", None, None),
        ("node_failure", "node_failure", "n2", 7),
        ("cancelled", "node failure", None, 7),
    ]
    answers = Answers(logs.job, evidence=[e for e in logs.evidence if e.file.startswith("http")])
    assert [e.kind for e in Answers.unpacked(answers.packed()).evidence if e.time][:1] == ["boot"]


def test_a_drop_that_no_log_mentions_decides_the_verdict(tmp_path, capsys, gather):
    with closing(Cabled(tmp_path)) as host:
        host.flap(1)
        report = report_of("gpu003", host.health())
    # The drop was in the last minute, whatever that exporter's clock says.
    lines = timed_out(1, 2, "mlx5_0"), timed_out(3, 2, "mlx5_0")
    now = time.strftime("%F %T")
    (tmp_path / "job.out").write_text("\n".join(lines).replace(f"{at(30):%F %T}", now))

    with serving(reporting(report, time=report.time, addresses=(address(2),))) as (exporter,):
        gather(tmp_path / "job.out", "--exporters", exporter)

    headline = capsys.readouterr().out.splitlines()[0]
    assert headline.startswith("Drain gpu003")
    assert "mlx5_0 (leaf12 port 17, cable SN123)" in headline


def test_only_regular_files_of_the_jobs_user_are_read(tmp_path, job):
    (secret := tmp_path / "secret").write_text(timed_out(1, 2))
    (link := tmp_path / "link").symlink_to(secret)
    os.mkfifo(fifo := tmp_path / "fifo")

    for path, why in (
        (link, "does not belong"),
        (fifo, "not a regular"),
        (tmp_path, "not a regular"),
        (tmp_path / "gone", "cannot be read"),
    ):
        logs = job(out=path, uid=os.geteuid() + 1)
        assert (logs.files, [own.name for own in logs.omissions]) == ([], [str(path)])
        assert why in logs.omissions[0].why
    assert job(secret, out=link, uid=os.geteuid() + 1).omissions == []


def test_no_password_goes_to_a_host_that_a_jobs_name_supplied(tmp_path, job):
    (credentials := tmp_path / "credentials").write_text("alice:right")
    fake = record(nodes="elsewhere").partition("\n")[2] + "JobId=8 ArrayJobId=7 ArrayTaskId=2 "

    job("--credentials-file", credentials, text=record(task="7_1", name=f"x\n{fake}"))
    job("--credentials-file", credentials, nodes="n1")

    assert [b"Authorization" in request for request in job.requests] == [False, True]


def test_nodes_that_cannot_be_asked_are_an_omission(job):
    assert "no host names" in str(job(nodes="127.0.0.[11-13]").omissions)


def test_a_completing_jobs_nodes_come_from_the_epilogs_environment(job, monkeypatch):
    keys = {"state": "COMPLETING Reason=None", "nodes": "n1"}
    assert "still completing" in str(job(**keys).omissions)

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-3]")

    assert job(**keys).answered == {"n1", "n2", "n3"}


def test_what_was_skipped_is_an_omission_unless_nothing_is_lost(tmp_path, gather):
    (tmp_path / "a.out").write_text(timed_out(1, 2))
    (tmp_path / "again").symlink_to("a.out")
    (tmp_path / "folder").symlink_to(".")
    (tmp_path / "logs.zip").write_bytes(b"PK\3\4")
    os.mkfifo(tmp_path / "fifo")

    assert [own.name for own in gather(tmp_path).omissions] == [str(tmp_path / "logs.zip")]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--job", "7"], "scontrol: it is not on PATH"),
        (["--exporters", ""], "the list is empty"),
        (["--exporters", "{node}"], "give --job too"),
    ],
)
def test_what_cannot_be_asked_is_an_error(tmp_path, words, error):
    assert error in run(MLX_EXPORTER, "postmortem", *words, env={"PATH": tmp_path}, status=2).stderr
