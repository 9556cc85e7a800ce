"""`fleet` with simulated exporters, and stand-ins for Slurm."""

import asyncio
import json
import os
import re
import time
from contextlib import nullcontext

import msgspec
import pytest
from msgspec.structs import replace

from mlx_exporter.cli import fleet, main, remote
from mlx_exporter.runtime.http_client import addresses_of
from tests.fleet.reports import changed, finding, host, on_rails, swapped, with_card, with_episode
from tests.fleet.test_traffic import sampled
from tests.support.simulated_exporters import hanging, reporting, response, serving
from tests.support.slurm import answering, program, record


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(fleet, "_ANSWER_SECONDS", 60)
    monkeypatch.setenv("PATH", f"{tmp_path}:/bin")
    # On an error, `main` would point this process's output elsewhere.
    monkeypatch.setattr(os, "dup2", lambda *_: None)

    def run(*words):
        status = main(["fleet", *map(str, words)])
        output = capsys.readouterr()
        return status, output.out + output.err

    return run


def exporters(hosts):
    return [reporting(own.report, time=own.report.time) for own in hosts]


def test_a_host_that_fails_in_any_way_costs_one_line(run, monkeypatch):
    def reach_the_deadline_once_nine_are_done(_before, done):
        if done == 9:
            asyncio.get_running_loop().time = lambda: time.monotonic() + 60

    progress = nullcontext(reach_the_deadline_once_nine_are_done)
    monkeypatch.setattr(remote, "_progress", lambda *_, **__: progress)
    strange = msgspec.json.encode(replace(host(9).report, verdict="great"))
    bad = [
        hanging,
        *(lambda _, own=own: own for own in (response(b"", 404), response(b"{}"), b"\0")),
    ]
    with serving(*exporters(map(host, range(4))), *bad, lambda _: response(strange)) as addresses:
        hosts = ",".join([*addresses, "127.0.0.1:1"])
        status, text = run("--hosts", hosts)
        answer = json.loads(
            run("--hosts", ",".join(addresses[:1] + addresses[5:]), "--format=json")[1]
        )

    assert (status, text.splitlines()[0]) == (0, "10 hosts: 6 silent, 4 ok.")
    assert len(re.findall(r"^  127\.0\.0\.1:\d+  ", text, re.MULTILINE)) == 6
    assert ("too old, upgrade it" in text, text.count("it timed out")) == (True, 1)
    assert {own["host"]: own["verdict"] for own in answer["hosts"]} == {
        addresses[0]: "ok",
        **dict.fromkeys(addresses[5:], "silent"),
    }


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (response(b"{}")[:-1], "its answer was cut off"),
        (response(b"{}")[:20], "its answer was cut off"),
        (b"", "perhaps only one of the two uses TLS"),
        (b"\x15\x03\x03\x00\x02\x02\x50", "perhaps only one of the two uses TLS"),
    ],
)
def test_only_a_server_that_speaks_no_http_gets_the_hint_about_tls(run, answer, why):
    with serving(lambda _: answer) as (address,):
        (silent,) = json.loads(run("--hosts", address, "--format=json")[1])["hosts"]
    assert silent["reason"].endswith(why)


def test_the_exit_status_and_hosts_that_share_a_name(run):
    hosts = [
        changed(own, host="localhost")
        for own in (host(1), with_episode(host(2), 0, "port_down", 900))
    ]
    with serving(*exporters(hosts)) as (sound, critical):
        assert [run("--hosts", own)[0] for own in (sound, "127.0.0.1:1")] == [0, 2]
        status, text = run("--hosts", sound, "--hosts", critical)
    assert (status, f"  {critical}  critical port_down" in text) == (1, True)


def test_a_host_under_several_urls_counts_and_votes_once(run):
    odd = with_card(host(0, exporter_id="e1"), 0, firmware="28.36.1010")
    with serving(*exporters([odd, odd, odd, host(1), host(2)])) as addresses:
        texts = {run("--hosts", ",".join(own))[1] for own in (addresses, addresses[::-1])}
        answer = json.loads(run("--hosts", ",".join(addresses), "--format=json")[1])

    assert texts == {
        "3 hosts: 3 ok. 1 differs from its kind.\n\nDifferent\n"
        "  gpu000  firmware, mlx5_0: 28.36.1010; usual is 28.39.1002\n"
    }
    assert {own["host"] for own in answer["hosts"]} == {min(addresses[:3]), *addresses[3:]}


