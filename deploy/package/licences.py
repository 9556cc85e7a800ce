"""The licences of what is bundled, as its packages ship them."""

import shutil
from pathlib import Path

from . import conda


def collect(environment: Path, runtime: Path, folder: Path) -> None:
    """`runtime` holds a part of the conda environment, and wheels."""
    packages = list(conda.packages(environment))
    for package in packages:
        if any((runtime / name).is_file() for name in package.files):
            texts = [environment / name for name in package.files if "/licenses/" in name]
            own = folder / f"{package.name}-{package.version}"
            _copy([*package.licence_files, *texts], own)
            (own / "SPDX").write_text(f"{package.licence}\n")
    # GCC's libraries ship only their exception to the GPL. The linker has its text.
    _copy(
        [p for package in packages for p in package.licence_files if p.name == "COPYING3"], folder
    )
    for info in runtime.glob("lib/*/site-packages/*.dist-info"):
        patterns = "LICEN[CS]E*", "COPYING*", "NOTICE*"
        if texts := [path for pattern in patterns for path in info.rglob(pattern)]:
            _copy(texts, folder / info.stem)


def _copy(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in files:
        shutil.copy(path, folder)
