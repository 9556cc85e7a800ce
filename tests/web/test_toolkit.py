"""Files that were written for the Prometheus exporter toolkit."""

import signal
import ssl
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from mlx_exporter.cli.settings import read_web_config
from mlx_exporter.config.values import ConfigError
from mlx_exporter.config.web import CIPHER_SUITES, web_warnings
from mlx_exporter.web.tls import Tls
from tests.support.exporter import ForkedExporter
from tests.support.tools import run, tool
from tests.support.waiting import wait_for
from tests.web.certificates import Authority

AES_128 = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
AES_256 = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("toolkit") / "pki")


@pytest.fixture(scope="module")
def server_files(authority):
    return authority.issue("server")


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "web.yml").write_text(content)
        return read_web_config(tmp_path / "web.yml")

    return read


@pytest.fixture
def connect(tmp_path, read, authority, server_files):
    """`connect(client, **keys)` shakes hands in memory, and gives the server's end."""

    def connect(client=None, **keys):
        web = read(yaml.safe_dump({"tls_server_config": server_files | keys}))
        server = Tls(web.tls, tmp_path / "web.yml").context()
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        ends = (
            (client or authority.client()).wrap_bio(down, up, server_hostname="127.0.0.1"),
            server.wrap_bio(up, down, server_side=True),
        )
        for end in ends * 3:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
        return ends[1]

    return connect


def tls12_client(authority, ciphers):
    client = authority.client()
    client.maximum_version = ssl.TLSVersion.TLSv1_2
    client.set_ciphers(ciphers)
    return client


@pytest.mark.parametrize("section", ["", "{}", "\n  # cert_file: a", "{cert_file: '', key_file: }"])
def test_an_empty_tls_section_means_no_tls_and_says_so(read, section):
    web = read(f"tls_server_config: {section}\nhttp_server_config:\nrate_limit:\n")

    assert web.tls is None
    assert "w: tls_server_config is empty, so there is no TLS" in web_warnings(web, "w")


def test_only_the_listed_suites_are_used(authority, connect):
    client = tls12_client(authority, f"{CIPHER_SUITES[AES_128]}:{CIPHER_SUITES[AES_256]}")

    def agreed(**keys):
        return connect(client, **keys).cipher()[0]

    assert agreed(cipher_suites=[AES_128]) == "ECDHE-ECDSA-AES128-GCM-SHA256"
    assert "AES256" in agreed(cipher_suites=[AES_256, AES_128])
    assert "AES128" in agreed(cipher_suites=[AES_256, AES_128], prefer_server_cipher_suites=False)
    with pytest.raises(ssl.SSLError, match="NO_SHARED_CIPHER"):
        agreed(cipher_suites=["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"])
    with pytest.raises(ssl.SSLError, match="UNSUPPORTED_PROTOCOL"):
        agreed(cipher_suites=["TLS_AES_128_GCM_SHA256"])


@pytest.mark.parametrize(("go_name", "openssl_name"), CIPHER_SUITES.items())
def test_each_suite_is_the_one_that_openssl_knows_by_that_name(go_name, openssl_name):
    assert run(tool("openssl"), "ciphers", "-convert", go_name).stdout.split()[-1] == openssl_name


@pytest.mark.parametrize("curve", ["CurveP384", "CurveP521"])
def test_a_curve_that_is_not_listed_is_refused(authority, connect, curve):
    client = authority.client()
    assert connect(client, curve_preferences=[curve]).version() == "TLSv1.3"

    client.set_ecdh_curve("prime256v1")
    assert connect(client, curve_preferences=[curve, "CurveP256"]).version() == "TLSv1.3"
    with pytest.raises(ssl.SSLError):
        connect(client, curve_preferences=[curve])


def test_x25519_gives_way_to_a_curve_that_every_python_can_select(authority, connect):
    client = authority.client()
    client.set_ecdh_curve("secp384r1")

    assert connect(client, curve_preferences=["X25519", "CurveP384"]).version() == "TLSv1.3"


def test_x25519_alone_is_enforced_or_refused_with_the_cure(authority, connect):
    client = authority.client()
    client.set_ecdh_curve("prime256v1")

    with pytest.raises((ssl.SSLError, ConfigError), match=r"NO_SUITABLE_KEY_SHARE|list CurveP256"):
        connect(client, curve_preferences=["X25519"])


