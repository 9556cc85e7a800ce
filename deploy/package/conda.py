"""Environments of conda-forge's packages, made without conda.

`python -m deploy.package.conda FOLDER PACKAGE...` makes one for this machine.
"""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import rattler

from .target import BUILD, GLIBC, Architecture


class Package(NamedTuple):
    name: str
    version: str
    files: list[str]
    licence: str
    licence_files: list[Path]


def environment(
    name: str, architecture: Architecture, *specs: str, final_place: Path | None = None
) -> Path:
    """Installs the newest packages that suit `specs`. Paths in them will name `final_place`."""
    folder = BUILD / f"{name}-{architecture.name}"
    asyncio.run(_install(folder, rattler.Subdir(architecture.conda), specs, final_place))
    return folder


def packages(folder: Path) -> Iterator[Package]:
    for path in sorted((folder / "conda-meta").glob("*.json")):
        record = json.loads(path.read_text())
        texts = Path(record["extracted_package_dir"], "info", "licenses").rglob("*")
        yield Package(
            record["name"],
            record["version"],
            record["files"],
            record["license"],
            [text for text in texts if text.is_file()],
        )


async def _install(
    folder: Path, platform: rattler.Subdir, specs: tuple[str, ...], final_place: Path | None
) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    oldest_host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (("__glibc", GLIBC), ("__linux", "4.18"), ("__unix", "0"))
    ]
    records = await rattler.solve(
        ["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=oldest_host
    )
    await rattler.install(
        records,
        folder,
        platform=platform,
        show_progress=False,
        alternative_target_prefix=final_place,
    )


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), rattler.Subdir.current(), tuple(sys.argv[2:]), None))
    # rattler's thread can still be inside Python here, and crashes an interpreter that shuts down.
    os._exit(0)
