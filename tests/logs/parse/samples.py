"""Log text for the parser's tests. Apart from the cases, all of it is composed."""

import json
import re

from mlx_exporter import scan
from mlx_exporter.catalogue.status import hex_code
from mlx_exporter.logs.parse.fault import Fault, Gap
from mlx_exporter.logs.parse.stream import scan_stream
from tests.support.paths import CASES

CASE_NAMES = sorted(path.stem for path in CASES.glob("*.log"))
# These are whole only when read as a paste, in which no wrapper or other line comes between.
UNWRAPPED_NAMES = [name for name in CASE_NAMES if name != "nccl-21"]
ZEROS = "00000000 00000000 00000000 00000000"


def case(name):
    return (CASES / f"{name}.log").read_text()


def undated(text):
    """With no times, so that its errors are live."""
    return re.sub(r"\d\d:\d\d:\d\d(?!:)", "", text)


def answer(name):
    errors = json.loads((CASES / f"{name}.json").read_text())["errors"]
    return [(e["status"], e["syndrome"], e["vendor_syndrome"], e["device"]) for e in errors]


def errors(text):
    return list(scan([text if isinstance(text, bytes) else text.encode()]))


def decoded(text):
    """In the shape of `answer`."""
    return [
        (e.status, hex_code(e.syndrome), hex_code(e.vendor_syndrome), e.device)
        for e in errors(text)
    ]


def found(text, written=None):
    return list(scan_stream([text if isinstance(text, bytes) else text.encode()], written))


def faults(text, kind=None, written=None):
    return [f for f in found(text, written) if isinstance(f, Fault) and kind in (None, f.kind)]


def gaps(text, reason):
    return [gap for gap in found(text) if isinstance(gap, Gap) and gap.reason == reason]


def lines(*parts, prefix=""):
    """Join lines and lists of lines."""
    flat = (line for part in parts for line in ([part] if isinstance(part, str) else part))
    return "".join(f"{prefix}{line}\n" for line in flat)


def behind(prefix, part):
    return [prefix + line for line in part]


def dump(host="node1", codes="8813", qp=0x123):
    last = f"00000000 0000{codes} 10{qp:06x} 000084d2"
    return [f"mlx5: {host}: got completion with error:", ZEROS, ZEROS, ZEROS, last]


def kernel_dump(device="mlx5_0", codes="8813", qp=0x123):
    header = f"{device}:dump_cqe:262:(pid 0): dump error cqe"
    return [header, *dump(codes=codes, qp=qp)[1:]]


def nccl(status=10, vendor=136, *, host="node1", port=4000, hca=""):
    return (
        f"{host}:41:48 [3] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer "
        f"192.0.2.8<{port}> with error {status}, opcode 0, len 0, vendor err {vendor}"
    ) + (hca and f" (Send) hca {hca}")


def says(message, rank=1):
    """A line of NCCL's, from a process of its own for each rank."""
    return f"node{rank // 8}:{rank}:{rank} [{rank % 8}] NCCL {message}"


def echo(**fields):
    return ["Last error:", nccl(**fields).partition("NCCL WARN ")[2]]


def perftest(status=10, vendor="0x88"):
    return f" Failed status {status}: wr_id 0 syndrom {vendor}"


def nvme(status=10):
    return f"nvme nvme0: SEND for CQE 0x1 failed with status some text ({status})"
