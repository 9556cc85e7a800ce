"""The exporter's own descriptors."""

import errno
import os
import resource
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import psutil

from benchmarks.scrape import make_sysfs
from mlx_exporter.metrics import process
from tests.support.scrape import Scrape
from tests.support.waiting import wait_for


def scrape_over(connection):
    connection.request("GET", "/metrics")
    response = connection.getresponse()
    assert response.status == 200
    return Scrape(response.read().decode())


def test_descriptors_are_counted_and_running_out_fails_no_scrape(tmp_path, start_exporter):
    exporter = start_exporter(sysfs=make_sysfs(tmp_path, 2))
    child = psutil.Process(exporter.process.pid)
    limits = child.rlimit(resource.RLIMIT_NOFILE)

    with closing(HTTPConnection(exporter.address)) as connection:
        wait_for(lambda: scrape_over(connection).value("process_open_fds") == child.num_fds() > 100)
        assert scrape_over(connection).value("process_max_fds") == limits[0]

        child.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        scrape = scrape_over(connection)
        assert scrape.value("process_open_fds") >= scrape.value("process_max_fds") == 3
        # The devices cannot be listed, which is not to say that they have gone.
        assert scrape.value("mlx_scrape_collector_success", collector="host") == 0
        assert scrape.value("mlx_devices") is None

        child.rlimit(resource.RLIMIT_NOFILE, limits)
        assert scrape_over(connection).value("mlx_devices") == 2


def test_kernels_before_6_2_have_their_descriptors_listed(monkeypatch):
    def count():
        (family,) = (f for f in process.ProcessCollector(0).collect() if "open_fds" in f.name)
        return family.samples[0].value

    def refuse(_path):
        raise OSError(errno.EMFILE, "Too many open files")

    older = SimpleNamespace(stat=lambda _: SimpleNamespace(st_size=0), listdir=os.listdir)
    monkeypatch.setattr(process, "os", older)
    listed = os.listdir("/proc/self/fd")
    assert count() == sum(os.path.lexists(f"/proc/self/fd/{name}") for name in listed)

    older.listdir = refuse
    assert count() == resource.getrlimit(resource.RLIMIT_NOFILE)[0]