def test_a_host_that_is_given_by_address_too_keeps_its_name_in_slurm(run, tmp_path):
    program(tmp_path, "sinfo", "echo 'n1|drained|x [mlx-exporter 0a]'")
    with serving(*exporters([host(1, exporter_id="e1")])) as (address,):
        _, text = run("--hosts", f"{address},http://{address}/{{node}}")
    assert text.startswith("1 host: 1 ok.\n\nWaiting\n  n1  ready to resume")


def test_slurms_nodes_that_share_an_exporter_are_all_shown(run, tmp_path):
    program(tmp_path, "sinfo", "echo 'n1|idle|none'; echo 'n2|drained|x [mlx-exporter 0a]'")
    with serving(*exporters([host(1, exporter_id="e1")])) as (address,):
        _, text = run("--hosts", f"http://{address}/{{node}}")
    assert text.startswith("2 hosts: 2 ok.\n\nWaiting\n  n2  ready to resume")


def test_machines_of_one_name_are_not_one_host(run):
    hosts = [host(1, boot_id="b1", exporter_id=own) for own in ("e1", "e2", None, None)]
    with serving(*exporters(hosts)) as addresses:
        assert run("--hosts", ",".join(addresses))[1].startswith("4 hosts: ")


def test_every_hosts_file_is_read(run, tmp_path):
    with serving(*exporters([host(1), host(2)])) as addresses:
        for name, address in zip("ab", addresses, strict=True):
            (tmp_path / name).write_text(address)
        _, text = run("--hosts-file", str(tmp_path / "a"), "--hosts-file", str(tmp_path / "b"))
    assert text.startswith("2 hosts: ")


def test_expect_does_not_pin_what_the_hosts_warn_of(run):
    sound = [with_card(host(n), 0, settings={"acs": "redirect"}) for n in range(3)]
    warning = [changed(own, findings=(finding("acs_redirect", "warning"),)) for own in sound]
    with serving(*exporters([*sound, *warning])) as addresses:
        texts = [run("--hosts", ",".join(a), "--expect")[1] for a in (addresses[:3], addresses[3:])]
    assert [("acs:" in own, "mtu:" in own) for own in texts] == [(True, True), (False, True)]


def test_text_from_hosts_stays_text(run):
    evil = "\x1b[2J\x1b]0;x\x07\r\n\u202e[bold red]:smile:\x9b"
    hosts = [host(n, leaves=lambda n, card: evil + on_rails(n, card)) for n in range(12)]
    hosts[:3] = [with_episode(own, 2, "link_flapping", 600, 700, 800) for own in hosts[:3]]
    hosts[3] = changed(hosts[3], host=evil, findings=(finding(evil, evil, message=evil * 999),))
    hosts[4] = with_card(swapped(hosts[4], 0, 1), 0, firmware=evil, device=evil)
    with serving(*exporters(hosts)) as addresses:
        texts = [run("--hosts", ",".join(addresses), *flags)[1] for flags in ((), ("--expect",))]
        texts.append(run("--hosts", addresses[4], "--expect")[1])

    assert all(text.replace("\n", "").isprintable() for text in texts)
    assert ("[bold red]:smile:" in texts[0], len(texts[0]) < 4000) == (True, True)


def test_thousands_are_asked_in_rounds(run, monkeypatch):
    monkeypatch.setattr(remote, "_IN_ONE_ROUND", 3)
    with serving(*exporters(map(host, range(7)))) as addresses:
        answer = json.loads(run("--hosts", ",".join(addresses), "--format=json")[1])
    names = {own["host"]: own["name"] for own in answer["hosts"]}
    assert names == {address: f"gpu00{n}" for n, address in enumerate(addresses)}


@pytest.mark.parametrize(
    ("entry", "names"),
    [("proxy:{}/n[1-2]/", ["gpu001", "gpu002"]), ("a[1-2]:{}/n1", ["a1", "a2"])],
)
def test_only_hosts_behind_a_proxy_go_by_their_own_names(run, monkeypatch, entry, names):
    async def loopback(_name):
        return await addresses_of("127.0.0.1")

    def by_path(request):
        return exporters([host(int(request.split(b"/")[1][1:]))])[0](request)

    monkeypatch.setattr(remote, "addresses_of", loopback)
    with serving(by_path) as (address,):
        hosts = f"http://{entry.format(address.partition(':')[2])}"
        answer = json.loads(run("--hosts", hosts, "--format=json")[1])
    assert [own["name"] for own in answer["hosts"]] == names