@pytest.mark.parametrize("how", ["RequireAndVerifyClientCert", "RequireAnyClientCert"])
def test_keys_can_stand_in_the_file(authority, server_files, connect, how):
    files = server_files | {"client_ca_file": authority.file}
    keys = {key.removesuffix("_file"): Path(path).read_text() for key, path in files.items()}
    keys |= {"cert_file": None, "key_file": "", "client_auth_type": how}

    assert connect(authority.client(server_files), **keys).getpeercert()
    with pytest.raises(ssl.SSLError):
        connect(**keys)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ("min_version: TLS10", "nothing older than TLS12"),
        ("client_auth_type: RequestClientCert", "refuses no client"),
        ("client_auth_type: RequireAnyClientCert, client_ca_file: c", "RequireAndVerify"),
        ("curve_preferences: [X25519, CurveP256]", "only CurveP256"),
        ("cipher_suites: [TLS_AES_256_GCM_SHA384]", "does not limit the suites of TLS13"),
    ],
)
def test_a_setting_that_is_not_followed_to_the_letter_is_named(read, keys, warning):
    web = read(f"tls_server_config: {{cert_file: a, key_file: b, {keys}}}")

    (said,) = web_warnings(web, "web.yml")
    assert warning in said


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("tls_server_config: {min_version: TLS13}", "'cert_file' is missing"),
        ("tls_server_config: {cert_file: a, key_file: ''}", "'key_file' is missing"),
        ("tls_server_config: {cert_file: a, cert: a, key: b}", "keep one"),
        ("tls_server_config: {cert: a, key: b, client_auth_type: RequireAnyClientCert}", "both"),
        ("tls_server_config: {cert: a, key: b, max_version: TLS11}", "below TLS12"),
        ("tls_server_config: {cert: a, key: b, cipher_suites: [RC4]}", "unknown or insecure"),
        ("tls_server_config: {cert: a, key: [-----BEGIN KEY----- hunter2]}", "<PEM text>"),
        ("http_server_config: {headers: {Server: x}}", "'Server' cannot be set"),
        ("http_server_config: {headers: {X-Frame-Options: allow}}", "deny or sameorigin"),
        ('http_server_config: {headers: {X-XSS-Protection: "1\\0"}}', "ASCII text"),
        ("rate_limit: {interval: 1s}", "set burst"),
        ("rate_limit: {interval: 5, burst: 1}", "give it a unit"),
    ],
)
def test_a_setting_that_cannot_be_met_is_refused(read, content, fix):
    with pytest.raises(ConfigError) as refusal:
        read(content)

    assert fix in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_headers_and_the_rate_limit_are_applied_and_reloaded(tmp_path, start_server):
    web = tmp_path / "web.yml"
    content = """
        tls_server_config:
        http_server_config:
          http2: true
          headers:
            X-Frame-Options: DENY
            X-Content-Type-Options: nosniff
            X-XSS-Protection: 0
            Strict-Transport-Security:
            Content-Security-Policy: |
              default-src 'self';
              img-src 'none'
        rate_limit: {interval: 1h, burst: 2}
    """
    web.write_text("rate_limit: {interval: 0s}")
    exporter = start_server(ForkedExporter, args=["--web.config.file", web])
    (own_policy,) = exporter.get("/").headers.get_all("Content-Security-Policy")
    web.write_text(dedent(content))
    exporter.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "X-Frame-Options" in exporter.get("/-/healthy").headers)

    headers = exporter.get("/").headers
    assert headers.get_all("Content-Security-Policy") == [
        own_policy,
        "default-src 'self'; img-src 'none'",
    ]
    assert headers.get_all("X-Content-Type-Options") == ["nosniff"]
    assert (headers["X-Frame-Options"], headers["X-XSS-Protection"]) == ("DENY", "0")
    assert "Strict-Transport-Security" not in headers
    paths = "/metrics", "/metrics", "/-/ready"
    assert [exporter.get(path).status for path in paths] == [200, 429, 200]

    web.write_text("rate_limit: {interval: 50ms, burst: 1}")
    exporter.process.send_signal(signal.SIGHUP)
    wait_for(lambda: exporter.get("/metrics").status == 200)
