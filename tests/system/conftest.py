"""The packages are built once for a run, and one guest serves all tests that need one."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.paths import ROOT
from tests.support.tools import run
from tests.system import debian, guest_image
from tests.system.guest import Guest
from tests.system.service import Service


@pytest.fixture(scope="session")
def dist(request):
    """The folder of the packages. A strict umask is the harder case."""
    # Meanwhile the guest's disk is made, which mostly waits for the mirror.
    with ThreadPoolExecutor() as pool:
        if any("guest" in item.fixturenames for item in request.session.items):
            pool.submit(guest_image.image)
        alone = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
        run("make", "package", cwd=ROOT, env=alone, umask=0o077, timeout=debian.PATIENCE_SECONDS)
    return ROOT / "dist"


@pytest.fixture(scope="session")
def guest(dist, tmp_path_factory):
    with closing(Guest(guest_image.image(), dist, tmp_path_factory.mktemp("guest"))) as guest:
        guest.wait_for_boot()
        yield guest


@pytest.fixture
def service(guest):
    """The deb is installed, and its service is stopped, with no state and no changes."""
    service = Service(guest)
    service.reset()
    yield service
    print(guest.run("journalctl --no-pager --lines=60"))
