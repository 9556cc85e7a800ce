"""Generated incidents, with what real logs add to them: no innocent host is ever drained."""

import random
import re
from argparse import Namespace
from collections import Counter
from datetime import datetime, timedelta
from functools import cache

from benchmarks import make_postmortem
from benchmarks.make_postmortem import PCI, Job, address, clock, name
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.gather import JobLogs
from mlx_exporter.postmortem.judge import judge

INCIDENTS, NODES, GPUS = 1000, 8, 4
SCENARIOS = "flap flap dead xid xid regmr modifyqp sockets leaf".split()
WRITTEN = WriteTime(clock(86400).timestamp())
# Each is a fault that did the job no harm, as its lines and their seconds after the first.
HARMLESS = (
    [
        (
            0,
            "mlx5_core 0000:{pci}:00.0: print_health_info:429:(pid 0): synd 0x1: firmware "
            "internal error",
        )
    ],
    [(0, "mlx5_core 0000:{pci}:00.0: poll_health:819:(pid 0): device's health compromised")],
    [(0, "NVRM: Xid (PCI:0000:5d:00): 109, pid=41, name=python, CTX SWITCH TIMEOUT")],
    [(0, "NVRM: Xid (PCI:0000:5d:00): 79, pid=41, name=python, GPU has fallen off the bus.")],
    [
        (0, "mlx5_core 0000:29:00.0 ens1f0np0: Link down"),
        (4, "mlx5_core 0000:29:00.0 ens1f0np0: Link up"),
    ],
    [(0, "mlx5_core 0000:29:00.1: Port module event: module 1, Cable unplugged")],
    [
        (n, f"mlx5_core 0000:{{pci}}:00.0 mlx5_{{rail}}: Port: 1 Link {s}")
        for n, s in ((0, "DOWN"), (3, "ACTIVE"))
    ],
)


class SmallJob(Job):
    def train(self, t0, step):
        super().train(t0, 600)

    def nccl(self, t, node, gpu, text, where=None):
        if not text.startswith("Channel"):
            super().nccl(t, node, gpu, text, where)


def generate(rng, scenario, number):
    flags = {"nccl_debug": rng.choice(["INFO", "INFO", "WARN"]), "no_label": rng.random() < 0.5}
    nodes = 12 if scenario == "leaf" else NODES
    places = {"nodes": nodes, "culprit": rng.randint(1, nodes), "rail": rng.randrange(GPUS)}
    job = SmallJob(Namespace(scenario=scenario, job=number, seed=rng.random(), **flags, **places))
    job.boot()
    getattr(job, scenario)()
    return job


def add_events(rng, job):
    """On any innocent host at any time, but not on the rail that fails there as it fails."""
    for node in rng.choices([n for n in job.others if n in job.kernel], k=rng.randint(1, 3)):
        time = rng.choice(
            [rng.uniform(-900, 900), rng.uniform(-150, 150), rng.uniform(-9e4, 9e4), -3600]
        )
        rail = rng.randrange(GPUS)
        if (node, rail) in job.last_error and -70 < time < 70:
            continue
        for later, text in rng.choice(HARMLESS):
            job.dmesg(time + later, node, text.format(pci=PCI[rail], rail=rail))


@cache
def shifted(time, form, hours):
    return f"{datetime.strptime(time, form.replace('%e', '%d')) + timedelta(hours=hours):{form}}"


def in_zone(text, hours):
    """The kernel's times and Slurm's, as on hosts that are that far from the job's container."""

    def moved(form):
        return lambda match: shifted(match[0], form, hours)

    text = re.sub(r"(?<=\[)\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}", moved("%a %b %e %H:%M:%S %Y"), text)
    return re.sub(r"(?<=CANCELLED AT )\S+", moved("%Y-%m-%dT%H:%M:%S"), text)


def text_of(lines):
    return "".join(f"{line}\n" for _, line in sorted(lines, key=lambda own: own[0]))


def incident(rng, other_jobs):
    """The job, its files and hosts, and whether the evidence of the culprit is kept."""
    job = generate(rng, scenario := rng.choice(SCENARIOS), 884213)
    add_events(rng, job)
    kept = {n for n in job.kernel if rng.random() < 0.85}
    output = rng.choice(["slurm-{}.out", "train-{}.out", "logs/llama.{}.log"])
    kernel = rng.choice(["{}.dmesg", "dmesg-{}.txt", "{}/kern.log"])
    files = {kernel.format(name(n)): text_of(job.kernel[n]) for n in kept}
    files[output.format(884213)] = text_of(job.out)
    if rng.random() < 0.3:
        files[output.format(884100)] = rng.choice(other_jobs)
    hours, device = rng.choice([0, 0, 1, -8, 5.5]), rng.choice(["mlx5_", "ibs", "rail"])
    files = {
        file: re.sub(r"mlx5_(?=\d)", device, in_zone(text, hours)) for file, text in files.items()
    }
    hosts = [(address(n), [name(n)]) for n in job.nodes] * (rng.random() < 0.7)
    has_info = job.args.nccl_debug == "INFO"
    has_evidence = {
        "xid": job.bad in kept or has_info or bool(hosts),
        "sockets": has_info,
        "leaf": False,
    }.get(scenario, True)
    return job, files, hosts, has_evidence


def test_no_innocent_host_is_drained_and_the_culprit_is_still_named(monkeypatch):
    monkeypatch.setattr(make_postmortem, "GPUS", GPUS)
    monkeypatch.setattr(make_postmortem, "PCI", PCI[:GPUS])
    rng, other_jobs, counts, wrong = random.Random(26), [], Counter(), []
    for seed in range(3):
        healthy = SmallJob(
            Namespace(
                **vars(generate(rng, "flap", 884100).args) | {"nccl_debug": "INFO", "seed": seed}
            )
        )
        healthy.running()
        other_jobs.append(
            text_of(healthy.out).replace("gpu00", "gpu10").replace("198.18.0.", "198.18.9.")
        )

    for number in range(INCIDENTS):
        job, files, hosts, has_evidence = incident(rng, other_jobs)
        logs = JobLogs()
        for file, text in files.items():
            logs.read(file, [text.encode()], WRITTEN)
        verdict = judge(logs, hosts)

        culprits = job.truth["drain"]
        if any(suspect.drain and suspect.host not in culprits for suspect in verdict.suspects):
            wrong.append((number, job.args, verdict.headline))
        if has_evidence:
            is_named = [suspect.host for suspect in verdict.suspects] == culprits
            counts.update(kept=1, named=is_named)
            counts[job.args.scenario, "missed"] += not is_named

    print(f"innocent hosts drained: {len(wrong)} of {INCIDENTS}; culprits: {dict(counts)}")
    assert wrong == []
    assert counts["named"] >= 0.9 * counts["kept"] > INCIDENTS / 2
