"""`mlx-exporter postmortem`"""

import json
import math
import os
import sys
from argparse import Namespace

from mlx_exporter.cli.inputs import STDIN, Omissions
from mlx_exporter.cli.postmortem.answers import Answers
from mlx_exporter.cli.postmortem.files import given_hosts, read_logs
from mlx_exporter.cli.postmortem.report import print_report
from mlx_exporter.cli.terminal import console
from mlx_exporter.cli.unpacking import InputProblem
from mlx_exporter.config.values import ConfigError
from mlx_exporter.jobs.slurm_records import is_job_id
from mlx_exporter.postmortem.gather import JobLogs, Omission
from mlx_exporter.postmortem.judge import judge

# Skipping these leaves no log unread.
_NO_LOSS = (
    "was read under another name",
    "is a special file",
    "is a link to a folder",
    "is a link or a special file",
)


def run(args: Namespace) -> int:
    since = args.since.timestamp() if args.since else -math.inf
    until = args.until.timestamp() if args.until else math.inf
    if since > until:
        raise ConfigError("--since is later than --until")
    hosts = given_hosts(args.hosts) if args.hosts else []
    asked = _answers(args)
    paths, answers = args.files or ([] if asked else [STDIN]), asked or Answers()
    if args.write_answers:
        sys.stdout.buffer.write(answers.packed())
        return 0
    logs, outputs = JobLogs(), list(map(os.fsdecode, answers.outputs))
    found_hosts, problems = read_logs(logs, paths, outputs, answers.owner)
    problems = list(map(_with_hint, problems))
    logs.omissions += (Omission(own.name, own.why) for own in problems if own.why not in _NO_LOSS)
    answers.add_to(logs)
    verdict = judge(logs, hosts + found_hosts, since, until)
    has_failed = not logs.files and any(p.is_failure and p.name not in outputs for p in problems)
    is_only_an_error = has_failed and not asked
    if args.format == "json":
        print(json.dumps(verdict.as_json()))
    elif not is_only_an_error:
        print_report(console(), verdict, paths)
    unreported = Omissions()
    for problem in problems:
        if is_only_an_error or problem.why in _NO_LOSS:
            unreported.add_problem(problem)
    unreported.print(console(stderr=True), is_first=True)
    return 2 if has_failed else 0


def _answers(args: Namespace) -> Answers | None:
    if args.read_answers:
        return Answers.unpacked(sys.stdin.buffer.read())
    if args.job is None and args.exporters is None:
        return None
    from mlx_exporter.cli.postmortem.asking import ask  # Late: files alone need no HTTP client.

    return ask(args)


def _with_hint(problem: InputProblem) -> InputProblem:
    if not is_job_id(problem.name) or os.path.lexists(problem.name):
        return problem
    return problem._replace(why=f"is no file; for a Slurm job, give --job {problem.name}")
