"""The real programs of the drill. A client on rxe0 always talks to a server on rxe1.

Each is a context manager that starts the program in a job. Control connections use the loopback
where a program allows it, like a management network.
"""

from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from tests.drill.cells import CLIENT, SERVER
from tests.support.tools import run
from tests.support.waiting import wait_for

# The default port of perftest and ibv_rc_pingpong.
_PORT = 18515


class Settings(NamedTuple):
    exchanges: int = 10
    # The client's. Index 1 holds its IPv4 address.
    gid_index: int = 1
    # A command that the client is run under.
    client_prefix: str = ""


class Running(NamedTuple):
    # The client, and then the server if it is a task of its own.
    tasks: list[Popen]
    kill_server: Callable[[], None]


def _rank(job, host, command):
    # Lines are written at once, as under `srun --unbuffered`, so a kill loses none.
    shim = f"LD_PRELOAD={Path('finite_retry.so').resolve()}"
    return job.on(host, ["env", shim, "stdbuf", "-oL", *command.split()])


def _is_listening():
    # Connecting to find out would use up the server's only connection.
    on_tcp = run("ss", "-Hltn", f"sport = :{_PORT}").stdout
    return on_tcp or "LISTEN" in run("rdma", "resource", "show", "cm_id").stdout


@contextmanager
def _pair(job, settings, server, client):
    listener = job.start(_rank(job, SERVER, server))
    wait_for(_is_listening, "the server to listen")
    caller = job.start(_rank(job, CLIENT, f"{settings.client_prefix} {client}"))
    yield Running([caller, listener], lambda: job.kill(SERVER))


def perftest(job, settings):
    both = f"ib_write_bw -F -t 4 -n {settings.exchanges}"
    client = f"{both} -d rxe0 -x {settings.gid_index} 127.0.0.1"
    return _pair(job, settings, f"{both} -d rxe1 -x 1", client)


def pingpong(job, settings):
    both = f"ibv_rc_pingpong -s 65536 -n {settings.exchanges}"
    client = f"{both} -d rxe0 -g {settings.gid_index} 127.0.0.1"
    return _pair(job, settings, f"{both} -d rxe1 -g 1", client)


def rping(job, settings):
    both = f"rping -a 192.0.2.2 -S 60000 -C {settings.exchanges}"
    return _pair(job, settings, f"{both} -s", f"{both} -c -I 192.0.2.1")


def _under_ucx(device, gid_index):
    return f"""env UCX_TLS=rc_verbs,ud_verbs,self UCX_UD_VERBS_ETH_DGID_CHECK=n
        UCX_NET_DEVICES={device}:1 UCX_IB_GID_INDEX={gid_index}"""


def ucx(job, settings):
    test = f"ucx_perftest -p {_PORT} 127.0.0.1 -t tag_bw -s 65536 -w 1 -f -n {settings.exchanges}"
    server = f"{_under_ucx('rxe1', 1)} ucx_perftest -p {_PORT}"
    return _pair(job, settings, server, f"{_under_ucx('rxe0', settings.gid_index)} {test}")


@contextmanager
def openmpi(job, settings):
    ring = f"{Path('ring').resolve()} {settings.exchanges}"
    client = f"{settings.client_prefix} {_under_ucx('rxe0', settings.gid_index)} {ring}"
    mpirun = """mpirun --allow-run-as-root --oversubscribe --bind-to none
        --mca oob_tcp_if_include lo --mca pml ucx --mca btl self --mca osc ^ucx
        --mca pml_ucx_tls any --mca pml_ucx_devices any""".split()
    first = _rank(job, CLIENT, client)
    second = _rank(job, SERVER, f"{_under_ucx('rxe1', 1)} {ring}")
    launcher = job.start([*mpirun, "-n", "1", *first, ":", "-n", "1", *second])
    yield Running([launcher], lambda: job.kill(SERVER))


_TARGET = Path("/sys/kernel/config/nvmet")
_EXPORT = _TARGET / "ports/1/subsystems/lab"


def _set_up_nvme_target():
    run("modprobe", "-a", "configfs", "loop", "nvmet-rdma", "nvme-rdma")
    run("mount", "-t", "configfs", "none", _TARGET.parent)
    run("truncate", "-s", "16M", "/run/disk.img")
    disk = run("losetup", "--find", "--show", "/run/disk.img").stdout.strip()
    for name, value in {
        "subsystems/lab/attr_allow_any_host": "1",
        "subsystems/lab/namespaces/1/device_path": disk,
        "subsystems/lab/namespaces/1/enable": "1",
        "ports/1/addr_trtype": "rdma",
        "ports/1/addr_adrfam": "ipv4",
        "ports/1/addr_traddr": "192.0.2.2",
        "ports/1/addr_trsvcid": "4420",
    }.items():
        (_TARGET / name).parent.mkdir(exist_ok=True)
        (_TARGET / name).write_text(value)


@contextmanager
def nvme(job, settings):
    """The job reads a disk that the kernel serves to itself. It fails once the kernel gives up."""
    if not _TARGET.exists():
        _set_up_nvme_target()
    _EXPORT.symlink_to(_TARGET / "subsystems/lab")
    try:
        Path("/dev/nvme-fabrics").write_text(
            "transport=rdma,traddr=192.0.2.2,host_traddr=192.0.2.1,trsvcid=4420,nqn=lab,"
            "nr_io_queues=1,queue_size=16,reconnect_delay=1,ctrl_loss_tmo=1"
        )
        disk = wait_for(lambda: next(Path("/dev").glob("nvme*n1"), None), "the disk")
        read = f"dd if={disk} of=/dev/null bs=64k count=16 iflag=direct status=none"
        loop = f"for _ in $(seq {settings.exchanges}); do {read} || exit; done"
        reader = job.start(["sh", "-c", loop])
        yield Running([reader], _EXPORT.unlink)
    finally:
        for control in Path("/sys/class/nvme").glob("*/delete_controller"):
            with suppress(FileNotFoundError):
                control.write_text("1")
        wait_for(lambda: not any(Path("/sys/class/nvme").iterdir()), "the controller to go")
        _EXPORT.unlink(missing_ok=True)


PROGRAMS = {own.__name__: own for own in (perftest, pingpong, rping, ucx, openmpi, nvme)}
