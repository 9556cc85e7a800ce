"""The exporter and the package's hooks, with a real Slurm of one node."""

import json
import re

import pytest

from mlx_exporter.host.snapshot import PORT_ACTIVE, PORT_DOWN
from tests.logs.parse.samples import echo, lines, nccl
from tests.system.service import ERRORS, NO_BOOT_GRACE, TOP

HEALTH_CHECK = f"HealthCheckProgram={TOP}/deploy/slurm/health-check\nHealthCheckInterval=15\n"
EPILOG = f"HealthCheckInterval=0\nEpilog={TOP}/deploy/slurm/epilog-postmortem\n"
# On a busy machine, an emulated CPU can take half a minute to start Python.
EPILOG_SETTINGS, PATIENT = "/etc/default/mlx-exporter-epilog", "TIMEOUT=300\n"


@pytest.fixture
def start_slurm(guest, service):
    def start(settings="HealthCheckInterval=0\n"):
        guest.write("/etc/slurm/test.conf", settings)
        guest.run("rm -rf /var/lib/slurm/slurmctld/*; systemctl start munge slurmctld slurmd")
        guest.wait_for(lambda: node(guest)[0] == "idle", "an idle node")

    yield start
    guest.run("scancel --user=alice")
    guest.wait_for(lambda: guest.run("squeue --noheader") == "", "the jobs to end")
    # slurmd waits for a running health check, which needs the other two.
    guest.run("systemctl stop slurmd; systemctl stop slurmctld munge")


def node(guest):
    """Its state, and the reason for it."""
    return tuple(guest.run("sinfo --noheader --format='%T|%E'").split("|"))


def submit(guest, device, port, *options):
    """A job that logs an error, and holds a queue pair while it waits for a peer."""
    script = f"echo '{nccl(hca=device)}'; exec ibv_rc_pingpong -d {device} -g 1 -p {port}"
    guest.write(f"/home/alice/{device}.sh", f"#!/bin/sh\n{script}\n")
    sbatch = f"sbatch --parsable {' '.join(options)} {device}.sh"
    return guest.run(f"cd /home/alice; umask 077; runuser -u alice -- {sbatch}")


def submit_failing(guest, folder, *options):
    """It dies at once, with what PyTorch prints when NCCL_DEBUG is unset."""
    guest.write("/home/alice/fail.sh", f"#!/bin/sh\necho '{lines(echo(status=12))}' >&2; exit 1\n")
    sbatch = f"sbatch --parsable {' '.join(options)} /home/alice/fail.sh"
    return guest.run(f"cd {folder}; umask 077; runuser -u alice -- {sbatch}")


def errors_of_jobs(service):
    """The guest's kernel log has the errors of other tests."""
    errors = json.loads(service.get("/api/v1/errors")[1])["errors"]
    return [own for own in errors if own["source"] == "jobs"]


def jobs_with_errors(service):
    return sorted(own["hpc_job"] for own in errors_of_jobs(service))


def test_as_installed_it_counts_a_job_that_dies_at_once(guest, service, start_slurm):
    service.start()
    start_slurm()

    job = submit_failing(guest, "/home/alice", "--output=%x-%N-%J.out", "--error=%u-%5j.err")

    scrape = service.wait_for_total(ERRORS, 1, source="jobs", status="retry_exc_err")
    assert (scrape.total(ERRORS, source="jobs"), jobs_with_errors(service)) == (1, [job])
    assert scrape.total("mlx_log_dropped_total", source="jobs") == 0
    assert scrape.total("mlx_job_lookup_problem") == 0


@pytest.mark.parametrize("hidden_by", ["", "PrivateData=jobs\n"], ids=["tmp", "private_data"])
def test_the_epilog_brings_in_just_what_the_exporter_cannot_read(
    guest, service, start_slurm, hidden_by
):
    service.start()
    guest.write(EPILOG_SETTINGS, f"{PATIENT}REPORT=no\n")
    start_slurm(EPILOG + hidden_by)

    first = submit_failing(guest, "/home/alice")
    guest.wait_for(lambda: guest.run("squeue --noheader") == "", "the Epilog to end")
    second = submit_failing(guest, "/tmp")

    guest.wait_for(lambda: second in jobs_with_errors(service), "the second job's error")
    assert service.scrape().total(ERRORS, source="jobs") == 2
    assert jobs_with_errors(service) == [first, second]
    assert len(guest.run("ls /var/spool/mlx-exporter").split()) == 2
    assert (service.verdict() != "critical", node(guest)[0]) == (True, "idle")


