"""Archives whose files belong to root, whoever builds them."""

import tarfile
from pathlib import Path


def write(folder: Path, top_name: str, output: Path, unlisted: Path | None = None) -> None:
    """The folder `unlisted` gets no entry of its own."""
    # Old releases of dpkg read neither zstd nor the PAX format.
    with tarfile.open(output, "w:gz", compresslevel=6, format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, top_name, recursive=False, filter=_owned_by_root)
        for path in sorted(folder.rglob("*")):
            if path != unlisted:
                name = f"{top_name}/{path.relative_to(folder)}"
                archive.add(path, name, recursive=False, filter=_owned_by_root)


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry
