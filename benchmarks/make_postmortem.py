#!/usr/bin/env python3
"""Write the logs of one failed Slurm/NCCL job, with the right answer beside them.

    make_postmortem.py OUT [--nodes 64] [--culprit 37] [--rail 3] [--scenario flap] [--seed 1]

OUT/slurm-JOB.out   every rank, interleaved, as `srun --label` writes it
OUT/dmesg/NODE.*    `dmesg -T` of each node: plain, .gz and (unless --gz-only) .xz, .bz2, .zst
OUT/hosts           the addresses by which NCCL names peers
OUT.json            what an operator should conclude

Scenarios
  flap      one port drops for 40 s; its rail's peers log status 12, and so does the culprit
  dead      the node dies and logs nothing; peers log status 12 on every rail
  xid       a GPU falls off the bus and its rank exits; peers log status 12; the fabric is sound
  regmr     start-up: ibv_reg_mr fails with ENOMEM on the culprit (memlock)
  modifyqp  start-up: ibv_modify_qp times out towards the culprit
  sockets   no failure: the culprit finds no IB device and the job runs slowly over TCP
  leaf      one rail drops on eight nodes at once; no node is to blame

Every dmesg has harmless boot messages, and one innocent node has a three-day-old cable event.
Lines are written after NCCL 2.22, PyTorch 2.x and mlx5, not captured. Standard library
only; .zst needs the zstd program, and is left plain without it.
"""

import argparse
import bz2
import gzip
import json
import lzma
import random
import shutil
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

GPUS = 8
PCI = ["18", "40", "4f", "5e", "9a", "c0", "ce", "dc"]
FAULT = datetime(2026, 12, 24, 3, 2, 11)
BOOT = -9 * 86400


def name(node):
    return f"gpu{node:03d}"


def address(node):
    return f"198.18.{node // 250}.{node % 250 + 1}"


def clock(t):
    return FAULT + timedelta(seconds=t)


