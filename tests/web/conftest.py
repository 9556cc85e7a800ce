from contextlib import closing

import pytest

from tests.host.trees import add_card
from tests.support.browser import Browser


@pytest.fixture(scope="module")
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
