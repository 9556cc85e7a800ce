from contextlib import ExitStack, closing

import pytest

from mlx_exporter.config.schema import Config
from tests.health.simulation import Fleet, Host, SetClock
from tests.health.steps import links
from tests.support.surveys import save


@pytest.fixture
def make_fleet(tmp_path):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            closing(Fleet(tmp_path, *args, **options))
        )


@pytest.fixture
def make_host(tmp_path):
    """The host has been read once."""
    with ExitStack() as stack:

        def make_host(**options):
            (clock := SetClock()).now = 1_800_000_000
            host = stack.enter_context(closing(Host(tmp_path, clock, **options)))
            host.health()
            return host

        yield make_host


@pytest.fixture
def surveyed_host(make_host, tmp_path):
    """Its two links lead to leaf12 and leaf13, with the cables SN0 and SN1."""
    config = save(tmp_path / "survey.json", *links(1_800_000_000, "SN0", "SN1"))
    return make_host(config=Config(**config))
