"""`mlx-exporter postmortem`"""

import json
import math
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from mlx_exporter.cli.inputs import STDIN, InputFiles, Omissions, progress, written
from mlx_exporter.cli.postmortem.report import print_report
from mlx_exporter.cli.terminal import console
from mlx_exporter.config.values import ConfigError
from mlx_exporter.postmortem.gather import JobLogs
from mlx_exporter.postmortem.judge import judge
from mlx_exporter.postmortem.names import HostsEntry, read_hosts

_MAX_HOSTS_BYTES = 16 * 1024 * 1024


def run(args: Namespace) -> int:
    since = args.since.timestamp() if args.since else -math.inf
    until = args.until.timestamp() if args.until else math.inf
    if since > until:
        raise ConfigError("--since is later than --until")
    hosts = _given_hosts(args.hosts) if args.hosts else []
    names, logs, omissions = args.files or [STDIN], JobLogs(), Omissions()
    with progress(names, is_wanted=True) as advance:
        inputs = InputFiles(omissions.add_problem, advance)
        for log in (log for name in names for log in inputs.logs(name)):
            if Path(log.name).name.partition(".")[0] == "hosts":
                hosts += _found_hosts(log.chunks)
            else:
                logs.read(log.name, log.chunks, written(log))
    verdict = judge(logs, hosts, since, until)
    if args.format == "json":
        print(json.dumps(verdict.as_json()))
    elif logs.files or not omissions.has_failures:
        print_report(console(), verdict, names)
    omissions.print(console(stderr=True), is_first=True)
    return 2 if omissions.has_failures and not logs.files else 0


def _found_hosts(chunks: Iterable[bytes]) -> list[HostsEntry]:
    """Read a file named `hosts` among the logs. It may be something else, so skip bad lines."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _MAX_HOSTS_BYTES:
            del data[data.rfind(b"\n") + 1 :]  # A truncated name may be another host's.
            break
    return [entry for entry in _entries(bytes(data)) if not isinstance(entry, int)]


def _given_hosts(path: Path) -> list[HostsEntry]:
    with path.open("rb") as file:
        data = file.read(_MAX_HOSTS_BYTES + 1)
    if len(data) > _MAX_HOSTS_BYTES:
        raise ConfigError(f"{path} is over {_MAX_HOSTS_BYTES >> 20} MiB")
    entries = []
    for entry in _entries(data):
        if isinstance(entry, int):
            raise ConfigError(
                f"{path}, line {entry}: expected an address and then names, as in /etc/hosts"
            )
        entries.append(entry)
    return entries


def _entries(data: bytes) -> list[HostsEntry | int]:
    return read_hosts(data.decode("utf-8-sig", "ignore"))