def test_a_job_and_an_arrays_task_are_named_with_their_errors(guest, service, start_slurm):
    service.start({"jobs": {"interval": "2s"}})
    start_slurm()

    job = submit(guest, "rxe0", 25100, "--output=train.txt")
    # An array's last task has the array's own id, so another one runs here.
    array = submit(guest, "rxe1", 25101, "--array=7,8%1")

    service.wait_for_total("mlx_job_info", 2)
    task = guest.run(f"squeue --noheader --jobs={array}_7 --format=%A")
    expected = {"rxe0": job, "rxe1": task}
    scrape = service.wait_for_total(ERRORS, 2, source="jobs")
    errors = errors_of_jobs(service)
    assert task != array
    named = scrape.samples("mlx_job_info", manager="slurm")
    assert {sample.labels["device"]: sample.labels["hpc_job"] for sample in named} == expected
    assert {error["device"]: error["hpc_job"] for error in errors} == expected


def test_a_node_is_drained_repaired_and_resumed_and_an_administrators_reason_is_spared(
    guest, service, start_slurm
):
    def wait_for_checks(count):
        guest.write("/run/checks", "")
        guest.wait_for(lambda: guest.run("cat /run/checks").split().count("0") >= count, "checks")

    # The check runs this file as shell.
    guest.write("/etc/default/mlx-exporter-health-check", "trap 'echo $? >>/run/checks' EXIT\n")
    service.start({"logs": [], "thresholds": NO_BOOT_GRACE})
    start_slurm(HEALTH_CHECK)
    wait_for_checks(1)
    assert node(guest)[0] == "idle"

    guest.run("scontrol update NodeName=node1 State=DRAIN Reason='replacing a DIMM'")
    service.flap()
    wait_for_checks(2)  # The first may have begun before the fault.
    assert node(guest) == ("drained", "replacing a DIMM")

    guest.run("scontrol update NodeName=node1 State=RESUME")
    guest.wait_for(lambda: node(guest)[0] == "drained", "the drain")
    assert re.fullmatch(r"rxe. link_flapping: down 3 times .*\[mlx-exporter .*", node(guest)[1])

    assert "The node is fit for jobs" in service.sudo("repaired")
    guest.wait_for(lambda: node(guest)[0] == "idle", "the node to be resumed")


def test_a_drop_that_no_log_mentions_is_named_by_the_epilog_and_from_the_jobs_id(
    guest, service, start_slurm
):
    service.start({"logs": [], "jobs": {"interval": "2s"}, "thresholds": NO_BOOT_GRACE})
    guest.write(EPILOG_SETTINGS, PATIENT)
    start_slurm(EPILOG)
    # It holds a queue pair, and fails without a word once it is told to.
    script = "ibv_rc_pingpong -d rxe0 -g 1 -p 25102 & until [ -e stop ]; do sleep 1; done; exit 1"
    guest.write("/home/alice/quiet.sh", f"#!/bin/sh\n{script}\n")
    # The only task of an array has the array's own id.
    sbatch = "sbatch --parsable --array=3 --comment=' StdOut=/etc/shadow' quiet.sh"
    job = guest.run(f"cd /home/alice; rm -f stop; umask 077; runuser -u alice -- {sbatch}")
    service.wait_for_total("mlx_job_info", 1)

    guest.run("ip link set veth1 down")
    service.wait_for_total("mlx_port_state_id", 2 * PORT_DOWN)
    guest.run("ip link set veth1 up; touch /home/alice/stop")
    service.wait_for_total("mlx_port_state_id", 2 * PORT_ACTIVE)
    guest.wait_for(lambda: guest.run("squeue --noheader") == "", "the Epilog to end")

    output = f"/home/alice/slurm-{job}_3.out"
    verdict = json.loads(
        guest.run(f"mlx-exporter postmortem --job {job} --format json 2>/dev/null")
    )
    headline = guest.run(f"cat {output}.postmortem").splitlines()[0]
    assert [(own["host"], own["device"]) for own in verdict["suspects"]] == [("node1", "rxe0")]
    assert re.match(r"(Drain|Suspect) node1\b.*rxe0", headline)
    assert guest.run(f"stat --format=%U {output}.postmortem") == "alice"
    assert not re.search("rxe|port|link", guest.run(f"cat {output}"))
    assert node(guest)[0] == "idle"
    assert guest.attempt("mlx-exporter postmortem --job 999999")[0] == 2
