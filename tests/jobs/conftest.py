import os
from contextlib import ExitStack

import pytest

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.counting.recorder import ThisHost
from mlx_exporter.jobs.poller import JobPoller
from tests.host.trees import add_card
from tests.jobs.cluster import Node, Slurm
from tests.support.clock import StillClock
from tests.support.netlink import POD_UID, Kernel


@pytest.fixture
def sysfs(tmp_path):
    for number in range(2):
        add_card(tmp_path / "sys", number)
    return tmp_path / "sys"


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    return Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1", "mlx5_9"]).install(monkeypatch)


@pytest.fixture
def pods(tmp_path):
    (tmp_path / "pods" / f"research_train-0_{POD_UID}" / "main").mkdir(parents=True)
    return tmp_path / "pods"


@pytest.fixture
def clock():
    return StillClock()


@pytest.fixture
def poll(sysfs, kernel, pods, clock):
    """Lets some seconds pass, polls, and gives the usage."""
    poller = JobPoller(sysfs, Devices(), Jobs(pod_directory=str(pods)), clock)

    def poll(after=15):
        clock.step(after)
        poller.poll()
        return poller.usage

    return poll


@pytest.fixture
def controller(tmp_path, monkeypatch):
    slurm = Slurm(tmp_path / "slurm")
    monkeypatch.setenv("PATH", f"{slurm.folder}:{os.environ['PATH']}")
    return slurm


@pytest.fixture
def start_node(tmp_path, controller):
    with ExitStack() as stack:

        def start(name, *logs, **keys):
            node = Node(tmp_path / name, name, *logs, **keys)
            stack.callback(node.close)
            return node

        yield start


@pytest.fixture
def node(start_node):
    return start_node("n1")


@pytest.fixture
def on_adapters(monkeypatch):
    monkeypatch.setattr(ThisHost, "jobs_on_adapters", jobs := set())
    return jobs
