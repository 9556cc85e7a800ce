"""Lines as each program writes them, and the verdict on files made of them."""

from datetime import datetime, timedelta

from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.gather import JobLogs
from mlx_exporter.postmortem.judge import judge

FAULT = datetime(2026, 12, 24, 3, 2, 11)
DAY = 86_400


def at(seconds):
    return FAULT + timedelta(seconds=seconds)


def address(number):
    return f"198.18.{number // 250}.{number % 250 + 1}"


def info(number, text):
    return f"n{number}:41:43 [0] NCCL INFO {text}"


def started(*numbers):
    return [
        info(number, text)
        for number in numbers
        for text in (f"Bootstrap: Using eth0:{address(number)}<0>", "Using network IB")
    ]


def warning(number, text, time=0):
    return f"[{at(time):%F %T}] n{number}:41:43 [0] transport/net_ib.cc:2244 NCCL WARN {text}"


def completion(number, peer, status, vendor, device="mlx5_3", time=30):
    failure = f"status={status} opcode=0 len=0 vendor err {vendor} (Send) hca {device}"
    return warning(
        number, f"NET/IB: Got completion from peer {address(peer)}<4011> with {failure}", time
    )


def timed_out(number, peer, device="mlx5_3", time=30):
    return completion(number, peer, 12, 129, device, time)


def port_event(number, event="port error", device="mlx5_3", time=0):
    return warning(number, f"NET/IB : {device}:1 Got async error event: {event}", time)


def torch(rank, text, time=600):
    return f"[rank{rank}]:[E{at(time):%m%d %T}.000000000 ProcessGroupNCCL.cpp:629] {text}"


def watchdog(rank, time=600):
    work = "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600004 milliseconds"
    return torch(rank, f"[Rank {rank}] Watchdog caught collective operation timeout: {work}", time)


def cancelled(why="", time=700, job=77):
    due = f" DUE TO {why}" if why else ""
    return f"slurmstepd: error: *** JOB {job} ON n1 CANCELLED AT {at(time):%FT%T}{due} ***"


def kernel(text, time=0):
    return f"[{at(time):%a %b %e %T %Y}] {text}"


def xid(number):
    return f"NVRM: Xid (PCI:0000:5d:00): {number}, pid=41, name=python, text"


LINK_DOWN = "mlx5_core 0000:5e:00.0 mlx5_3: Port: 1 Link DOWN"


def read(files):
    logs = JobLogs()
    for name, lines in files.items():
        data = "".join(f"{line}\n" for line in lines).encode()
        logs.read(name, [data], WriteTime(at(3600).timestamp()))
    return logs


def verdict_on(job=None, /, hosts=(), bounds=(), **kernel_logs):
    """`job` is a list of lines, or several by file name. Each keyword is a host's kernel log."""
    files = job if isinstance(job, dict) else {"job.out": job} if job else {}
    logs = read(files | {f"{host}.dmesg": own for host, own in kernel_logs.items()})
    return judge(logs, hosts, *(at(seconds).timestamp() for seconds in bounds))


def gist(verdict):
    """Such as `drain n2`, `suspect n2` or `unsure`."""
    if not verdict.suspects:
        return verdict.kind
    return ", ".join(f"{'drain' if s.drain else 'suspect'} {s.host}" for s in verdict.suspects)
