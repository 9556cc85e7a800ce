"""The files that come with the package. In a checkout, files/ holds symlinks to them."""

import re
from pathlib import Path

FOLDER = Path(__file__).with_name("files")
_LINK_TO_MANUAL = re.compile(rb"\[([^\]]+)\]\(\.\./(docs/[^)]+)\)")


def contents() -> dict[str, bytes]:
    """Each file's content, by the path that `write-files` gives it."""
    paths = [
        *sorted(FOLDER.glob("rules/*.yml")),
        *sorted(FOLDER.glob("dashboards/*.json")),
        *(FOLDER / name for name in ("runbooks.md", "prometheus.yml", "alertmanager.yml")),
    ]
    files = {str(path.relative_to(FOLDER)): path.read_bytes() for path in paths}
    # The example names the rules by a relative path, which differs in the folder that is written.
    files["prometheus.yml"] = files["prometheus.yml"].replace(b"../alerts/rules/", b"rules/")
    # The manual is not written out, so links to it become plain names.
    files["runbooks.md"] = _LINK_TO_MANUAL.sub(rb"\1 (`\2` in the manual)", files["runbooks.md"])
    return files
