"""Every test in this folder runs as root inside rdma-lab; a new one needs no marker.

Outside the lab each is replaced by a stand-in. The first stand-in boots the lab once for all
selected tests, and each then reports what became of its test in there.
"""

from functools import partial
from pathlib import Path

import pytest

from tests.lab.relay import LabRun, StandIn, record
from tests.support.exporter import ForkedExporter
from tests.support.waiting import IN_LAB


# First, so that pytest-xdist sees the group and gives all of them to one worker.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session, items):
    if IN_LAB:
        return
    lab_run = LabRun(session)
    for index, item in enumerate(items):
        if item.path.is_relative_to(Path(__file__).parent):
            items[index] = StandIn.from_parent(item.parent, name=item.name, lab_run=lab_run)
            items[index].add_marker(pytest.mark.xdist_group("lab"))


def pytest_runtest_logreport(report):
    if IN_LAB:
        record(report)


@pytest.fixture
def start_exporter(start_server):
    """In here the exporter reads the real sysfs."""
    return partial(start_server, ForkedExporter, sysfs="/sys")
