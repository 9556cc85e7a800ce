import re

from tests.support.paths import ROOT

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_group_is_repeated_possessively():
    """Debian 12's Python 3.11.2 matches those wrongly. Write `(?>(?:...)*)`."""
    found = [
        f"{path.name}: {line.strip()}"
        for path in (ROOT / "mlx_exporter").rglob("*.py")
        for line in path.read_text().splitlines()
        if POSSESSIVE_GROUP.search(line)
    ]

    assert found == []
