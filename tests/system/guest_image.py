"""The disk and the initramfs of a Debian with systemd, Slurm and perftest, and no Python."""

import hashlib
import shutil
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.tools import run, tool
from tests.system import debian

# Copied over the root, as they are.
FILES = Path(__file__).with_name("guest_files")
# The lab unpacks it.
KERNEL = debian.USER_CACHE / "rdma-lab" / "linux-image-amd64"
PACKAGES = (
    *("dbus", "iproute2", "kmod", "sudo", "systemd", "systemd-sysv", "udev"),
    *("ibverbs-providers", "ibverbs-utils", "perftest"),
    *("munge", "slurm-client", "slurmctld", "slurmd"),
)
BOOT_MODULES = "virtio_pci virtio_blk virtio_console crc32c_generic ext4 9pnet_virtio 9p".split()
INIT = """#!/busybox sh
set -e
for module in /modules/*.ko; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /new
exec /busybox switch_root /new /sbin/init
"""


def image():
    """A folder that holds `disk` and `initramfs`."""
    run(ROOT / "tests/lab/rdma-lab", "--prepare", timeout=debian.PATIENCE_SECONDS)
    sources = [Path(__file__), *sorted(path for path in FILES.rglob("*") if path.is_file())]
    recipe = _digest(_release(), *(path.read_text() for path in sources))
    return debian.cached(f"guest-{recipe}", _build)


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def _release():
    (modules,) = (KERNEL / "lib/modules").iterdir()
    return modules.name


def _install_packages(root):
    debian.install(debian.copy(debian.bare_root(), root), *PACKAGES)


def _build(folder):
    folder.mkdir()
    installed = debian.cached(f"{debian.bare_root().name}-{_digest(*PACKAGES)}", _install_packages)
    root = debian.copy(installed, folder / "root")
    _configure(root)
    run(tool("mke2fs"), "-q", "-t", "ext4", "-d", root, folder / "disk", "2G")
    shutil.rmtree(root)
    _write_initramfs(folder / "initramfs")


def _configure(root):
    run("cp", "--recursive", f"{FILES}/.", root, umask=0o022)
    run("chmod", "--recursive", "a+rX", *(root / p.relative_to(FILES) for p in FILES.glob("*/*")))
    run("cp", "--archive", KERNEL / "lib/modules", root / "usr/lib")
    (root / "usr/sbin/policy-rc.d").unlink()
    (root / "etc/resolv.conf").write_text("")
    inside = debian.chroot(root)
    run(*inside, "useradd", "--create-home", "alice", umask=0o022)
    run(*inside, "systemctl", "enable", "agent", "rxe")
    run(*inside, "systemctl", "disable", "munge", "slurmctld", "slurmd")
    idle = "serial-getty@ttyS0 getty-static getty@tty1 e2scrub_reap systemd-logind".split()
    timers = [path.name for path in root.glob("etc/systemd/system/timers.target.wants/*")]
    run(*inside, "systemctl", "mask", *idle, *timers, "dpkg-db-backup.timer")


def _write_initramfs(output):
    tree = output.with_name("tree")
    for name in "dev", "modules", "new":
        (tree / name).mkdir(parents=True)
    shutil.copy(KERNEL / "busybox", tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    options = "-C", "/dev/null", "-d", KERNEL, "-S", _release(), "--show-depends", "--all"
    steps = run(tool("modprobe"), *options, *BOOT_MODULES).stdout.splitlines()
    modules = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
    # Numbered, so that they load in the order of their dependencies.
    for number, module in enumerate(modules, 100):
        run("sh", "-c", 'xz -dcf "$0" >"$1"', module, tree / "modules" / f"{number}.ko")
    run("sh", "-c", 'find . | cpio --quiet -o -H newc >"$0"', output, cwd=tree)
    shutil.rmtree(tree)
