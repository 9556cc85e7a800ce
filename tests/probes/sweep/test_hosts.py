import pytest

from mlx_exporter.cli.host_lists import parse_hosts
from mlx_exporter.config.values import ConfigError
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run_forked


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[09-11,20]", ["gpu09", "gpu10", "gpu11", "gpu20"]),
        ("b,a:1, [::1]:2 ,[::1]", ["b", "a:1", "[::1]:2", "[::1]"]),
        ("\ufeffgpu1\r\n\r\ngpu2\r\n", ["gpu1", "gpu2"]),
        ("r[1-2]n[1-2].site:9", ["r1n1.site:9", "r1n2.site:9", "r2n1.site:9", "r2n2.site:9"]),
        ("192.0.2.[9-10]", ["192.0.2.9", "192.0.2.10"]),
        ("a,A,a:19683,a:1", ["a", "a:1"]),
    ],
)
def test_lists(text, hosts):
    assert parse_hosts(text, "--hosts") == hosts


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "is empty"),
        ("gpu[01-16", "is no host"),
        ("gpu[a-c]", "is no host"),
        ("a,http://b", "is no host"),
        ("a,-b", "is no host"),
        ("a,b\x1b", r"'b\\x1b' is no host"),
        ("gpu[16-01]", "backwards"),
        ("a,b:99999", "no valid port"),
        ("gpu[1-5000]", "up to 4,096"),
        ("g[1-999999]p[1-999999]", "over 4,096"),
    ],
)
def test_bad_lists(text, why):
    with pytest.raises(ConfigError, match=why):
        parse_hosts(text, "--hosts")


def test_a_sweep_needs_two_hosts():
    assert "two hosts" in run_forked(MLX_EXPORTER, "sweep", "--hosts", "gpu1,gpu1", status=2).stderr


def test_urls_can_be_ranges_too():
    urls = parse_hosts("https://n[1-2]:9/rdma,n1,http://[::1]", "--exporters", allows_urls=True)

    assert urls == ["https://n1:9/rdma", "https://n2:9/rdma", "n1", "http://[::1]"]


def test_a_url_without_a_port_is_not_the_exporters_own_port():
    given = "http://n1,n1,https://n1,http://n1:19683,n1:80"

    assert parse_hosts(given, "--hosts", allows_urls=True) == ["http://n1", "n1", "https://n1"]


def test_paths_can_be_ranges_too():
    urls = parse_hosts("http://proxy/_r/r[1,3]/gpu[09-10]/", "--hosts", allows_urls=True)

    assert urls == [f"http://proxy/_r/r{r}/gpu{n}/" for r in "13" for n in ("09", "10")]


@pytest.mark.parametrize(
    ("path", "why"),
    [("n[2-1]", "backwards"), ("n[1-", "is no host"), ("a[1-999]/b[1-999]/c[1-999]", "up to 9 ")],
)
def test_bad_paths(path, why):
    with pytest.raises(ConfigError, match=why):
        parse_hosts(f"http://proxy/{path}", "--hosts", allows_urls=True, most=9)