def test_a_file_of_hosts_as_people_save_it(run, tmp_path):
    with serving(*exporters(map(host, range(3)))) as (a, b, c):
        text = f"\ufeff# rack 1\r\n\r\n{a} slots=8  # ours\r\nHTTP://{b}/metrics, {c}\r\n{a}"
        (tmp_path / "hosts").write_bytes(text.encode())
        status, text = run("--hosts-file", tmp_path / "hosts")
    assert (status, text) == (0, "3 hosts: all healthy, and none differs from its kind.\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--hosts", "gpu[9-1]"], "runs backwards"),
        (["--hosts", "gpu[1-"], "is no host or range"),
        (["--hosts", " "], "the list is empty"),
        (["--hosts", "a[1-20000],b1"], "up to 20,000 hosts"),
        (["--hosts-file", "/dev/null"], "--hosts-file: the list is empty"),
        (["--hosts-file", "/absent"], "cannot read it"),
        (["--job", "x"], "give a job's id"),
        ([], "sinfo: it is not on PATH); name them with --hosts"),
    ],
)
def test_a_bad_list_is_a_clear_error(run, words, message):
    status, text = run(*words)
    assert (status, message in text) == (2, True), text


@pytest.mark.parametrize("command", ["doctor", "ticket"])
def test_a_second_url_is_refused(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([command, "--url", "127.0.0.1:1", "--url", "127.0.0.1:2"])
    assert "mlx-exporter fleet" in capsys.readouterr().err


def test_slurm_lists_the_hosts_and_says_which_are_drained(run, tmp_path):
    rows = [
        *["n1|idle|none"] * 2,
        "n2|drained|x [mlx-exporter 0a]",
        "n3|drained|DIMM",
        "n4|idle~|none",
        "n5|down*|Not responding",
        "n6|draining|DIMM",
        "n7|down|Rebooted\x1b[2J",
    ]
    program(tmp_path, "sinfo", "\n".join(["cat <<E", *rows, "E"]))

    def by_path(request):
        return response(b"", 503) if b"/n5/" in request else exporters([host(1)])[0](request)

    with serving(by_path) as (address,):
        status, text = run("--hosts", f"http://{address}/{{node}}")
        answer = json.loads(run("--hosts", f"http://{address}/{{node}}", "--format=json")[1])

    assert (status, answer["waiting"]["out_in_slurm"]) == (0, ["n3", "n6", "n7"])
    assert [" ".join(line.split()) for line in text.splitlines() if line] == [
        "6 hosts: 1 silent, 5 ok.",
        "Waiting",
        "n2 ready to resume: nothing keeps it out any more",
        "n[3,6] drained or down in Slurm, for an admin to resume: DIMM",
        r"n7 drained or down in Slurm, for an admin to resume: Rebooted\x1b[2J",
        "Silent",
        "n5 it answered 503; in Slurm it is down",
    ]


def test_a_running_jobs_hosts_are_asked_twice(run, tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "_TRAFFIC_SECONDS", 0)
    job = record(state="RUNNING Reason=None", nodes="gpu[000-003]")
    answering(tmp_path, "scontrol", {"*7": job, "*8": record(8, nodes="gpu000")})
    growth = {(1, 2): {"out_of_sequence": 900}, (3, 2): {"packet_seq_err": 900}}
    earlier = sampled(4, growth)["earlier"]
    answers = {
        own.name.encode(): [before, own.report, own.report] for own, before in earlier.items()
    }

    def by_path(request):
        return response(msgspec.json.encode(answers[request.split(b"/")[1]].pop(0)))

    with serving(by_path) as (address,):
        running, ended = (
            run("--job", n, "--hosts", f"http://{address}/{{node}}")[1] for n in (7, 8)
        )

    assert re.search(
        r"gpu001 +likely cause: mlx5_2: misses.*\n +gpu003 +victim: mlx5_2: retr", running
    )
    assert "postmortem --job 8" in ended
