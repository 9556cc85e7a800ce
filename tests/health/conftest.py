from contextlib import ExitStack, closing

import pytest

from tests.health.simulation import Fleet, Host, SetClock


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
