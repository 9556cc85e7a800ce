"""The files that the packages install, laid out as on a host."""

import shutil
from pathlib import Path

from .target import HERE, NAME, PREFIX, ROOT

# These keep their places in the checkout, so that the manual's commands and links hold for both.
_SHIPPED = (
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "README.md",
    "alerts/rules/*.yml",
    "alerts/runbooks.md",
    "deploy/*.yml",
    "deploy/examples/*",
    "deploy/helm/*/values.yaml",  # The manual links to this, and to the last.
    "deploy/kubernetes/*",
    "deploy/slurm/*",
    "deploy/systemd/*",
    "docs/*",
    "grafana/dashboards/*.json",
    "grafana/provisioning/*/*.yml",
    "mlx_exporter/metrics/lean.py",
)
_FOR_THE_SYSTEM = {
    "deploy/systemd/*.service": "usr/lib/systemd/system",
    "deploy/systemd/*.timer": "usr/lib/systemd/system",
}


def top_of(root: Path) -> Path:
    return root / PREFIX.relative_to("/")


def add_files(root: Path) -> None:
    top = top_of(root)
    _copy(HERE / "launcher", top / "bin" / NAME)
    for pattern in _SHIPPED:
        for path in ROOT.glob(pattern):
            _copy(path, top / path.relative_to(ROOT))
    for pattern, folder in _FOR_THE_SYSTEM.items():
        for path in ROOT.glob(pattern):
            _copy(path, root / folder / path.name)
    (root / "usr/bin").mkdir()
    (root / "usr/bin" / NAME).symlink_to(top_of(Path("../..")) / "bin" / NAME)


def open_to_all(root: Path) -> None:
    """The checkout and the caches have the modes of whatever umask made them."""
    for path in root, *root.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)
