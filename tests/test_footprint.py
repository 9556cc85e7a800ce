"""What the daemon is spared, and that it misses none of it."""

import os
import re
import socket
import sys

import psutil

from mlx_exporter.host.interfaces import ip_addresses
from mlx_exporter.runtime.footprint import import_without


def test_the_daemon_loads_no_module_that_it_has_no_use_for(start_exporter):
    exporter = start_exporter(env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    exporter.scrape()

    imported = set(re.findall(r"\| +([\w.]+)$", exporter.log, re.MULTILINE))
    assert "prometheus_client.exposition" in imported
    assert imported & {"difflib", "email", "http.server", "psutil", "urllib.request"} == set()


def test_later_imports_get_the_real_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "heavy_module.py").write_text("LIMIT = 1")
    (tmp_path / "needy_library.py").write_text("import heavy_module\nNEXT = heavy_module.LIMIT + 1")

    import_without("needy_library", "heavy_module")

    assert "heavy_module" not in sys.modules
    assert __import__("needy_library").NEXT == 2


def test_the_interfaces_addresses_are_those_that_psutil_finds():
    expected = [
        (name, entry.address.partition("%")[0])
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]

    assert ("lo", "127.0.0.1") in expected
    assert sorted(ip_addresses()) == sorted(expected)
