"""The logs of a simulated job of 64 hosts, which one flapping port brings down."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

_HOSTS = range(1, 65)
_CULPRIT = 37
# (Seconds after the fault, reporter, peer). The culprit times out first, and names a neighbour.
_TIMEOUTS = (30, 37, 36), (31, 36, 37), (33, 38, 37), (80, 51, 36)


def write_failed_job(folder: Path, fault: datetime) -> None:
    def at(seconds: int) -> datetime:
        return fault + timedelta(seconds=seconds)

    def warning(seconds: int, host: int, text: str) -> str:
        return f"[{at(seconds):%F %T}] {_process(host)} transport/net_ib.cc:2244 NCCL WARN {text}"

    lines = [f"{_process(n)} NCCL INFO Bootstrap: Using bond0:{_address(n)}<0>" for n in _HOSTS]
    lines += [f"[{at(step - 900):%F %T}] step {step} | loss 2.31" for step in range(900)]
    lines.append(warning(0, _CULPRIT, "NET/IB : mlx5_3:1 Got async error event: port error"))
    for seconds, host, peer in _TIMEOUTS:
        for status, vendor in (12, 129), *[(5, 249)] * 20:
            failure = f"status={status} opcode=0 len=0 vendor err {vendor} (Send) hca mlx5_3"
            text = f"NET/IB: Got completion from peer {_address(peer)}<40112> with {failure}"
            lines.append(warning(seconds, host, text))
    lines += [
        f"[rank{rank}]:[E{at(600):%m%d %T}.000000000 ProcessGroupNCCL.cpp:629] [Rank {rank}] "
        "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=900, OpType=ALLREDUCE, "
        "Timeout(ms)=600000) ran for 600004 milliseconds before timing out."
        for rank, host in enumerate(_HOSTS)
        if host not in {reporter for _, reporter, _ in _TIMEOUTS}
    ]
    folder.mkdir()
    (folder / "slurm-884213.out").write_text("".join(f"{line}\n" for line in lines))
    kernel = f"[{fault:%a %b %e %T %Y}] mlx5_core 0000:5e:00.0 mlx5_3: Port: 1 Link DOWN\n"
    (folder / f"gpu{_CULPRIT:03}.dmesg.gz").write_bytes(gzip.compress(kernel.encode()))


def _process(host: int) -> str:
    return f"gpu{host:03}:4100:4311 [0]"


def _address(host: int) -> str:
    return f"198.18.0.{host + 1}"