class Job:
    """Times are seconds from the fault."""

    def __init__(self, args):
        self.args = args
        self.rng = random.Random(args.seed)
        self.nodes = list(range(1, args.nodes + 1))
        self.bad, self.rail = args.culprit, args.rail
        self.others = [n for n in self.nodes if n != self.bad]
        self.ranks = [(n, g) for n in self.nodes for g in range(GPUS)]
        self.pid = {n: self.rng.randint(20_000, 900_000) for n in self.nodes}
        self.out = []
        self.kernel = {n: [] for n in self.nodes}
        self.last_error = {}
        self.truth = {
            "scenario": args.scenario,
            "job": args.job,
            "culprit": name(self.bad),
            "culprit_address": address(self.bad),
            "fault_time": FAULT.isoformat(),
            "status_12": 0,
            "flushes": 0,
            "watchdog_timeouts": 0,
        }

    def rank(self, node, gpu):
        return (node - 1) * GPUS + gpu

    def say(self, t, node, gpu, text):
        label = "" if self.args.no_label else f"{self.rank(node, gpu):3d}: "
        self.out.append((t, "\n".join(label + line for line in text.split("\n"))))

    def nccl(self, t, node, gpu, text, where=None):
        pid = self.pid[node] + gpu
        head = f"{name(node)}:{pid}:{pid + 211} [{gpu}]"
        if where:
            self.say(t, node, gpu, f"\n{head} {where} NCCL WARN {text}")
        elif self.args.nccl_debug == "INFO":
            self.say(t, node, gpu, f"{head} NCCL INFO {text}")

    def dmesg(self, t, node, text):
        self.kernel[node].append((t, f"[{clock(t):%a %b %e %T %Y}] {text}"))

    def boot(self):
        for n in self.nodes:
            self.dmesg(BOOT, n, "Linux version 5.15.0-119-generic (buildd@lcy02-amd64-075)")
            for bus in PCI:
                dev = f"mlx5_core 0000:{bus}:00.0"
                self.dmesg(BOOT + 9, n, f"{dev}: firmware version: 28.39.1002")
                self.dmesg(
                    BOOT + 9,
                    n,
                    f"{dev}: 504.112 Gb/s available PCIe bandwidth (32.0 GT/s PCIe x16 link)",
                )
                self.dmesg(BOOT + 10, n, f"{dev}: Port module event: module 0, Cable plugged")
            # The management card's second port has no cable.
            self.dmesg(
                BOOT + 11, n, "mlx5_core 0000:29:00.1: Port module event: module 1, Cable unplugged"
            )
            self.dmesg(BOOT + 20, n, "mlx5_core 0000:29:00.0 ens1f0np0: Link up")
            self.dmesg(BOOT + 20, n, "mlx5_core 0000:29:00.1 ens1f1np1: Link down")
            self.dmesg(BOOT + 45, n, "Lustre: Mounted scratch-client")
        herring = self.rng.choice(self.others)
        self.truth["red_herring"] = name(herring)
        self.dmesg(
            -3 * 86400,
            herring,
            "mlx5_core 0000:9a:00.0: Port module event: module 0, Cable unplugged",
        )
        self.dmesg(
            -3 * 86400 + 95,
            herring,
            "mlx5_core 0000:9a:00.0: Port module event: module 0, Cable plugged",
        )

    def start(self, t0, no_ib=None, complete=True):
        devices = " ".join(f"[{i}]mlx5_{i}:1/IB" for i in range(GPUS))
        self.say(t0, 1, 0, "NCCL version 2.22.3+cuda12.4")
        for n, g in self.ranks:
            t, oob = t0 + self.rng.random(), f"bond0:{address(n)}<0>"
            self.nccl(t, n, g, f"Bootstrap : Using {oob}")
            if n == no_ib:
                self.nccl(t + 1, n, g, "NET/IB : No device found.")
                self.nccl(t + 1, n, g, f"NET/Socket : Using [0]{oob}")
                self.nccl(t + 1, n, g, "Using network Socket")
            else:
                self.nccl(t + 1, n, g, f"NET/IB : Using {devices} [RO]; OOB {oob}")
                self.nccl(t + 1, n, g, "Using network IB")
            me, to = self.rank(n, g), self.rank(n % len(self.nodes) + 1, g)
            via = "Socket/0" if n == no_ib else f"IB/{g}/GDRDMA"
            for channel in range(4):
                self.nccl(
                    t + 3,
                    n,
                    g,
                    f"Channel {channel:02d}/0 : {me}[{g}] -> {to}[{g}] [send] via NET/{via}",
                )
            if complete:
                self.nccl(
                    t + 5,
                    n,
                    g,
                    f"ncclCommInitRankConfig comm 0x55d0c8a1 rank {me} nranks {len(self.ranks)}"
                    f" cudaDev {g} nvmlDev {g} busId {PCI[g]}000 - Init COMPLETE",
                )

    def train(self, t0, step):
        for i in range(int(-t0 / step)):
            t = t0 + i * step
            self.say(
                t,
                self.nodes[-1],
                GPUS - 1,
                f" [{clock(t):%F %T}] iteration {i:8d} | elapsed time per iteration"
                f" (ms): {step * self.rng.uniform(990, 1010):.1f} | lm loss: {2 + 9 / (i + 1):.4E} |",
            )

    def fail(self, t, node, gpu, peer):
        """One status 12, then the flushes behind it."""
        port = self.rng.randint(33_000, 60_000)
        for i in range(1 + self.rng.randint(8, 24)):
            status, vendor = (5, self.rng.choice([244, 249])) if i else (12, 129)
            text = (
                f"NET/IB: Got completion from peer {address(peer)}<{port}> with status={status}"
                f" opcode={self.rng.choice([0, 129])} len=0 vendor err {vendor} (Send) hca mlx5_{gpu}"
            )
            self.nccl(t + i / 1000, node, gpu, text, "transport/net_ib.cc:2244")
            self.truth["flushes" if i else "status_12"] += 1
        self.nccl(t + 0.1, node, gpu, "proxy.cc:728 -> 6 [Progress Thread]")
        self.last_error[node, gpu] = (t, text)

    def peers(self, count):
        return self.rng.sample(self.others, min(count, len(self.others)))

    def neighbours(self):
        """In a ring, only these two talk to the culprit."""
        at = self.nodes.index(self.bad)
        return [self.nodes[at - 1], self.nodes[(at + 1) % len(self.nodes)]]

    def collapse(self, victims, silent=None):
        """Ranks with an error abort; a few who talk to them blame them in turn; the rest time out."""
        self.truth["direct_victims"] = sorted(map(name, victims))
        rest = [n for n in self.others if n not in victims]
        second = self.rng.sample(rest, min(3, len(rest)))
        self.truth["second_wave"] = sorted(map(name, second))
        for n in second:
            self.fail(self.rng.uniform(75, 95), n, self.rail, self.rng.choice(victims[:2]))
        for n, g in self.ranks:
            if n == silent:
                continue
            r = self.rank(n, g)
            t, text = self.last_error.get((n, g), (None, None))
            t = t + 5 if text else 600 + self.rng.random()
            head = f"[rank{r}]:[E{clock(t):%m%d %T.%f}000 ProcessGroupNCCL.cpp"
            if text:
                self.say(
                    t,
                    n,
                    g,
                    f"{head}:1895] [PG ID 0 PG GUID 0(default_pg) Rank {r}] Process group watchdog thread"
                    " terminated with exception: NCCL error: remote process exited or there was a network error,"
                    " NCCL version 2.22.3\nncclRemoteError: A call failed possibly due to a network error or a"
                    f" remote process exiting prematurely.\nLast error:\n{text}",
                )
            else:
                self.truth["watchdog_timeouts"] += 1
                self.say(
                    t,
                    n,
                    g,
                    f"{head}:629] [Rank {r}] Watchdog caught collective operation timeout:"
                    " WorkNCCL(SeqNum=88213, OpType=ALLREDUCE, NumelIn=268435456, NumelOut=268435456,"
                    f" Timeout(ms)=600000) ran for {600_000 + self.rng.randint(1, 99)} milliseconds before timing out.",
                )
        self.cancel(610, victims[0])

    def cancel(self, t, first):
        self.out.append(
            (
                t,
                f"srun: error: {name(first)}: task {self.rank(first, self.rail)}: Aborted (core dumped)",
            )
        )
        self.out.append(
            (
                t + 1,
                f"slurmstepd: error: *** STEP {self.args.job}.0 ON {name(1)} CANCELLED AT {clock(t):%FT%T} ***",
            )
        )

    def running(self):
        self.start(-4 * 3600 - 30)
        self.train(-4 * 3600, 2.5)

    def flap(self):
        self.running()
        bad, rail = self.bad, self.rail
        self.truth.update(
            drain=[name(bad)], device=f"mlx5_{rail}", first_event="port error on the culprit"
        )
        dev = f"mlx5_core 0000:{PCI[rail]}:00.0"
        self.dmesg(0, bad, f"{dev} mlx5_{rail}: Port: 1 Link DOWN")
        self.dmesg(38, bad, f"{dev} mlx5_{rail}: Port: 1 Link INIT")
        self.dmesg(40, bad, f"{dev} mlx5_{rail}: Port: 1 Link ACTIVE")
        self.dmesg(40, bad, f"IPv6: ADDRCONF(NETDEV_CHANGE): ib{rail}: link becomes ready")
        for g in range(GPUS):
            for t, event in ((0, "port error"), (40, "port active")):
                self.nccl(
                    t + g / 100,
                    bad,
                    g,
                    f"NET/IB : mlx5_{rail}:1 Got async event : {event}",
                    "transport/net_ib.cc:194",
                )
        victims = self.neighbours()
        self.fail(
            30, bad, rail, victims[0]
        )  # the culprit blames an innocent node, and does so first
        for n in victims:
            self.fail(self.rng.uniform(30.5, 36), n, rail, bad)
        self.collapse(victims)

    def dead(self):
        self.running()
        self.truth.update(drain=[name(self.bad)], first_event="the culprit fell silent")
        victims = self.neighbours()
        for n in victims:
            for g in self.rng.sample(range(GPUS), 3):
                self.fail(self.rng.uniform(30, 36), n, g, self.bad)
        self.collapse(victims, silent=self.bad)
        self.out.append((300, f"srun: error: Node failure on {name(self.bad)}"))
        del self.kernel[self.bad]

    def xid(self):
        self.running()
        self.truth.update(
            drain=[name(self.bad)], first_event="Xid 79 on the culprit; the fabric is sound"
        )
        self.dmesg(
            0,
            self.bad,
            "NVRM: Xid (PCI:0000:5d:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
        )
        self.say(
            1,
            self.bad,
            self.rail,
            f"[rank{self.rank(self.bad, self.rail)}]: RuntimeError: CUDA error: unspecified launch failure",
        )
        victims = self.neighbours()
        for n in victims:
            self.fail(self.rng.uniform(31, 37), n, self.rail, self.bad)
        self.collapse(victims)

    def leaf(self):
        self.running()
        rack = self.nodes[:8]
        self.truth.update(
            drain=[], device=f"mlx5_{self.rail}", first_event="one rail drops on a whole rack"
        )
        for at, n in enumerate(rack):
            self.nccl(
                self.rng.random(),
                n,
                0,
                f"NET/IB : mlx5_{self.rail}:1 Got async event : port error",
                "transport/net_ib.cc:194",
            )
            self.fail(self.rng.uniform(30, 36), n, self.rail, rack[at - 1])
        self.collapse(rack)

    def abort_at_start(self, failing):
        for (n, g), text in failing.items():
            r = self.rank(n, g)
            self.nccl(self.rng.random(), n, g, text, "misc/ibvwrap.cc:302")
            self.say(
                2,
                n,
                g,
                f"[rank{r}]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:268, unhandled"
                f" system error (run with NCCL_DEBUG=INFO for details), NCCL version 2.22.3\n[rank{r}]: ncclSystemError:"
                f" System call (e.g. socket, malloc) or external library call failed or device error.\n[rank{r}]: Last error:"
                f"\n[rank{r}]: {text}",
            )
        for n in self.peers(4):
            self.nccl(
                4,
                n,
                self.rail,
                f"socketProgress: Connection closed by remote peer {name(self.bad)}<41812>",
                "misc/socket.cc:50",
            )
        self.cancel(10, next(iter(failing))[0])

    def regmr(self):
        self.start(-10, complete=False)
        self.truth.update(
            drain=[name(self.bad)], first_event="ibv_reg_mr ENOMEM: slurmd's memlock limit"
        )
        for g in range(GPUS):
            self.say(
                -5,
                self.bad,
                g,
                "libibverbs: Warning: RLIMIT_MEMLOCK is 65536 bytes.\n    This will severely limit memory registrations.",
            )
        self.abort_at_start(
            {
                (self.bad, g): "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
                for g in range(GPUS)
            }
        )

    def modifyqp(self):
        self.start(-10, complete=False)
        self.truth.update(
            drain=[name(self.bad)],
            device=f"mlx5_{self.rail}",
            first_event="ibv_modify_qp timed out: no path to the culprit",
        )
        victims = self.neighbours()
        self.truth["direct_victims"] = sorted(map(name, victims))

        def gid(n):
            return f"::ffff:198.19.{16 * self.rail + n // 250}.{n % 250 + 1}"

        self.abort_at_start(
            {
                (
                    n,
                    self.rail,
                ): f"Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_{self.rail}:1, curr state"
                f" INIT, next state RTR, local GID index 3, local GID {gid(n)}, remote GID {gid(peer)}"
                for n, peer in [(v, self.bad) for v in victims] + [(self.bad, victims[0])]
            }
        )

    def sockets(self):
        self.start(-4 * 3600 - 30, no_ib=self.bad)
        self.train(-4 * 3600, 31)
        self.truth.update(
            drain=[name(self.bad)], first_event="NET/IB found no device; NCCL uses sockets"
        )

    def write(self, root):
        def text(lines):
            return "".join(
                line + "\n" for _, line in sorted(lines, key=lambda item: item[0])
            ).encode()

        (root / "dmesg").mkdir(parents=True)
        (root / f"slurm-{self.args.job}.out").write_bytes(text(self.out))
        packers = {
            "": bytes,
            ".gz": lambda data: gzip.compress(data, mtime=0),
            ".xz": lzma.compress,
            ".bz2": bz2.compress,
            ".zst": lambda data: (
                subprocess.run(
                    ["zstd", "-q"], input=data, stdout=subprocess.PIPE, check=True
                ).stdout
            ),
        }
        kinds = ["", "", ".gz"] + (
            [] if self.args.gz_only else [".xz", ".bz2", ".zst" if shutil.which("zstd") else ""]
        )
        for n, lines in self.kernel.items():
            kind = self.args.culprit_suffix if n == self.bad else kinds[n % len(kinds)]
            (root / "dmesg" / f"{name(n)}.dmesg{kind}").write_bytes(packers[kind](text(lines)))
        (root / "hosts").write_text("".join(f"{address(n)} {name(n)}\n" for n in self.nodes))
        suspects = self.truth["drain"]
        drain = None if self.args.scenario in ("regmr", "modifyqp", "sockets") else bool(suspects)
        answer = {
            **self.truth,
            "suspects": suspects,
            "drain": drain,
            "verdict": "host" if suspects else "shared",
        }
        if self.args.scenario == "sockets" and self.args.nccl_debug == "WARN":  # NCCL logs nothing
            answer = {"suspects": [], "drain": False}
        root.with_suffix(".json").write_text(json.dumps(answer, indent=2) + "\n")


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--culprit", type=int, default=37, help="from 1 to --nodes")
    parser.add_argument("--rail", type=int, default=3, choices=range(GPUS))
    parser.add_argument(
        "--scenario",
        default="flap",
        choices=["flap", "dead", "xid", "regmr", "modifyqp", "sockets", "leaf"],
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--job", type=int, default=884213)
    parser.add_argument(
        "--nccl-debug",
        default="INFO",
        choices=["INFO", "WARN"],
        help="WARN leaves out who has which address",
    )
    parser.add_argument("--no-label", action="store_true", help="srun without --label")
    parser.add_argument("--gz-only", action="store_true")
    parser.add_argument(
        "--culprit-suffix", default=".gz", choices=["", ".gz", ".xz", ".bz2", ".zst"]
    )
    args = parser.parse_args(argv)
    if args.nodes < 16 or not 1 <= args.culprit <= args.nodes:
        parser.error("give at least 16 nodes, and a --culprit from 1 to --nodes")
    if args.out.exists():
        parser.error(f"{args.out} already exists")
    job = Job(args)
    job.boot()
    getattr(job, args.scenario)()
    job.write(args.out)
    print(
        json.dumps({key: value for key, value in job.truth.items() if not isinstance(value, list)})
    )


if __name__ == "__main__":
    main()
