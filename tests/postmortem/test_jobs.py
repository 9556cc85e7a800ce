"""Whole jobs: excerpts modelled on public reports, and generated ones."""

import gzip
import json
import lzma
import random
import re
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import make_postmortem
from mlx_exporter.cli import main, postmortem
from tests.postmortem.logs import kernel, port_event, started, timed_out, watchdog
from tests.support.paths import FIXTURES

INCIDENTS = sorted(path for path in (FIXTURES / "incidents").iterdir() if path.is_dir())
CAPTURES = sorted((FIXTURES / "faults").iterdir())
SCENARIOS = "flap dead xid regmr modifyqp sockets leaf".split()
OPTIONS = [
    "--seed 1",
    "--seed 2 --nccl-debug WARN --culprit 1 --rail 0 --culprit-suffix .xz",
    "--seed 3 --no-label --culprit 16 --rail 7 --job 7",
    "--seed 4 --no-label --nccl-debug WARN --culprit-suffix .bz2",
]
NOISE = [
    b"",
    b"\x1b[32mstep 12\x1b[0m | loss 2.31 \xff\xfe",
    b" 45%|####      | 45/100 [00:12<00:15,  3.6it/s]\r",
    b"UserWarning: Node failure on restart is handled by the launcher",
    b"gpu009:41:43 [0] NCCL INFO [Service thread] Connection closed by localRank 0",
    b"gpu009:41:43 [0] proxy.cc:1458 NCCL WARN [Service thread] Accept failed Resource busy",
    b"[Mon Dec 14 10:00:00 2026] audit: type=1400 apparmor=STATUS",
]


def generate(folder, scenario, options=""):
    words = "--nodes 16 --culprit 9 --gz-only " + options
    make_postmortem.main([str(folder), "--scenario", scenario, *words.split()])
    return folder


def result_of(capsys, *paths):
    capsys.readouterr()
    assert main(["postmortem", "--format", "json", *map(str, paths)]) == 0
    return json.loads(capsys.readouterr().out)


def assert_right(result, folder):
    answer, suspects = json.loads(folder.with_suffix(".json").read_text()), result["suspects"]
    named = [suspect["host"] or suspect["address"] for suspect in suspects]

    assert named == answer["suspects"] or (not named and answer.get("may_be_unsure"))
    assert answer["drain"] in (None, any(suspect["drain"] for suspect in suspects))
    assert answer.get("verdict", result["verdict"]) == result["verdict"]
    assert result["verdict"] not in answer.get("never", [])
    assert all(suspect["evidence"] for suspect in suspects)
    return answer


@pytest.mark.parametrize("folder", INCIDENTS, ids=lambda folder: folder.name)
def test_an_incident(capsys, folder):
    assert_right(result_of(capsys, folder), folder)


@pytest.mark.parametrize("folder", CAPTURES, ids=lambda folder: folder.name)
def test_a_captured_fault_of_the_network_is_not_the_jobs_own(capsys, folder):
    result = result_of(capsys, folder)

    assert result["verdict"] != "application"
    assert (result["verdict"] == "none") == folder.name.endswith("-none")


def test_a_captured_ucx_error_names_its_peer(capsys):
    assert "192.0.2.2" in result_of(capsys, FIXTURES / "faults" / "ucx-blackhole")["summary"]


def test_dshbaks_form_gives_the_same_suspect_as_a_file_for_each_host(capsys, tmp_path):
    folder = generate(tmp_path / "job", "xid")
    with (folder / "gpu001-016.dmesg").open("wb") as joined:
        for file in sorted((folder / "dmesg").iterdir()):
            host, rule = file.name.partition(".")[0], "-" * 16
            joined.write(f"{rule}\n{host}\n{rule}\n".encode() + plain(file))
            file.unlink()

    assert_right(result_of(capsys, folder), folder)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_generated_job(capsys, tmp_path, scenario, options):
    folder = generate(tmp_path / "job", scenario, options)

    assert_right(result_of(capsys, folder), folder)


def test_a_thousand_hosts_are_counted_exactly_and_fit_one_screen(capsys, tmp_path):
    folder = generate(tmp_path / "job", "flap", "--nodes 1024")
    capsys.readouterr()

    with patch.object(postmortem, "print_report", wraps=postmortem.print_report) as report:
        assert main(["postmortem", str(folder)]) == 0
    _, verdict, _ = report.call_args.args
    result = json.loads(json.dumps(verdict.as_json()))

    assert len(capsys.readouterr().out.splitlines()) <= 24
    answer = assert_right(result, folder)
    assert result["victims"] == sorted(answer["direct_victims"] + answer["second_wave"])
    assert result["consequences"]["flush"] == answer["flushes"]
    assert result["consequences"]["timeout"] == answer["watchdog_timeouts"]
    for cited in result["suspects"][0]["evidence"]:
        line = plain(Path(cited["file"])).splitlines()[cited["line"] - 1]
        assert re.search(b"port error|Link DOWN", line)


def plain(file):
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


@cache
def files_of(job):
    with TemporaryDirectory() as scratch:
        folder = job if job in INCIDENTS else generate(Path(scratch) / "job", job)
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        return {file.name.removesuffix(".gz"): plain(file) for file in files}


