import errno
import json
import socket
import ssl
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml

from mlx_exporter.cli.settings import read_web_config
from mlx_exporter.web.server import MAX_CONNECTIONS
from mlx_exporter.web.tls import Tls
from tests.probes.rig import Rig
from tests.support.exporter import MLX_EXPORTER, ForkedExporter
from tests.support.prometheus import Prometheus
from tests.support.tools import run_forked
from tests.web.certificates import Authority
from tests.web.passwords import basic, hashed


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "pki")


@pytest.fixture
def start_tls(tmp_path, authority, start_server):
    def start(config=None, sans=(), users=None, **options):
        keys = {
            **authority.issue("server"),
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_ca_file": "pki/ca.crt",  # Relative to the file that names it.
            "client_allowed_sans": list(sans),
        }
        web = {"tls_server_config": keys} | ({"basic_auth_users": users} if users else {})
        (tmp_path / "web.yml").write_text(yaml.safe_dump(web))

        class TlsExporter(ForkedExporter):
            tls = authority.client(authority.issue("client", "DNS:prometheus"))

        args = ["--web.config.file", tmp_path / "web.yml"]
        return start_server(TlsExporter, config, args=args, **options)

    return start


def test_prometheus_scrapes_over_mutual_tls(authority, start_tls, start_server):
    files = {"ca_file": authority.file, **authority.issue("prometheus")}

    class TlsPrometheus(Prometheus):
        def command(self):
            self.config["scrape_configs"][0] |= {"scheme": "https", "tls_config": files}
            return super().command()

    prometheus = start_server(TlsPrometheus, [start_tls()])

    assert prometheus.wait_for_series("mlx_exporter_build_info and on (instance) up == 1")


def test_a_certificate_does_not_stand_for_a_password(start_tls):
    exporter = start_tls(users={"alice": hashed("right")})

    assert exporter.get("/metrics").status == 401
    assert exporter.get("/metrics", basic("alice:right")).status == 200


def test_other_clients_are_refused(tmp_path, authority, start_tls):
    exporter = start_tls(sans=["prometheus"])
    strangers = (
        None,
        authority.client(),
        authority.client(Authority(tmp_path / "other").issue("client", "DNS:prometheus")),
        authority.client(authority.issue("laptop", "DNS:laptop")),
    )

    for exporter.tls in strangers:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            exporter.get("/metrics")

    assert "Traceback" not in exporter.log


@pytest.mark.parametrize("count", [50, 3 * MAX_CONNECTIONS])
@pytest.mark.parametrize("is_tls", [True, False])
def test_silent_and_slow_clients_block_no_scrape_and_take_no_thread(
    start_tls, start_exporter, is_tls, count
):
    exporter = start_tls() if is_tls else start_exporter()
    exporter.scrape()
    process = psutil.Process(exporter.process.pid)
    threads, descriptors = process.num_threads(), process.num_fds()
    host, port = exporter.address.split(":")

    with ExitStack() as clients:
        for number in range(count):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            if number % 2:
                client.sendall(b"\x16\x03\x01" if is_tls else b"GET /metr")

        assert "mlx_devices" in exporter.scrape().names
        assert process.num_threads() == threads
        assert process.num_fds() <= descriptors + MAX_CONNECTIONS + 5
        assert exporter.stop() == 0
    assert "Traceback" not in exporter.log


def test_a_renewed_certificate_is_taken_up(authority, start_tls):
    exporter = start_tls()
    files = authority.issue("server", "DNS:another-name")
    with pytest.raises(ssl.SSLCertVerificationError):
        exporter.get("/metrics")

    authority.issue("server")
    assert exporter.get("/metrics").status == 200
    Path(files["key_file"]).write_text("half written")
    assert exporter.get("/metrics").status == 200


def test_a_renewal_that_cannot_be_read_is_tried_again_and_logged_once(
    tmp_path, authority, monkeypatch, caplog
):
    def fail(*_args, **_keys):
        raise OSError(errno.EMFILE, "Too many open files")

    web = tmp_path / "web.yml"
    web.write_text(yaml.safe_dump({"tls_server_config": authority.issue("server")}))
    tls = Tls(read_web_config(web).tls, web)
    earlier = tls.context()
    authority.issue("server")

    with monkeypatch.context() as patch:
        patch.setattr(ssl.SSLContext, "load_cert_chain", fail)
        assert [tls.context(), tls.context()] == [earlier, earlier]

    assert caplog.text.count("Too many open files") == 1
    assert tls.context() is not earlier
    assert tls.context() is tls.context()


def test_a_peer_is_probed_over_tls(tmp_path, monkeypatch, authority, start_tls, responder_ports):
    (tmp_path / "secret").write_text("a secret of good length")
    peers = {"secret_file": str(tmp_path / "secret")}
    tls = {"ca_file": authority.file, **authority.issue("client")}
    responder = {"enabled": True, "skip_when_busy": False, **responder_ports()}
    rig = Rig(tmp_path, monkeypatch)
    monkeypatch.undo()
    rig.play()
    exporter = start_tls({"peers": peers, "responder": responder}, sysfs=rig.sysfs, env=rig.env)

    def probe(peers, status):
        entry = {
            "name": "p",
            "device": "mlx5_0",
            "peer": exporter.address,
            "min_line_rate_ratio": 0,
        }
        (tmp_path / "client.yml").write_text(yaml.safe_dump({"peers": peers, "probes": [entry]}))
        flags = "--config.file", tmp_path / "client.yml", "--path.sysfs", rig.sysfs, "--format=json"
        return json.loads(
            run_forked(MLX_EXPORTER, "probe", *flags, status=status, env=rig.env).stdout
        )

    assert probe({**peers, "tls": tls}, 0)["result"] == "ok"
    assert "TLS" in probe(peers, 1)["explanation"]


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("http_server_config: {http3: true}", "http3: unknown key"),
        ("tls_server_config: {cert_file: a, key_file: b, client_ca_file: c}", "set both"),
        ("tls_server_config: {cert_file: a, key_file: b}", "No such file"),
    ],
)
def test_what_is_not_supported_is_never_ignored(tmp_path, content, fix):
    (tmp_path / "web.yml").write_text(content)
    (tmp_path / "c.yml").write_text("logs: []\nstate_dir: state")
    flags = "--config.file=c.yml", "--web.config.file=web.yml", "--web.listen-address=127.0.0.1:0"

    assert fix in run_forked(MLX_EXPORTER, *flags, status=2, cwd=tmp_path, timeout=60).stderr
