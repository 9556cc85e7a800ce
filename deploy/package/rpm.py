"""The RPM package."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from .target import DESCRIPTION, GLIBC, HERE, NAME, PREFIX, SUMMARY, VERSION, Architecture


def write(root: Path, target: Architecture, rpmbuild: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        macros = {
            "_topdir": folder,
            "_tmppath": folder,
            "_dbpath": folder,
            "_rpmdir": folder,
            "_rpmfilename": output.name,
            "_buildhost": "localhost",
            "_binary_payload": "w6.gzdio",
            # The files are finished: no stripping, compiling or links to debugging information.
            "__os_install_post": "%{nil}",
            "_build_id_links": "none",
            # The default, but quoted, since the checkout's path may hold a space.
            "__check_files": "'%{_rpmconfigdir}/check-files' '%{buildroot}'",
            "tree": root,
            "scripts": HERE / "scripts",
            "top": PREFIX,
            "package_name": NAME,
            "package_version": VERSION,
            "package_summary": SUMMARY,
            "package_description": DESCRIPTION,
            "glibc": GLIBC,
        }
        command = [str(rpmbuild), "-bb", "--quiet", f"--target={target.name}-linux"]
        command += [f"--define={name} {value}" for name, value in macros.items()]
        subprocess.run([*command, HERE / f"{NAME}.spec"], check=True)
        shutil.move(Path(folder, output.name), output)
