"""The examples in docs/kubernetes.md, so that tests run what readers copy."""

import re
import shlex

from tests.support.paths import ROOT

_TEXT = (ROOT / "docs" / "kubernetes.md").read_text()


def _blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", _TEXT, re.DOTALL)


VALUES_EXAMPLES = _blocks("yaml")


def documented(start):
    """The words of the one command that starts so."""
    lines = "".join(_blocks("sh")).replace("\\\n", "").splitlines()
    (line,) = (line for line in lines if line.startswith(start))
    return shlex.split(line)
