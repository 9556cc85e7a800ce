from contextlib import ExitStack, closing

import pytest

from tests.host.trees import add_card
from tests.support.browser import PHONE, Browser
from tests.web.simulated import PageServer, ServedHost


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def sysfs(tmp_path):
    return tmp_path / "sys"


@pytest.fixture
def cards(sysfs):
    """The folders of three healthy devices."""
    counters = {"ports/1/counters/symbol_error": 0}
    return [add_card(sysfs, number, counters) for number in range(3)]


@pytest.fixture
def make_host(tmp_path):
    with ExitStack() as stack:
        yield lambda devices=2: stack.enter_context(closing(ServedHost(tmp_path, devices)))


@pytest.fixture
def host(make_host):
    return make_host()


@pytest.fixture
def show(browser):
    """Opens the page of a `ServedHost`, and returns the browser."""
    with closing(PageServer()) as server:

        def show(host, size=PHONE, scheme="light"):
            server.host = host
            return browser.open(server.url, size, scheme)

        yield show
