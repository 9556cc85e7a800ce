"""Folders, archives and compression, as `decode` finds its logs in them."""

import io
import os
import random
import tarfile
from importlib import import_module

import pytest

from mlx_exporter.cli import unpacking
from mlx_exporter.cli.inputs import InputFiles
from mlx_exporter.runtime.compression import BY_SUFFIX

LOG = b"a line of a log\n" * 100
NOISE = random.Random(1).randbytes(50_000)


def packed(data, suffix=".gz"):
    return import_module(BY_SUFFIX[suffix].module).compress(data)


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives each log's content, and each problem with whether it is a failure."""
    monkeypatch.chdir(tmp_path)

    def read(data=None, name="in"):
        if data is not None:
            (tmp_path / name).write_bytes(data)
        problems = []
        inputs = InputFiles(problems.append, lambda _size: None)
        logs = {log.name: b"".join(log.chunks) for log in inputs.logs(name)}
        return logs, {p.name: (p.why, p.is_failure) for p in problems}

    return read


@pytest.mark.parametrize("suffix", BY_SUFFIX)
def test_compression_is_known_by_content_at_every_level(read, suffix):
    inner = packed(tar({"./var/kern.log.1": packed(LOG, suffix), "empty": b""}), suffix)

    assert read(packed(LOG, suffix) * 2) == ({"in": LOG * 2}, {})
    assert read(packed(tar({"n1.tar": inner, "job.out": LOG}), suffix)) == (
        {"in/n1.tar/var/kern.log.1": LOG, "in/n1.tar/empty": b"", "in/job.out": LOG},
        {},
    )


def test_an_archive_of_thousands_leaves_nothing_on_disk(read, tmp_path):
    logs, problems = read(packed(tar({f"../rank{n}.log": LOG for n in range(5000)})))

    assert (len(logs), problems, os.listdir(tmp_path)) == (5000, {}, ["in"])


def test_a_folder_is_read_once_and_says_what_it_skipped(read, tmp_path):
    (folder := tmp_path / "in" / "n1").mkdir(parents=True)
    files = {"a.log": LOG, "holes.log": bytes(9000) + LOG, "core": NOISE, "lastlog": bytes(9000)}
    for name, data in {**files, "system.journal": b"LPKSHHRH"}.items():
        (folder / name).write_bytes(data)
    os.mkfifo(folder / "fifo")
    for name, target in {"0-link": "a.log", "loop": "..", "dangling": "absent"}.items():
        (folder / name).symlink_to(target)

    logs, problems = read()

    assert list(logs) == ["in/n1/a.log", "in/n1/holes.log"]
    assert {name[6:]: failed for name, (_, failed) in problems.items()} == dict.fromkeys(
        ["core", "lastlog", "system.journal", "fifo", "0-link", "loop", "dangling"], False
    )


def test_a_named_file_is_read_whatever_it_holds(read):
    assert read(NOISE) == ({"in": NOISE}, {})


@pytest.mark.parametrize("suffix", BY_SUFFIX)
def test_a_damaged_member_is_named_and_the_rest_are_read(read, suffix):
    logs, problems = read(tar({"a": LOG, "cut": packed(LOG, suffix)[:-9], "z": LOG}))

    assert (logs["in/a"], logs["in/z"]) == (LOG, LOG)
    assert {name: failed for name, (_, failed) in problems.items()} == {"in/cut": True}


def test_a_damaged_header_is_reported_and_the_rest_are_read(read):
    data = tar({"first": LOG, "second": LOG, "third": LOG}).replace(b"second", b"secXnd")

    logs, problems = read(data)

    assert list(logs) == ["in/first", "in/third"]
    assert "damaged header at byte 2,560" in problems["in"][0]


@pytest.mark.parametrize("pack", [bytes, packed])
def test_an_archive_that_is_cut_off_gives_what_it_has(read, pack):
    data = pack(tar({"a": LOG, "b": NOISE.hex().encode()}))

    logs, problems = read(data[: len(data) // 2])

    assert (logs["in/a"], problems["in/b"][1]) == (LOG, True)


def test_nesting_has_a_limit(read):
    data = LOG
    for _ in range(unpacking.MAX_LAYERS):
        data = packed(data)
    assert read(data) == ({"in": LOG}, {})

    logs, problems = read(tar({"deep": data, "next": LOG}))

    assert (list(logs), "nested" in problems["in/deep"][0]) == (["in/next"], True)


@pytest.mark.parametrize("members", [1, 200], ids=["one", "many small"])
def test_expansion_has_a_limit_for_the_whole_file(read, monkeypatch, members):
    monkeypatch.setattr(unpacking, "MAX_EXPANDED_BYTES", 2**20)
    member = packed(b"\n" * (2**26 // members), ".zst")

    logs, problems = read(packed(tar({f"{n}": member for n in range(members)})))

    assert sum(map(len, logs.values())) <= 2**21
    assert [(name, "expands past" in why) for name, (why, _) in problems.items()] == [("in", True)]


def test_a_large_log_that_compresses_as_logs_do_is_read_whole(read, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_EXPANDED_BYTES", 2**10)
    log = b"".join(b"step %d done\n" % number for number in range(200_000))

    assert read(packed(log)) == ({"in": log}, {})
