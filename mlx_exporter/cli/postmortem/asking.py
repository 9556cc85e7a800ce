"""Asks Slurm about a job, and exporters about their hosts. It opens none of the job's files."""

import asyncio
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace as replace_field

from mlx_exporter.cli.host_lists import EACH_NODE, Target, each_host_once, targets_of
from mlx_exporter.cli.postmortem.answers import Answers
from mlx_exporter.cli.postmortem.exporter_evidence import evidence_of, hosts_entries, on_our_clock
from mlx_exporter.cli.remote import NoAnswerError, ask_histories
from mlx_exporter.config.values import ConfigError, split_list
from mlx_exporter.jobs.slurm import find_job
from mlx_exporter.jobs.slurm_records import SlurmError, SlurmJob, node_names
from mlx_exporter.postmortem.evidence import Evidence, JobRecord, Kind
from mlx_exporter.postmortem.gather import Omission
from mlx_exporter.runtime.hostlists import fold, is_name, is_named
from mlx_exporter.runtime.wording import plural, printable

# The exporters share this many items of evidence.
_MAX_EVIDENCE = 200_000
# The codes are those of Slurm's own lines in a job's output.
_ENDINGS: dict[str, tuple[Kind, str]] = {
    "COMPLETED": ("finished", ""),
    "FAILED": ("abort", ""),
    "BOOT_FAIL": ("abort", ""),
    "OUT_OF_MEMORY": ("out_of_memory", "oom_kill"),
    "CANCELLED": ("cancelled", ""),
    "TIMEOUT": ("cancelled", "time limit"),
    "DEADLINE": ("cancelled", "time limit"),
    "PREEMPTED": ("cancelled", "preemption"),
    "NODE_FAIL": ("cancelled", "node failure"),
}


def ask(args: Namespace) -> Answers:
    answers = Answers()
    job = None if args.job is None else _ask_slurm(args.job.strip(), answers)
    entries = split_list(",".join(args.exporters)) if args.exporters else [EACH_NODE]
    if not job and any(EACH_NODE in entry for entry in entries):
        raise ConfigError(f"--exporters: {EACH_NODE} stands for a job's nodes; give --job too")
    targets = targets_of(entries, job.nodes if job else (), "--exporters")
    # The password must never go to a host that the job's user could have named.
    is_trusted = not job or job.is_certain or not any(EACH_NODE in entry for entry in entries)
    if args.credentials_file and not is_trusted:
        why = "gave several records, so the nodes got no password; name them with --exporters"
        answers.omissions.append(Omission("scontrol", why))
    if targets:
        _ask_exporters(targets, args.credentials_file if is_trusted else None, answers)
    return answers


def _ask_slurm(job_id: str, answers: Answers) -> SlurmJob:
    try:
        job = asyncio.run(find_job(job_id))
    except SlurmError as error:
        raise ConfigError(f"--job {printable(job_id[:40])}: {error}") from None
    # An Epilog is told all of the job's nodes.
    is_in_epilog = os.environ.get("SLURM_JOB_ID") == str(job.id)
    if is_in_epilog and (nodes := node_names(os.environ.get("SLURM_JOB_NODELIST", ""))):
        job = replace(job, nodes=nodes, is_certain=True)
    elif job.is_completing and not is_in_epilog:
        why = "lists only the nodes that are still completing; ask again when the job has ended"
        answers.omissions.append(Omission(job.source, why))
    if job.start and not job.nodes:
        why = "gives no host names for the job's nodes; name them with --exporters"
        answers.omissions.append(Omission(job.source, why))
    if not job.outputs:
        why = f"knows no output file of job {job_id}; give it as a PATH"
        answers.omissions.append(Omission(job.source, why))
    answers.job = JobRecord(job.ids, job.nodes, job.start, job.end)
    answers.owner, answers.outputs = job.uid, list(map(os.fsencode, job.outputs))
    answers.evidence += _ending(job)
    return job


def _ending(job: SlurmJob) -> Iterator[Evidence]:
    item = Evidence("launcher", "slurm", is_slurms=True, file=job.source, line=1)
    yield item
    item = replace_field(item, number=job.id)
    if job.end is not None:
        time = datetime.fromtimestamp(job.end).astimezone()
        item = replace_field(item, time=time, earliest=job.end, latest=job.end)
    if job.failed_node and job.state == "NODE_FAIL":
        yield replace_field(item, kind="node_failure", code="node_failure", host=job.failed_node)
    if job.state in _ENDINGS:
        kind, code = _ENDINGS[job.state]
        yield replace_field(item, kind=kind, code=code)


def _ask_exporters(
    targets: Sequence[Target], credentials_file: Path | None, answers: Answers
) -> None:
    names = {own.url: own.host for own in targets}
    job_ids, share = answers.job.ids if answers.job else (), _MAX_EVIDENCE // len(names)
    # By reason, so that a thousand exporters that fail alike take one line.
    omitted: dict[str, list[str]] = defaultdict(list)
    nodes = set(answers.job.nodes if answers.job else ())
    replies = each_host_once(targets, nodes, lambda urls: ask_histories(urls, credentials_file))
    for target, reply in replies:
        host, report, found = target.host, reply.answer, []
        if not isinstance(report, NoAnswerError):
            if not is_named(host) and is_name(report.host):
                host = report.host
            answers.answered.add(host)
            answers.hosts += hosts_entries(report, host, job_ids)
            found = evidence_of(report, job_ids)
            if not report.has_history:
                omitted["cannot read its state, and so remembers nothing"].append(reply.url)
            if len(found) > share:
                omitted[f"told of too much, so only {share:,} facts count"].append(reply.url)
                found = sorted(found, key=lambda item: item.latest)[-share:]
            found = list(on_our_clock(found, report.time, reply.asked_at, reply.ended_at))
        elif report.silence:
            found = [Evidence("silent", report.silence)]  # Since when is not known.
        else:
            why = report.about_password(credentials_file) or f"gave no history: {report}"
            omitted[why].append(reply.url)
        answers.evidence += [
            replace_field(item, host=host, is_system=True, file=reply.url, line=line)
            for line, item in enumerate(found, 1)
        ]
    answers.evidence = [
        own for own in answers.evidence if own.kind != "silent" or own.host not in answers.answered
    ]
    for why, failed in omitted.items():
        answers.omissions.append(Omission(_named(failed, names), why))


def _named(urls: Sequence[str], names: Mapping[str, str]) -> str:
    if len(urls) == 1:
        return urls[0]
    if len(urls) == len(names):
        return "every exporter"
    hosts = (names[url] if is_name(names[url]) else url.split("/")[2] for url in urls)
    return f"each of {plural(len(urls), 'exporter')} ({fold(hosts)})"
