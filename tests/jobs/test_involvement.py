import pytest

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.config.schema import Config
from mlx_exporter.health.context import with_context
from mlx_exporter.health.observation import Observation, Problem
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.jobs.involvement import involved_in
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.origin import Origin

A, B, C = (Job("slurm", name) for name in "123")
USAGE = Usage(
    intervals={
        "alone": [JobInterval(A, 100), JobInterval(C, 0, 90)],
        "shared": [JobInterval(A, 100), JobInterval(B, 100)],
        "left": [JobInterval(C, 100, 200)],
        "unsure": [JobInterval(A, 100)],
    },
    processes={11: A, 22: B, 99: None},
    unsure=frozenset({"unsure"}),
)


@pytest.mark.parametrize(
    ("device", "time", "pid", "paths", "expected", "basis"),
    [
        ("shared", 120, "22", ["/x/slurm-1.out"], "job 1", "path"),
        ("shared", 120, None, ["/x/out.txt", "/run/slurm-2.out"], "job 2", "path"),
        ("shared", 120, "22", [], "job 2", "process"),
        ("shared", 120, None, ["/x/slurm-1_5.out", "/run/slurm-2.out"], "job 2", "path"),
        ("shared", 120, "22", ["/x/slurm-1_5.out"], "job 2", "process"),
        ("shared", 120, None, ["/x/slurm-1_5.out"], "job 1_5", "path"),
        ("alone", 120, None, [], "job 1", "only_job"),
        ("alone", 120, "T5", [], "job 1", "only_job"),
        ("alone", 50, None, [], "job 3", "only_job"),
        ("left", 230, None, [], "job 3", "only_job"),
        ("shared", 120, None, [], "exposed: job 1, job 2", None),
        ("shared", 120, None, ["/a/slurm-1.out", "/b/slurm-2.out"], "exposed: job 1, job 2", None),
        (None, 300, None, [], "exposed: job 1, job 2", None),
        ("alone", 120, "99", [], "exposed: job 1", None),
        ("unsure", 120, None, [], "exposed: job 1", None),
        ("shared", 50, "22", [], "", None),
        ("left", 500, None, [], "", None),
        ("idle", 120, None, [], "", None),
    ],
)
def test_a_job_is_named_only_on_evidence_from_the_faults_own_time(
    device, time, pid, paths, expected, basis
):
    fault = Fault("completion", "x", timestamp=time, device=device, writer=Origin(own_pid=pid))

    involved = involved_in(fault, paths, USAGE)

    assert (str(involved), involved.basis) == (expected, basis)
    assert bool(involved.job) == bool(basis)


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        (140, "exposed: job 1, job 3 (gone for 4m)"),
        (160, "job 1"),
    ],
)
def test_a_finding_leaves_out_the_jobs_that_had_ended_well_before_it_began(since, expected):
    finding = Finding("port_down", "critical", "It is down.", "", "alone", since=since)
    seen = Observation(Snapshot(), Config(), 330, usage=USAGE)

    assert with_context(finding, Problem("critical", ""), seen).jobs == expected
