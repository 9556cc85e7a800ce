import pytest

from mlx_exporter.config.load import load
from mlx_exporter.config.logs import FileLog, JobsLog, KmsgLog
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError, Duration

GOOD = """\
# Job logs.
logs:
  - name: jobs
    type: file
    paths: ["/var/log/jobs/*.log"]

    poll_interval: 1m30s
"""
PARSED = Config(logs=(FileLog("jobs", ("/var/log/jobs/*.log",), poll_interval=Duration(90)),))


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "mlx.yml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, Config)

    return read


@pytest.mark.parametrize(
    "content",
    [GOOD, GOOD.replace("\n", "\r\n"), "\ufeff" + GOOD, GOOD.encode("utf-16"), GOOD.rstrip()],
    ids=["plain", "crlf", "bom", "utf-16", "no-final-newline"],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == PARSED


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n", "logs:\nprobes:\n"])
def test_without_entries_the_kernel_log_is_read_and_nothing_is_probed(read, content):
    config = read(content)

    assert (config.logs, config.probes) == ((KmsgLog("kernel"), JobsLog("jobs")), ())


def test_keys_and_choices_may_be_in_any_case_and_names_keep_theirs(read):
    config = read("LOGS: [{Name: Jobs, Type: FILE, paths: [/A], Scope: Central}]")

    assert config.logs == (FileLog("Jobs", ("/A",), scope="central"),)


def test_an_empty_list_of_logs_reads_none(read):
    assert read("logs: []").logs == ()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("profile: lean", "profile: unknown key here; it belongs under collectors"),
        ("web: {state_dir: /x}", "it belongs at the top level"),
        ("web: {basic_auth_users: {}}", "it belongs in the file of --web.config.file"),
        ("paths: [x]", "it belongs under logs"),
        ("log: []", ":1: log: unknown key; did you mean 'logs'?"),
        ("logs: []\nLogs: []", ": Logs: unknown key; did you mean 'logs'?"),
        (GOOD.replace("paths", "path"), ":5: logs[0].path: unknown key; did you mean 'paths'?"),
        (GOOD + "    zzz: 1\n", ":8: logs[0].zzz: unknown key; use one of name, paths,"),
        (GOOD + "    name: again\n", ":8: the key 'name' is repeated; keep one"),
        (GOOD.replace("file", "fiel"), ":4: logs[0].type: 'fiel' is not allowed; did you mean"),
        (GOOD + "    start_at: top\n", "start_at: 'top' is not allowed; use one of beginning, end"),
        (GOOD.replace("1m30s", "90"), ":7: logs[0].poll_interval: 90 is not a duration; give it"),
        (GOOD.replace("1m30s", "0s"), "poll_interval: a duration must be above zero"),
        (GOOD.replace("jobs\n", "no\n"), ":3: logs[0].name: False is not allowed; write a name"),
        ("logs: [{name: a, type: file, paths: /a}]", "'/a' is not allowed; write a list of globs"),
        ("logs: [{name: a, type: file, paths: []}]", "[] is not allowed; write a list of globs"),
        ("logs: [{name: a, type: file}]", "logs[0]: the key 'paths' is missing; add it: a list"),
        (
            "logs: [{name: a}]",
            "logs[0]: the key 'type' is missing; add it: one of kmsg, file, journal",
        ),
        ("logs: [kernel]", "logs[0]: 'kernel' is not allowed; write a mapping"),
        ("logs: [{name: a, type: kmsg}, {name: a, type: kmsg}]", "have the name 'a'; change one"),
        ("logs: [{name: a, type: kmsg}, {name: b, type: kmsg}]", "count everything twice"),
        ("max_error_series: 0", "max_error_series: 0 is not allowed; write a whole number from 1"),
        ("expect: [{pfc: '3,4'}]", "write a list of priorities, as in [3, 4], or none"),
        ("expect: [{traffic_class: 300}]", "write a whole number from 0 up to 255, or unset"),
        ("expect: [{trust: dcsp}]", "did you mean 'dscp'?"),
        ("- logs", "is not allowed; write a mapping"),
        ("1: 2", ":1: "),
        ("logs:\n\t- name: a", ":2: not valid YAML"),
        ("logs: [{name: a, type: file, paths: [*.log]}]", "quote values that hold *"),
        ("state_dir: !!python/object/apply:os.getcwd []", ":1: not valid YAML"),
        (b"state_dir: caf\xe9", "not YAML text in UTF-8"),
        ("hostname: !!bool x", "a value cannot be read"),
        ("hostname: 2020-13-45", "quote what only looks like a date"),
        ('hostname: "\\ud800"', "is not allowed"),
        ("[" * 5000, "not YAML text"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_its_fix(read, tmp_path, content, expected):
    with pytest.raises(ConfigError) as raised:
        read(content)

    assert str(raised.value).startswith(f"{tmp_path}/mlx.yml:")
    assert expected in str(raised.value)


def test_a_tilde_is_the_home_folder_in_every_path_and_nowhere_else(read, monkeypatch):
    monkeypatch.setenv("HOME", "/home/a")
    text = """
        state_dir: ~/x
        survey_file: ~/x
        survey: {node_name_map: ~/x}
        jobs: {pod_directory: ~/x}
        peers: {secret_file: ~/x, tls: {ca_file: ~/x, cert_file: ~/x, key_file: ~/x}}
        logs:
          - {name: a, type: file, paths: [~/x, ~/x/*.out]}
          - {name: b, type: kmsg, path: ~/x}
          - {name: c, type: journal, directory: ~/x}
          - {name: d, type: jobs, spool: ~/x}
    """

    assert read(text) == read(text.replace("~", "/home/a"))
    assert read("web: {notice: ~/x}").web.notice == "~/x"
    assert read("state_dir: /a/~/b").state_dir == "/a/~/b"


def test_numbers_and_booleans_may_be_quoted(read):
    config = read('max_error_series: "5000"\njobs: {enabled: "false"}')

    assert (config.max_error_series, config.jobs.enabled) == (5000, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"```yaml\n{GOOD}```\n", "line 1 is Markdown's ```"),
        ("# Ours\nstate_dir:\xa0/a\nhostname: b\n", "line 2 has the special space U\\+00A0"),
    ],
)
def test_what_came_along_from_a_web_page_is_named(read, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read(content)
