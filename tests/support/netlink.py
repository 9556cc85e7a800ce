"""A stand-in for the kernel's RDMA netlink and for /proc. `tests/lab` has the real ones.

kernel = Kernel(folder, ["mlx5_0", "mlx5_1"])
kernel.start(4000, slurm(7002), "mlx5_0")
start_exporter(config, sysfs=sysfs, program=kernel.program)
"""

import errno
import json
import os
import shutil
import struct
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from mlx_exporter.cli import main
from mlx_exporter.host import netlink
from mlx_exporter.jobs import owners

GET, RES_GET, QP_GET, PD_GET, CTX_GET = 1, 9, 10, 14, 22
RTS, ERR = 3, 6
POD_UID = "0a1b2c3d-1111-2222-3333-444455556666"
SERVICE = "0::/system.slice/storage.service"


def slurm(job):
    name = job if isinstance(job, str) else f"job_{job}"
    return f"0::/system.slice/slurmstepd.scope/{name}/step_0/user/task_0"


def pod(uid=POD_UID):
    return f"0::/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/crio-ab12.scope"


class Kernel:
    """Its state is in files, so that an exporter in another process sees each change."""

    def __init__(self, folder, devices, *, real_proc=False):
        self.folder = folder
        self.proc = Path("/proc") if real_proc else folder / "proc"
        # By device. A context is [number, thread, the thread of each protection domain].
        self.contexts = {name: [] for name in devices}
        # By device and number: [state, thread].
        self.queue_pairs = {name: {} for name in devices}
        self.refused = []
        # The requests of this process, by command and whether they are dumps.
        self.asked = Counter()
        self._numbers = iter(range(10**6))
        folder.mkdir(parents=True, exist_ok=True)
        if not real_proc:
            self.add_process(1, "0::/init.scope", parent=0, uid=0)
            (self.proc / "self" / "ns").mkdir(parents=True)
            (self.proc / "self" / "ns" / "pid").symlink_to("pid:[4026531836]")
        self.save()

    @property
    def program(self):
        """Takes the place of `mlx-exporter`."""
        path = self.folder / "mlx-exporter"
        path.write_text(
            f"#!{sys.executable} -P\nimport runpy, sys\n"
            f"sys.argv[1:1] = {[str(self.folder), str(self.proc)]!r}\n"
            f"runpy.run_path({__file__!r}, run_name='__main__')\n"
        )
        path.chmod(0o755)
        return path

    def install(self, monkeypatch):
        """In this process."""
        monkeypatch.setattr(netlink, "open_socket", lambda _: _Socket(self.folder, self.asked))
        monkeypatch.setattr(owners, "PROC", str(self.proc))
        return self

    def add_process(self, thread, cgroup, *, pid=None, parent=1, uid=1000, title="python"):
        status = f"Name:\tx\nTgid:\t{pid or thread}\nPPid:\t{parent}\nUid:\t{uid}\t{uid}\n"
        (folder := self.proc / str(thread)).mkdir(parents=True, exist_ok=True)
        for name, text in ("cgroup", f"{cgroup}\n"), ("status", status), ("cmdline", f"{title}\0"):
            (folder / name).write_text(text)

    def start(self, thread, cgroup, *devices, **process):
        self.add_process(thread, cgroup, **process)
        self.open(thread, *devices)

    def open(self, thread, *devices, domains=1):
        for device in devices:
            self.contexts[device].append([next(self._numbers), thread, *[thread] * domains])
        self.save()

    def kill(self, thread):
        for device, own in self.contexts.items():
            self.contexts[device] = [context for context in own if context[1] != thread]
        self.save()
        shutil.rmtree(self.proc / str(thread))

    def save(self):
        state = [self.contexts, self.queue_pairs, self.refused]
        (self.folder / "new.json").write_text(json.dumps(state))
        os.replace(self.folder / "new.json", self.folder / "kernel.json")


class _Socket:
    def __init__(self, folder, asked):
        self._state = (folder / "kernel.json").read_bytes()
        self._asked = asked

    def send(self, request):
        command, flags = struct.unpack_from("=HH", request, 4)
        self._asked[command & 0x3FF, flags != 1] += 1
        self._datagrams = iter(_answer(self._state, request))

    def recv(self, _size):
        return next(self._datagrams)

    def close(self):
        pass


@cache
def _answer(state, request):
    contexts, queue_pairs, refused = json.loads(state)
    _, kind, flags, sequence, _ = struct.unpack_from("=IHHII", request)
    asked = {key: value for _, key, value in struct.iter_unpack("=HHI", request[16:])}

    def message(kind, body):
        return struct.pack("=IHHII", 16 + len(body), kind, 0, sequence, 0) + body

    command, name = kind & 0x3FF, list(contexts)[asked.get(1, 0)]
    try:
        if command in refused:
            raise OSError(errno.EINVAL, "")
        if command == GET:
            bodies = [_pack((1, index), (2, own)) for index, own in enumerate(contexts)]
        else:
            bodies = _resources(command, asked, contexts[name], queue_pairs[name])
    except OSError as error:
        return [message(2 if flags == 1 else 3, struct.pack("=i", -error.errno))]
    return [*(message(kind, body) for body in bodies), message(3, bytes(4))]


def _resources(command, asked, contexts, queue_pairs):
    pairs = {
        int(number): _pack((3, 1), (21, int(number)), (28, thread), (27, bytes([state])))
        for number, (state, thread) in queue_pairs.items()
    }
    if command == RES_GET:
        return [_pack((15, _pack((16, _pack((17, "qp"), (18, struct.pack("=Q", len(pairs))))))))]
    if 21 in asked:
        if asked[21] not in pairs:
            raise OSError(errno.ENOENT, "")
        return [pairs[asked[21]]]
    domains = [_pack((64, number), (28, thread)) for number, _, *own in contexts for thread in own]
    table, rows = {
        QP_GET: (19, list(pairs.values())),
        CTX_GET: (86, [_pack((64, number), (28, thread)) for number, thread, *_ in contexts]),
        PD_GET: (46, [_pack((29, "ib_core")), *domains]),
    }[command]
    batches = (rows[start : start + 500] for start in range(0, len(rows), 500))
    return [_pack((table, _pack(*((table + 1, row) for row in batch)))) for batch in batches]


def _pack(*attributes):
    data = b""
    for kind, value in attributes:
        if value is not None:
            value = struct.pack("=I", value) if isinstance(value, int) else value
            value = f"{value}\0".encode() if isinstance(value, str) else value
            data += struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
    return data


if __name__ == "__main__":
    _folder, owners.PROC = Path(sys.argv[1]), sys.argv[2]
    netlink.open_socket = lambda _: _Socket(_folder, Counter())
    sys.exit(main(sys.argv[3:]))
