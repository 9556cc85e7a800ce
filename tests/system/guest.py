"""A virtual machine with systemd and two Soft-RoCE devices, and no network card."""

import base64
import select
import shlex
import subprocess
import time

from tests.support.tools import tool
from tests.support.waiting import wait_for
from tests.system.guest_image import KERNEL

# Only a failing test waits this long. An emulated CPU on a busy machine is very slow.
PATIENCE_SECONDS = 600
# tests/lab/rdma-lab gives the reasons. This guest's own time limits are as patient as the tests.
_KERNEL_OPTIONS = (
    "console=ttyS0 quiet tsc=reliable no_timer_check printk.devkmsg=on mitigations=off "
    f"cryptomgr.notests systemd.default_timeout_start_sec={PATIENCE_SECONDS}"
)


class Guest:
    """It sees the folder `shared` as /mnt. What it writes to its disk is dropped at the end."""

    def __init__(self, image, shared, folder):
        self._console = folder / "console"
        command = [
            # So that it ends even with a pytest that is killed.
            *(tool("setpriv"), "--pdeathsig=KILL", tool("qemu-system-x86_64")),
            *"-accel tcg,thread=multi -cpu Nehalem -smp 2 -m 1536".split(),
            *"-nodefaults -no-user-config -nic none -display none".split(),
            *("-kernel", KERNEL / "vmlinuz", "-initrd", image / "initramfs"),
            *("-append", _KERNEL_OPTIONS, "-serial", f"file:{self._console}"),
            *("-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on,cache=unsafe"),
            *("-virtfs", f"local,path={shared},mount_tag=dist,security_model=none,readonly=on"),
            *"-device virtio-serial-pci -chardev stdio,id=agent,signal=off".split(),
            *"-device virtserialport,chardev=agent,nr=1".split(),
        ]
        self._qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def attempt(self, script):
        """Run a bash script as root, up to its first failure. Gives its status and its output."""
        self._send(script)
        status, _, output = self._receive(script).partition(b" ")
        text = base64.b64decode(output).decode(errors="replace").strip()
        # pytest shows this beside a failure.
        print(time.strftime("%T"), f"{script.strip()!r:.80} gave {int(status)}, {text!r:.200}")
        return int(status), text

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\nexited with {status}\n{output}"
        return output

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")

    def wait_for(self, condition, what):
        # Asking without a pause would take the guest's CPU from what is being waited for.
        return wait_for(lambda: condition() or time.sleep(2), what, timeout=PATIENCE_SECONDS)

    def wait_for_boot(self):
        while self._receive("the boot") != b"up":
            pass

    def reboot(self):
        self._send("systemctl reboot")
        self.wait_for_boot()

    def close(self):
        with self._qemu:
            self._qemu.kill()

    def _send(self, script):
        self._qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self._qemu.stdin.flush()

    def _receive(self, what):
        is_ready = select.select([self._qemu.stdout], [], [], PATIENCE_SECONDS)[0]
        if not (line := is_ready and self._qemu.stdout.readline()):
            # A late answer would be taken for that of the next script.
            self._qemu.kill()
            raise AssertionError(f"no answer to {what}\n{self._console.read_text()[-4000:]}")
        return line.strip()