@pytest.fixture
def decide(capsys):
    """The verdict on files that are given in this order, without file names and line numbers."""

    def decide(files):
        with TemporaryDirectory() as folder:
            for name, data in files.items():
                Path(folder, name).write_bytes(data)
            result = result_of(capsys, *(Path(folder, name) for name in files))
        suspects = [(s["host"], s["device"], s["cause"], s["drain"]) for s in result["suspects"]]
        return result["verdict"], suspects, set(result["victims"]), result["consequences"]

    return decide


def for_any(job_strategy, **strategies):
    quick = settings(max_examples=40, suppress_health_check=["function_scoped_fixture", "too_slow"])
    return lambda test: quick(given(job=job_strategy, **strategies)(test))


ANY_JOB = st.sampled_from([*SCENARIOS, *INCIDENTS])
PACKERS = {
    "": bytes,
    ".gz": partial(gzip.compress, compresslevel=1),
    ".xz": partial(lzma.compress, preset=0),
}
_unchanged = {}


def unchanged(decide, job):
    """The verdict on a job as it is, which is the same for every example."""
    if job not in _unchanged:
        _unchanged[job] = decide(files_of(job))
    return _unchanged[job]


@for_any(ANY_JOB, rng=st.randoms(use_true_random=True))
def test_order_and_compression_do_not_matter(decide, job, rng):
    files = files_of(job)
    suffixes = {name: rng.choice([*PACKERS]) for name in rng.sample([*files], len(files))}
    packed = {name + suffix: PACKERS[suffix](files[name]) for name, suffix in suffixes.items()}

    assert decide(packed) == unchanged(decide, job)


@for_any(
    st.sampled_from(SCENARIOS),
    form=st.sampled_from(["n{}", "DGX-{:02}", "r7-c{}-gpu", "ip-10-0-3-{}", "mlx{}", "rank{:04}"]),
    numbers=st.permutations(range(17)),
)
def test_host_names_do_not_matter(decide, job, form, numbers):
    def renamed(text):
        return re.sub(r"gpu(\d{3})", lambda match: form.format(numbers[int(match[1])]), text)

    files = files_of(job)
    word, suspects, victims, consequences = unchanged(decide, job)

    assert decide({renamed(n): renamed(data.decode()).encode() for n, data in files.items()}) == (
        word,
        [(renamed(host), *rest) for host, *rest in suspects],
        set(map(renamed, victims)),
        consequences,
    )


@for_any(ANY_JOB, rng=st.randoms(use_true_random=True), end=st.sampled_from([b"\n", b"\r\n"]))
def test_noise_does_not_matter(decide, job, rng, end):
    files, noise = files_of(job), NOISE if job in SCENARIOS else NOISE[:4]

    def noisy(data):
        lines = data.splitlines()
        for _ in range(10):
            lines.insert(rng.randint(0, len(lines)), rng.choice(noise))
        return end.join([*lines, b""])

    changed = {name: noisy(data) for name, data in files.items()}
    # Beside kernel logs alone, a line of progress would be the only word of the job, and no noise.
    if not all(name.endswith(".dmesg") for name in files):
        changed["other.log"] = noisy(b"")

    assert decide(changed) == unchanged(decide, job)


DEVICE_FORMS = (
    "mlx5_{} mlx4_{} ibp{}s0 ibs{} rocep{}s0f1 roce{}s0 rxe{} rail{} fab-{}.a N{}".split()
)
# Two hosts' ports, and a netdev beside an RDMA device, which no whole job above has.
PORT_CASES = [
    [port_event(1), port_event(2, device="mlx5_0"), watchdog(0)],
    [port_event(1), port_event(2), timed_out(3, 1), timed_out(4, 2)],
    [port_event(1, device="mlx5_0"), timed_out(1, 2), timed_out(3, 2)],
    [f"n2: {kernel('mlx5_core 0000:5e:00.0 eth3: Link down', -1)}", port_event(2), timed_out(1, 2)],
]


@pytest.mark.parametrize(
    "job",
    [*SCENARIOS, *INCIDENTS, *PORT_CASES],
    ids=lambda job: job.name if isinstance(job, Path) else None,
)
def test_device_names_do_not_matter(capsys, tmp_path, job):
    """Once for each form of name, and once with the forms mixed. The numbers are shuffled."""
    is_lines = isinstance(job, list)
    files = (
        {"job.out": "\n".join([*started(1, 2, 3), *job]).encode()} if is_lines else files_of(job)
    )
    rng = random.Random(1)

    def renamed(text, names):
        return re.sub(r"\b(?:mlx5_|ibs)(\d)\b", lambda match: names[int(match[1])], text)

    def answer(names):
        for name, data in files.items():
            (tmp_path / name).write_text(renamed(data.decode(), names))
        return json.dumps(result_of(capsys, tmp_path))

    expected = answer([f"mlx5_{number}" for number in range(10)])
    for forms in (*([form] for form in DEVICE_FORMS), DEVICE_FORMS):
        names = [rng.choice(forms).format(number) for number in rng.sample(range(10), 10)]

        assert answer(names) == renamed(expected, names)
