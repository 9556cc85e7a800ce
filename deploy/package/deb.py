"""The Debian package. Its format is simple, and not every building machine has dpkg."""

import hashlib
import tempfile
from pathlib import Path

from . import tarball
from .target import DESCRIPTION, GLIBC, HERE, NAME, SUMMARY, VERSION, Architecture

_SCRIPTS = {
    "preinst": "before-install",
    "postinst": "after-install",
    "prerm": "before-removal",
    "postrm": "after-removal",
}


def write(root: Path, target: Architecture, output: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "debian-binary").write_text("2.0\n")
        _describe(root, target, folder / "control")
        tarball.write(folder / "control", ".", folder / "control.tar.gz")
        # No other package owns /opt, so dpkg would remove it with this one.
        tarball.write(root, ".", folder / "data.tar.gz", unlisted=root / "opt")
        members = "debian-binary", "control.tar.gz", "data.tar.gz"
        output.write_bytes(b"!<arch>\n" + b"".join(_ar_member(folder / name) for name in members))


def _describe(root: Path, target: Architecture, folder: Path) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    fields = {
        "Package": NAME,
        "Version": VERSION,
        "Architecture": target.debian,
        "Maintainer": f"The authors of {NAME}",
        "Installed-Size": sum(path.stat().st_size for path in files) // 1024,
        "Depends": f"libc6 (>= {GLIBC})",
        "Suggests": "perftest",
        "Section": "net",
        "Priority": "optional",
        "Description": f"{SUMMARY}\n {DESCRIPTION}",
    }
    folder.mkdir()
    (folder / "control").write_text("".join(f"{key}: {value}\n" for key, value in fields.items()))
    with (folder / "md5sums").open("w") as sums:
        for path in files:
            digest = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
            print(f"{digest}  {path.relative_to(root)}", file=sums)
    for name, script in _SCRIPTS.items():
        (folder / name).write_text((HERE / "scripts" / script).read_text())
        (folder / name).chmod(0o755)


def _ar_member(path: Path) -> bytes:
    data = path.read_bytes()
    time, owner, group, mode = 0, 0, 0, "100644"
    header = f"{path.name:16}{time:<12}{owner:<6}{group:<6}{mode:8}{len(data):<10}`\n"
    return header.encode() + data + b"\n" * (len(data) % 2)
