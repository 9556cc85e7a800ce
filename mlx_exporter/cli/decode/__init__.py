"""`mlx-exporter decode`"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator

from mlx_exporter.cli.decode.summary import Summary
from mlx_exporter.cli.decode.timeline import SortKey, with_sort_keys
from mlx_exporter.cli.inputs import STDIN, InputFiles, Omissions, progress, shown, written
from mlx_exporter.cli.terminal import console
from mlx_exporter.cli.unpacking import InputLog
from mlx_exporter.logs.parse.fault import Fault, Gap, as_json
from mlx_exporter.logs.parse.limits import MAX_PASTE_BYTES
from mlx_exporter.logs.parse.nccl_paths import PathReader
from mlx_exporter.logs.parse.pasted import read_bare_dumps
from mlx_exporter.logs.parse.stream import scan_stream


def run(args: Namespace) -> int:
    names = args.files or [STDIN]
    is_json = args.format == "json"
    summary, omissions = Summary(), Omissions()
    every: list[tuple[SortKey, Fault]] = []
    with progress(names, is_wanted=not (is_json and sys.stdout.isatty())) as advance:
        inputs = InputFiles(omissions.add_problem, advance)
        for log in (log for name in names for log in inputs.logs(name)):
            faults = _faults(log, summary, omissions)
            if not is_json:
                for key, fault in with_sort_keys(faults, shown(log.name)):
                    summary.add(key, fault)
            elif args.all:
                every += with_sort_keys(faults, log.name)
            else:  # Print faults as they are read, so that a pipe can follow a log.
                for fault in faults:
                    if fault.kind == "completion":
                        _print_json(fault, log.name)
    for key, fault in sorted(every, key=lambda pair: pair[0]):
        _print_json(fault, key.file)
    # In JSON, standard output holds faults and nothing else.
    output = console(stderr=is_json)
    if not is_json and (summary.size or not omissions.has_failures):
        summary.print(output, is_explained=omissions.has_incomplete_dumps)
    omissions.print(output, is_first=is_json or not summary.has_faults)
    return 2 if omissions.has_failures else 0


def _faults(log: InputLog, summary: Summary, omissions: Omissions) -> Iterator[Fault]:
    head, is_empty, paths = bytearray(), True, PathReader()

    def chunks() -> Iterator[bytes]:
        for chunk in log.chunks:
            summary.note(chunk)
            head.extend(chunk[: MAX_PASTE_BYTES + 1 - len(head)])
            yield chunk

    summary.logs += 1
    for found in scan_stream(chunks(), written(log), paths):
        is_empty = False
        if isinstance(found, Gap):
            omissions.add_gap(found, log.name)
        else:
            yield found
    summary.add_paths(paths.signs, shown(log.name))
    if is_empty and len(head) <= MAX_PASTE_BYTES:
        yield from read_bare_dumps(bytes(head))


def _print_json(fault: Fault, name: str) -> None:
    line = json.dumps({**as_json(fault), "file": name, "line": fault.line})
    for _ in range(fault.count):
        print(line)
