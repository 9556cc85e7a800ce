"""`basic_auth_users` in a real exporter, with the clients that it has."""

from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import bcrypt
import pytest

from mlx_exporter.cli.settings import read_web_config
from mlx_exporter.config.values import ConfigError
from tests.deploy.rdma_host import RdmaHost
from tests.deploy.test_health_check import Node
from tests.deploy.test_problem_detector import PROBLEM, UNKNOWN, ask
from tests.support.exporter import MLX_EXPORTER, ForkedExporter
from tests.support.prometheus import Prometheus
from tests.support.tools import run_forked
from tests.web.passwords import basic, set_users

# With a fixed salt, since it is part of the tests' names.
HASH = bcrypt.hashpw(b"right", b"$2b$04$" + b"a" * 21 + b"e").decode()


class Guarded(ForkedExporter):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        set_users(self, alice="right", bob="his own")

    def get(self, path, headers=None):
        is_scrape = path == "/metrics" and headers is None
        return super().get(path, basic("alice:right") if is_scrape else headers)


def test_prometheus_scrapes_with_the_right_password_only(start_server):
    class TwoJobs(Prometheus):
        def command(self):
            (job,) = self.config["scrape_configs"]
            self.config["scrape_configs"] = [
                job | {"job_name": word, "basic_auth": {"username": "alice", "password": word}}
                for word in ("right", "wrong")
            ]
            return super().command()

    prometheus = start_server(TwoJobs, [start_server(Guarded)])

    assert prometheus.wait_for_series('mlx_exporter_build_info{job="right"}')
    assert prometheus.wait_for_series('up{job="wrong"} == 0')
    assert not prometheus.query('mlx_exporter_build_info{job="wrong"}')


def test_what_is_open_and_what_a_reload_changes(start_server):
    exporter = start_server(Guarded)
    assert [exporter.get(path).status for path in ("/-/healthy", "/-/ready")] == [200, 200]
    assert "/bcrypt/" not in Path(f"/proc/{exporter.process.pid}/maps").read_text()
    for path in "/", "/metrics", "/api/v1/health", "/api/v1/errors", "/-/ready/../../metrics":
        response = exporter.get(path, {})
        assert (response.status, response.headers["WWW-Authenticate"][:6]) == (401, "Basic ")

    with closing(HTTPConnection(exporter.address)) as connection:

        def status(credentials):
            connection.request("GET", "/metrics", headers=basic(credentials))
            with connection.getresponse() as response:
                return response.read() and response.status

        assert [status("alice:right"), status("alice:wrong")] == [200, 401]
        set_users(exporter, bob="new")
        exporter.reload()
        assert [status("alice:right"), status("bob:new")] == [401, 200]
        (exporter.directory / "web.yml").write_text("basic_auth_users: {alice: right}")
        exporter.reload()
        assert [status("alice:right"), status("bob:new")] == [401, 200]
        set_users(exporter)
        exporter.reload()
        assert status("anyone:at all") == 200
        assert "no password is asked for" in exporter.log
        (exporter.directory / "web.yml").write_text("")
        exporter.reload()
        assert "sets nothing" in exporter.log
        set_users(exporter, alice="back")
        exporter.reload()
        assert [status("bob:new"), status("alice:back")] == [401, 200]


def test_the_hooks_drain_on_a_verdict_and_never_on_a_refusal(start_server, tmp_path):
    host = RdmaHost(lambda **options: start_server(Guarded, **options), tmp_path / "sys")
    host.drop_link(0, times=3)
    node, credentials = Node(tmp_path), tmp_path / "credentials"
    node.settings["URL"] = host.exporter.url

    assert "401, asking for a password" in node.check(status=1)
    assert "BASIC_AUTH" in ask(host.exporter, UNKNOWN)
    ask(host.exporter, PROBLEM, BASIC_AUTH=b64encode(b"alice:right").decode())
    node.settings["export MLX_EXPORTER_CREDENTIALS_FILE"] = credentials
    credentials.write_text("alice:wrong\n")
    assert f"401, refusing the user and password in {credentials}" in node.check(status=1)
    assert node.state == "MIXED"

    credentials.write_text("\ufeff\r\n bob:his own \t\r\n \r\n")
    node.check()
    assert node.state == "MIXED+DRAIN"


@pytest.mark.parametrize(
    ("url", "file", "fix"),
    [
        ("http://alice:hunter2@127.0.0.1:1", "bare", "every user can see a password"),
        ("127.0.0.1:1", "bare", "write one line, USER:PASSWORD"),
        ("127.0.0.1:1", "utf-16", "save it as plain text"),
        ("127.0.0.1:1", "absent", "cannot read it"),
    ],
)
def test_doctor_refuses_misplaced_credentials_without_showing_them(tmp_path, url, file, fix):
    (tmp_path / "bare").write_text("hunter2\n")
    (tmp_path / "utf-16").write_text("alice:hunter2", "utf-16")

    said = run_forked(
        MLX_EXPORTER, "doctor", "--url", url, "--credentials-file", tmp_path / file, status=2
    )

    assert fix in said.stderr
    assert "hunter2" not in said.stderr


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("basic_auth_users: {alice: hunter2}", "'alice' is not a bcrypt hash"),
        ("basic_auth_users: {alice: [hunter2]}", "not a bcrypt hash"),
        ("basic_auth_users: {alice: }", "not a bcrypt hash"),
        (f"basic_auth_users: {{alice: {HASH[:-1]}}}", "not a bcrypt hash"),
        (f"basic_auth_users: {{alice: {HASH.replace('$04$', '$03$')}}}", "not a bcrypt hash"),
        (f"basic_auth_users: {{alice: {HASH[:28]}z{HASH[29:]}}}", "not a bcrypt hash"),
        (f"basic_auth_users: {{alice:{HASH}}}", "put a space"),
        (f"basic_auth_users: {{7: {HASH}}}", "quote a name"),
        ("basic_auth_users:\n  alice:hunter2", "`NAME: HASH`"),
        (f"basic_auth_users:\nalice: {HASH}", "alice: unknown key"),
        (f"basic_auth_user: {{alice: {HASH}}}", "did you mean 'basic_auth_users'"),
        (f"alice:{HASH}", "write a mapping"),
        ("basic_auth_users: {alice: *hunter2}", "quote values"),
        ("basic_auth_users:\n  alice: !hunter2", "quote values"),
    ],
)
def test_a_bad_list_of_users_is_refused_without_showing_a_secret(tmp_path, content, fix):
    (tmp_path / "web.yml").write_text(content)

    with pytest.raises(ConfigError) as refusal:
        read_web_config(tmp_path / "web.yml")

    assert fix in str(refusal.value)
    assert [secret for secret in ("hunter2", HASH[7:20]) if secret in str(refusal.value)] == []


def test_check_config_checks_the_web_file_too(tmp_path):
    config, web = tmp_path / "config.yml", tmp_path / "web.yml"
    command = MLX_EXPORTER, "check-config", config, "--web.config.file", web
    config.write_text("")

    web.write_text(f"basic_auth_users: {{alice: {HASH}}}")
    assert "Users with a password: 1" in run_forked(*command).stdout
    web.write_text("# To do")
    assert "sets nothing" in run_forked(*command).stderr
    web.write_text("basic_auth_users: {alice: hunter2}")
    assert "not a bcrypt hash" in run_forked(*command, status=2).stderr
