"""What compiled files ask of the host that runs them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection

_OF_GLIBC = re.compile(r"(lib(c|dl|m|pthread|rt|util)|ld-linux-[\w-]+)\.so\.\d")


class Binary(NamedTuple):
    path: Path
    # The symbol versions that it needs from each library, and those that it has itself.
    needs: dict[str, set[str]]
    offers: set[str]


def binaries(folder: Path) -> Iterator[Binary]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield _read(path, ELFFile(file))


def absent_libraries(folder: Path) -> set[str]:
    """Those that are needed, and that neither the folder nor glibc has."""
    found = list(binaries(folder))
    needed = {name for binary in found for name in binary.needs if not _OF_GLIBC.fullmatch(name)}
    return needed - {binary.path.name for binary in found}


def unmet_needs(folder: Path, glibc: str) -> list[str]:
    """Why the folder would not run on a host that has only this release of glibc."""
    found = list(binaries(folder))
    bundled = {binary.path.name: binary.offers for binary in found}
    unmet = []
    for binary in found:
        for library, versions in binary.needs.items():
            if _OF_GLIBC.fullmatch(library):
                lacking = {version for version in versions if not _has(glibc, version)}
            elif library in bundled:
                lacking = versions - bundled[library]
            else:
                lacking = {"a copy"}
            unmet += [f"{binary.path.name} needs {what} of {library}" for what in sorted(lacking)]
    return unmet


def _has(glibc: str, version: str) -> bool:
    """A version without a number, such as GLIBC_ABI_DT_RELR, is a late addition."""
    needed = re.fullmatch(r"GLIBC_([\d.]+)", version)
    return needed is not None and _numbers(needed[1]) <= _numbers(glibc)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _read(path: Path, file: ELFFile) -> Binary:
    binary = Binary(path, {}, set())
    for section in file.iter_sections():
        if isinstance(section, DynamicSection):
            for tag in section.iter_tags("DT_NEEDED"):
                binary.needs.setdefault(tag.needed, set())  # type: ignore[attr-defined]
        elif isinstance(section, GNUVerNeedSection):
            for library, versions in section.iter_versions():
                binary.needs.setdefault(str(library.name), set()).update(v.name for v in versions)
        elif isinstance(section, GNUVerDefSection):
            binary.offers.update(v.name for _, names in section.iter_versions() for v in names)
    return binary
