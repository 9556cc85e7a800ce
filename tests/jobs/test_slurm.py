import asyncio
from datetime import datetime

import pytest

from mlx_exporter.jobs import slurm
from mlx_exporter.jobs.slurm_records import SlurmError, parse_scontrol, with_details
from tests.support.slurm import END, START, answering, program, record

ARRAY = record(9, task="7_1", out="/a/1") + record(7, task="7_2", out="/a/2")


@pytest.fixture
def find(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda job_id="7": asyncio.run(slurm.find_job(job_id))


def test_a_record_gives_the_owner_nodes_local_times_and_output():
    job = parse_scontrol(record(uid=1000, out="/a/my %x-%4j %N.out", err="100%%.err"), "7")

    assert (job.ids, job.uid, job.nodes, job.state) == (("7",), 1000, ("n1", "n2"), "FAILED")
    assert [datetime.fromtimestamp(own).isoformat() for own in (job.start, job.end)] == [START, END]
    assert job.outputs == ("/a/my train-0007 n1.out", "/a/100%.err")


def test_the_times_that_slurm_only_expects_are_unknown():
    running, pending = (parse_scontrol(record(state=own), "7") for own in ("RUNNING", "PENDING"))

    assert (bool(running.start), running.end, pending.start) == (True, None, None)


@pytest.mark.parametrize(
    ("reason", "code", "state"),
    [
        ("None", "0:0", "COMPLETED"),
        ("None", "1:0", "FAILED"),
        ("None", "0:15", "CANCELLED"),
        ("NonZeroExitCode", "137:0", "FAILED"),
        ("RaisedSignal:9(Killed)", "0:9", "FAILED"),
        ("TimeLimit", "0:0", "TIMEOUT"),
        ("None", "0:125", "OUT_OF_MEMORY"),
        ("None FailedNode=n2", "0:0", "NODE_FAIL"),
    ],
)
def test_a_completing_job_goes_by_its_reason_and_exit_code(reason, code, state):
    assert (
        parse_scontrol(record(state=f"COMPLETING Reason={reason}", code=code), "7").state == state
    )


@pytest.mark.parametrize(("wanted", "task"), [("7", 2), ("7_2", 2), ("9", 1), ("7_1", 1)])
def test_an_arrays_task_has_its_own_record(wanted, task):
    job = parse_scontrol(ARRAY, wanted)

    assert (job.task_id, job.outputs) == (f"7_{task}", (f"/a/{task}",))


@pytest.mark.parametrize("waiting", ["", record(7, task="7_2-9%1", state="PENDING")])
def test_an_array_is_no_job(waiting):
    with pytest.raises(SlurmError, match="name one of its tasks, such as 7_1"):
        parse_scontrol(waiting + record(9, task="7_1"), "7")


def test_a_heterogeneous_job_has_the_nodes_of_all_its_parts():
    job = parse_scontrol(record(7, leader=7) + record(8, leader=7, nodes="m1"), "7")
    assert job.nodes == ("n1", "n2", "m1")


@pytest.mark.parametrize("field", ["name", "comment"])
@pytest.mark.parametrize(
    "text",
    ["x StdOut=/b NodeList=b UserId=b(1)", "x\n   StdOut=/b\n   StdErr=/b", "x\n\nJobId=7 y"],
)
def test_a_users_text_redirects_nothing(field, text):
    assert parse_scontrol(record(**{field: text}), "7") == parse_scontrol(record(), "7")


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "x\n   UserId=root(0)"},
        {"name": "x\n   UserId=bob(1000)"},
        {"name": "x\n   UserId=alice(1000)\n   BatchHost=other"},
        {"comment": "x\n   BatchHost=other"},
        {"comment": "x\n   NodeList=elsewhere"},
        {"name": "x\n" + record(uid=1000, nodes="elsewhere").partition("\n")[2] + "JobId=8 "},
    ],
)
def test_a_record_whose_own_lines_are_imitated_is_refused(keys):
    with pytest.raises(SlurmError, match="imitates"):
        parse_scontrol(record(uid=1000, **keys), "7")


def test_a_comment_gives_no_batch_host_to_a_job_that_has_none_yet():
    text = record(state="PENDING", comment="x\n   BatchHost=other NodeList=other")

    job = parse_scontrol(text.replace("   BatchHost=n1\n", ""), "7")

    assert (job.batch_host, job.nodes) == ("", ("n1", "n2"))


@pytest.mark.parametrize(
    ("line", "outputs"),
    [
        ("sbatch run.sh -epochs 5", ("/a/slurm-7.out",)),
        ("sbatch --exclusive run.sh --output model -e 5", ("/a/slurm-7.out",)),
        ("sbatch -H -N 2 --time 5 -oout --error err run.sh -o model", ("/a/out", "/a/err")),
        ("sbatch -o first --output=last run.sh", ("/a/last",)),
        ("sbatch -o out --wrap python -e 5", ("/a/out",)),
        ("srun -l train -o model", ()),
    ],
)
def test_only_slurms_own_options_in_a_submit_line_name_the_output(line, outputs):
    job = parse_scontrol(record(), "7")
    fields = {"SubmitLine": line, "WorkDir": "/a", "User": "alice"}

    assert with_details(job, fields).outputs == outputs


def test_a_task_among_others_is_certain_only_once_its_record_came_alone(tmp_path, find):
    answering(tmp_path, "scontrol", {"*7": ARRAY})
    assert not find().is_certain

    answering(tmp_path, "scontrol", {"*7": ARRAY, "*7_2": record(7, task="7_2")})
    assert find().is_certain


@pytest.mark.parametrize(
    ("details", "outputs"),
    [
        ({}, ("/a|b/slurm-7_1.out",)),
        ({"*=SubmitLine": "sbatch -o o/%x.%j --error=/e/%u x.sh\n"}, ("/a|b/o/t.9", "/e/alice")),
        ({"*=StdOut": "/o/%A-%2a\n", "*=SubmitLine": "sbatch x.sh\n"}, ("/o/7-01",)),
        ({"*=SubmitLine": "/usr/bin/srun hostname\n"}, ()),
    ],
)
def test_sacct_tells_of_a_job_that_scontrol_has_forgotten(tmp_path, find, details, outputs):
    row = f"7_1|9|CANCELLED by 0|0:0|{START}|{END}|n[1-2]|1000|alice\n"
    answering(tmp_path, "scontrol", {})
    known = {"*=JobID,*": row, "*=WorkDir": "/a|b\n", "*=JobName": "t\n"}
    answering(tmp_path, "sacct", known | details)

    job = find("7_1")

    assert (job.source, job.ids, job.state, job.uid) == ("sacct", ("9", "7_1"), "CANCELLED", 1000)
    assert (job.nodes, job.end - job.start, job.outputs) == (("n1", "n2"), 4380, outputs)


def test_the_form_of_times_is_slurms_own_and_the_zone_is_the_callers(tmp_path, find, monkeypatch):
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    monkeypatch.setenv("TZ", "CET-1")
    program(tmp_path, "scontrol", 'echo "format $SLURM_TIME_FORMAT, zone $TZ" >&2; exit 1')

    with pytest.raises(SlurmError, match=r"format , zone CET-1\. sacct: it is not on PATH"):
        find()


@pytest.mark.parametrize("job_id", ["", "--help", "7,8", "7\n", "7.0", "0", "\u0667"])
def test_only_an_id_reaches_slurm(tmp_path, find, job_id):
    answering(tmp_path, "scontrol", {})

    with pytest.raises(SlurmError, match="such as 7002"):
        find(job_id)
    assert not (tmp_path / "calls").exists()


def test_an_answer_has_limits(tmp_path, find, monkeypatch):
    program(tmp_path, "scontrol", "/usr/bin/yes")
    with pytest.raises(SlurmError, match="larger than 32 MiB"):
        find()

    monkeypatch.setattr(slurm, "_SECONDS", 0.1)
    program(tmp_path, "scontrol", "/bin/sleep 600")
    with pytest.raises(SlurmError, match="did not answer"):
        find()


@pytest.mark.parametrize("turns", range(5))
def test_a_stop_is_not_lost_when_it_comes_as_a_silent_scontrol_is_killed(
    tmp_path, monkeypatch, turns
):
    program(tmp_path, "scontrol", "/bin/sleep 600")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(slurm, "_SECONDS", 0.1)
    has_exited, note_exit = asyncio.Event(), slurm._Answer.process_exited
    monkeypatch.setattr(
        slurm._Answer, "process_exited", lambda self: (has_exited.set(), note_exit(self))
    )

    async def main():
        task = asyncio.create_task(slurm.ask_scontrol("7"))
        await has_exited.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() if was_running else task.exception()

    asyncio.run(main())
