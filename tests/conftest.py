"""Fixtures that start real servers, and stop them after the test."""

import gc
import logging
import os
import signal
from contextlib import ExitStack

import pytest

from tests.logs.sources.rig import Rig
from tests.support.alertmanager import Alertmanager, example_config
from tests.support.exporter import ForkedExporter
from tests.support.paths import ROOT
from tests.support.prometheus import Prometheus
from tests.support.server import reserve_port
from tests.support.webhook import Webhook

# With Go's default, promtool spends a third of its time collecting garbage.
os.environ.setdefault("GOGC", "800")
# `make tools` unpacks git, openssl and journalctl there if the machine lacks them.
os.environ["PATH"] += f"{os.pathsep}{ROOT / '.tools' / 'fallback'}"


def pytest_configure(config):
    # Under nohup, or in a script's background, these are ignored, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # The lab runs without the plugin, since importing Hypothesis takes seconds in there.
    if config.pluginmanager.has_plugin("hypothesispytest"):
        from hypothesis import HealthCheck, settings

        # The same examples on every run, and no limit on time: a busy machine must not fail a test.
        settings.register_profile(
            "quick",
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=50,
            suppress_health_check=[HealthCheck.too_slow],
        )
        settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lives to the end, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        gc.set_threshold(20_000)  # The simulations make millions of objects, and few cycles.


@pytest.fixture(autouse=True)
def _logging_is_on():
    """Some commands switch it off, and tests run them in this process."""
    logging.disable(logging.NOTSET)


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server(Harness, ...)` gives a ready server with a directory of its own."""
    with ExitStack() as stack:

        def start(harness, *args, **options):
            server = harness(tmp_path_factory.mktemp(harness.__name__.lower()), *args, **options)
            stack.callback(server.close)
            return server.start()

        yield start


@pytest.fixture
def start_exporter(start_server):
    return lambda *args, **options: start_server(ForkedExporter, *args, **options)


@pytest.fixture
def start_prometheus(start_server):
    return lambda *args, **options: start_server(Prometheus, *args, **options)


@pytest.fixture
def responder_ports():
    """Gives the keys of a responder's range, with one port that nothing else takes."""
    with ExitStack() as stack:
        yield lambda: dict.fromkeys(
            ("first_port", "last_port"), stack.enter_context(reserve_port()).getsockname()[1]
        )


@pytest.fixture
def folder(tmp_path):
    """For logs. logrotate refuses one that others can write to."""
    (tmp_path / "logs").mkdir(mode=0o755)
    return tmp_path / "logs"


@pytest.fixture
def log(folder):
    return folder / "app.log"


@pytest.fixture
def follow(tmp_path):
    """`follow(glob, ...)` gives a `Rig`."""
    with ExitStack() as stack:

        def follow(*logs, **options):
            rig = Rig(tmp_path / "state", *logs, **options)
            stack.callback(rig.close)
            return rig

        yield follow


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture
def alertmanager(webhook, start_server):
    """Routes as deploy/alertmanager.yml does, and delivers to `webhook`."""
    return start_server(Alertmanager, example_config(webhook))
