"""The files that come with the package. In a checkout, files/ holds links to the only copies."""

from pathlib import Path

FOLDER = Path(__file__).with_name("files")


def contents() -> dict[str, bytes]:
    """By the path under which each is written out."""
    paths = [
        *sorted(FOLDER.glob("rules/*.yml")),
        *sorted(FOLDER.glob("dashboards/*.json")),
        *(FOLDER / name for name in ("runbooks.md", "prometheus.yml", "alertmanager.yml")),
    ]
    files = {str(path.relative_to(FOLDER)): path.read_bytes() for path in paths}
    # The example finds the rules relative to itself, and here they are beside it.
    files["prometheus.yml"] = files["prometheus.yml"].replace(b"../alerts/rules/", b"rules/")
    return files
