"""The packages are built once for a run, and one guest serves all tests that need one."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.paths import ROOT
from tests.support.tools import unavailable
from tests.system import debian, guest_image, last_release
from tests.system.guest import Guest
from tests.system.service import Service


@pytest.fixture(scope="session")
def dist(request):
    """The folder of the packages."""
    wanted = {name for item in request.session.items for name in item.fixturenames}
    # Meanwhile the guest's disk and the old deb are made, which mostly wait for downloads.
    with ThreadPoolExecutor() as pool:
        if "guest" in wanted:
            pool.submit(guest_image.image)
        if "old_deb" in wanted and last_release.is_in_history():
            pool.submit(last_release.deb)
        debian.make_package(ROOT)
    return ROOT / "dist"


@pytest.fixture
def old_deb(dist):
    """The deb of the last release, by its path in the guest."""
    if not last_release.is_in_history():
        unavailable(f"this clone lacks commit {last_release.COMMIT}; run `git fetch --unshallow`")
    with TemporaryDirectory(dir=dist) as folder:
        copy = Path(shutil.copy(last_release.deb(), folder))
        yield Path("/mnt") / copy.relative_to(dist)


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
