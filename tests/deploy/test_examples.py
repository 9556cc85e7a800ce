import pytest

from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run_forked

EXAMPLES = sorted((ROOT / "deploy" / "examples").iterdir())


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_valid_and_draws_no_warning(path):
    assert run_forked(MLX_EXPORTER, "check-config", path).stderr == ""
