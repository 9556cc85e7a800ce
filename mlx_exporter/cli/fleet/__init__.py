"""`mlx-exporter fleet`"""

import asyncio
import json
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.cli.fleet.expect import expect_blocks
from mlx_exporter.cli.fleet.report import print_review
from mlx_exporter.cli.host_lists import EACH_NODE, Target, each_host_once, targets_of
from mlx_exporter.cli.remote import NoAnswerError, ask_histories
from mlx_exporter.cli.terminal import console
from mlx_exporter.config.values import ConfigError, split_list
from mlx_exporter.fleet.hosts import Host, Silent
from mlx_exporter.fleet.review import as_json, review
from mlx_exporter.fleet.traffic import is_of_traffic
from mlx_exporter.health.report import AdapterReport, HostReport
from mlx_exporter.jobs.slurm import find_job, list_nodes
from mlx_exporter.jobs.slurm_records import NodeState, SlurmError, SlurmJob
from mlx_exporter.runtime.hostlists import MAX_LISTED, is_name, is_named
from mlx_exporter.runtime.wording import printable

# Above the time that an exporter takes to give up on devices that hang.
_ANSWER_SECONDS = 8
_TRAFFIC_SECONDS = 5
_MAX_FILE_BYTES = 4 * 2**20
_VERDICTS = "ok", "warning", "critical"


class Plan(NamedTuple):
    targets: list[Target]
    credentials_file: Path | None
    job: SlurmJob | None
    # Empty unless the hosts are all of Slurm's.
    states: Mapping[str, NodeState]


def run(args: Namespace) -> int:
    if args.expect and args.format == "json":
        raise ConfigError("--expect prints YAML; leave out --format")
    plan, started = _plan(args), time.monotonic()
    is_running = bool(plan.job and plan.job.state == "RUNNING" and not args.expect)
    reports, failures = _ask(plan.targets, plan, keeps_traffic=is_running)
    before = reports if is_running else {}
    if before:
        time.sleep(max(started + _TRAFFIC_SECONDS - time.monotonic(), 1))
        reports = before | _ask(list(before), plan, keeps_traffic=True)[0]
    names = _names([*reports, *failures], reports)
    hosts = {target: Host(target.given, names[target], own) for target, own in reports.items()}
    result = review(
        hosts.values(),
        (
            Silent(t.given, names[t], why + _in_slurm(plan.states.get(t.host)))
            for t, why in failures.items()
        ),
        plan.states,
        {hosts[target]: report for target, report in before.items()},
    )
    if args.format == "json":
        print(json.dumps(as_json(result)))
    elif args.expect and hosts:
        print(expect_blocks(result.kinds), end="")
        return 0
    else:
        print_review(console(), result, plan.job, shows_all=args.all)
    if not hosts:
        return 2
    return int(any(host.report.verdict == "critical" for host in result.hosts))


def _plan(args: Namespace) -> Plan:
    entries = split_list(",".join(args.hosts or ()))
    flag = "--hosts-file" if args.hosts_file and not args.hosts else "--hosts"
    if args.hosts_file:
        entries += (entry for path in args.hosts_file for entry in _read_entries(path))
    elif args.hosts is None:
        entries = [EACH_NODE]
    needs_nodes, credentials_file = any(EACH_NODE in own for own in entries), args.credentials_file
    job, states = None if args.job is None else _job(args.job.strip()), {}
    nodes: Sequence[str] = job.nodes if job else ()
    if job and needs_nodes and not nodes:
        raise ConfigError(f"--job {job.id}: Slurm names no nodes for it; has it started?")
    if job and needs_nodes and credentials_file and not job.is_certain:
        why = "its name could have supplied its nodes, so they get no password"
        raise ConfigError(f"--job {job.id}: {why}; name them with --hosts")
    if needs_nodes and not job:
        states = _nodes()
        nodes = [name for name, state in states.items() if not state.is_powered_down]
        if not nodes:
            raise ConfigError("sinfo lists no node that is powered on; name hosts with --hosts")
    return Plan(targets_of(entries, nodes, flag, MAX_LISTED), credentials_file, job, states)


def _read_entries(path: Path) -> list[str]:
    """Words such as `slots=8`, which MPI's host files have, are left out."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"--hosts-file {path}: cannot read it: {error.strerror}") from None
    if len(text) > _MAX_FILE_BYTES:
        raise ConfigError(f"--hosts-file {path}: it is over {_MAX_FILE_BYTES >> 20} MiB")
    words = (word for line in text.splitlines() for word in split_list(line.partition("#")[0]))
    return [word for word in words if "=" not in word]


def _job(job_id: str) -> SlurmJob:
    try:
        return asyncio.run(find_job(job_id))
    except SlurmError as error:
        raise ConfigError(f"--job {printable(job_id[:40])}: {error}") from None


def _nodes() -> dict[str, NodeState]:
    try:
        return asyncio.run(list_nodes())
    except SlurmError as error:
        how = "name them with --hosts or --hosts-file"
        raise ConfigError(f"Slurm cannot list the hosts (sinfo: {error}); {how}") from None


def _ask(
    targets: Sequence[Target], plan: Plan, *, keeps_traffic: bool
) -> tuple[dict[Target, HostReport], dict[Target, str]]:
    """The reports, and why the other hosts gave none."""
    reports, failures = {}, {}
    nodes = set(plan.job.nodes if plan.job else plan.states)
    for target, reply in each_host_once(
        targets,
        nodes,
        lambda urls: ask_histories(
            urls, plan.credentials_file, _ANSWER_SECONDS, logs_progress=False
        ),
    ):
        if isinstance(answer := reply.answer, NoAnswerError):
            failures[target] = answer.about_password(plan.credentials_file) or str(answer)
        elif answer.verdict not in _VERDICTS:
            failures[target] = "its verdict is none that this release knows"
        else:
            adapters = tuple(_lighter(own, keeps_traffic=keeps_traffic) for own in answer.adapters)
            reports[target] = replace(answer, adapters=adapters, kernel_events=())
    return reports, failures


def _lighter(adapter: AdapterReport, *, keeps_traffic: bool) -> AdapterReport:
    """Counters are most of an answer, and of the memory that thousands of them would take."""

    def kept(counters: dict[str, int]) -> dict[str, int]:
        return {k: n for k, n in counters.items() if is_of_traffic(k)} if keeps_traffic else {}

    ports = (
        replace(p, counters=kept(p.counters), hw_counters=kept(p.hw_counters))
        for p in adapter.ports
    )
    rates = adapter.netdev_rates if keeps_traffic else {}
    return replace(
        adapter, ports=tuple(ports), hw_counters={}, netdev_counters={}, netdev_rates=rates
    )


def _names(targets: Sequence[Target], reports: Mapping[Target, HostReport]) -> dict[Target, str]:
    """A host that was given by its address goes by its own name, unless another has that too."""
    names = {}
    for target in targets:
        own = reports[target].host if target in reports else ""
        otherwise = own if is_name(own) else target.given
        names[target] = target.host if is_named(target.host) else otherwise
    counts = Counter(names.values())
    return {target: name if counts[name] == 1 else target.given for target, name in names.items()}


def _in_slurm(node: NodeState | None) -> str:
    if not (node and node.is_out):
        return ""
    return f"; in Slurm it is {printable(node.state.rstrip('*')[:20])}"
