"""A Python with the exporter in it, which runs from any folder."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import conda, elf, licences
from .target import GLIBC, NAME, PREFIX, PYTHON, ROOT, Architecture

# Not the top: an installation with pip may have left a pyvenv.cfg there, which Python would obey.
FOLDER = "python"
_PROGRAM = f"bin/python{PYTHON}"
_LIBRARY = f"lib/python{PYTHON}"
_PACKAGES = f"{_LIBRARY}/site-packages"
# Large, or in need of libraries that nothing else needs.
_UNUSED = shutil.ignore_patterns(
    *"__pycache__ config-* curses ensurepip idlelib lib2to3 pydoc_data site-packages test".split(),
    *"tkinter turtledemo venv _crypt.* _ctypes_test.* _curses* _test* _tkinter.* nis.*".split(),
    *"readline.* xx* _xx*".split(),
)


def assemble(top: Path, target: Architecture, builder: Architecture, strip: Path) -> None:
    folder = top / FOLDER
    specs = f"python={PYTHON}", "libstdcxx"  # The second is for hyperscan.
    source = conda.environment("python", target, *specs, final_place=PREFIX / FOLDER)
    # Bytecode and pip's markers depend on the version, so those steps need the same one.
    native = (
        source if target == builder else conda.environment("python", builder, f"python={PYTHON}")
    )
    python = native / _PROGRAM

    shutil.copytree(source / _LIBRARY, folder / _LIBRARY, ignore=_UNUSED)
    (folder / "bin").mkdir()
    shutil.copy(source / _PROGRAM, folder / _PROGRAM)
    # The launcher starts this, so that ps and pgrep show the exporter's name.
    (folder / "bin" / NAME).symlink_to(Path(_PROGRAM).name)
    _install_exporter(python, folder / _PACKAGES, target)
    _add_libraries(source / "lib", folder)
    _run(strip, "--strip-unneeded", *(binary.path for binary in elf.binaries(folder)))
    if unmet := elf.unmet_needs(folder, GLIBC):
        sys.exit("\n".join([f"This would not run on a host with only glibc {GLIBC}:", *unmet]))
    # The service cannot write bytecode. Hashes, unlike times, survive copying.
    compileall = python, "-I", "-B", "-m", "compileall", "-q", "-j0"
    _run(
        *compileall, "--invalidation-mode=checked-hash", "-s", top, "-p", PREFIX, folder / _LIBRARY
    )
    licences.collect(source, folder, top / "licenses")


def _install_exporter(python: Path, folder: Path, target: Architecture) -> None:
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    # Or pip would choose wheels for the building machine's glibc.
    newest = int(GLIBC.partition(".")[2])
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, newest + 1))]
    with tempfile.TemporaryDirectory() as wheels:
        _run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        _run(
            *(*pip, "--python", python, "install", "--target", folder, "--no-compile"),
            *("--only-binary=:all:", "--root-user-action=ignore"),
            *(f"--platform={tag}_{target.name}" for tag in tags),
            *Path(wheels).glob("*.whl"),
        )
    # These name folders of the building machine.
    shutil.rmtree(folder / "bin")
    for path in folder.glob("*.dist-info/direct_url.json"):
        path.unlink()


def _add_libraries(source: Path, folder: Path) -> None:
    while names := [name for name in elf.absent_libraries(folder) if (source / name).exists()]:
        for name in names:
            shutil.copy(source / name, folder / "lib")


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)
