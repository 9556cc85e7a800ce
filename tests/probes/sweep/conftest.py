from contextlib import closing

import pytest

from tests.probes.sweep.rack import Rack


@pytest.fixture
def rack(tmp_path):
    with closing(Rack(tmp_path)) as built:
        yield built
