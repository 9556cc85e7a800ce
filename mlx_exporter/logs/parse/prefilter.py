"""Finds the few lines worth a look."""

import re

from mlx_exporter.logs.parse.finder import SHORT, Finder
from mlx_exporter.logs.parse.formats import FALLBACKS, FORMATS

# Wrappers that can hide or split a message, each with a test of whether this line does.
_WRAPPERS = {
    '"stream"': rb'(?<!\\n",)(?<!\\n", )',  # A Docker line without its end.
    '"MESSAGE"': rb'"MESSAGE" ?: ?\[',  # A journal message as a list of bytes.
    "stdout P ": b"",  # A CRI line without its end.
    "stderr P ": b"",
    "u001b[": b"",  # An escaped colour code.
    "033[": b"",
    "message repeated ": b"",
}

ANCHORS = sorted({*_WRAPPERS, *SHORT, *(a for e in (*FORMATS, *FALLBACKS) for a in e.anchors)})
FORMATS_BY_ANCHOR = [[entry for entry in FORMATS if a in entry.anchors] for a in ANCHORS]
FALLBACKS_BY_ANCHOR = [[entry for entry in FALLBACKS if a in entry.anchors] for a in ANCHORS]
WRAPPER_TEST_BY_ANCHOR = [
    re.compile(_WRAPPERS[anchor]).match if anchor in _WRAPPERS else None for anchor in ANCHORS
]

find_anchors = Finder(ANCHORS).find
