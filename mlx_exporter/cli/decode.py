"""`mlx-exporter decode`"""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from mlx_exporter.cli.inputs import STDIN, Input, progress, shown
from mlx_exporter.cli.summary import Summary
from mlx_exporter.cli.terminal import console
from mlx_exporter.clock import Clock
from mlx_exporter.parse.bare import read_bare_dumps
from mlx_exporter.parse.fault import Fault, Found
from mlx_exporter.parse.stream import scan_stream
from mlx_exporter.parse.times import Written
from mlx_exporter.parse.views import as_json


def run(args: Namespace) -> int:
    names = args.files or [STDIN]
    is_json = args.format == "json"
    summary = Summary()
    failures = []
    with progress(names, is_wanted=not (is_json and sys.stdout.isatty())) as advance:
        for name in names:
            source = Input(name, advance)
            for record in _records(source):
                if is_json and isinstance(record, Fault) and record.kind == "completion":
                    _print_json(record, name)
                else:
                    summary.add(record, shown(name))
            summary.size += source.size
            if source.failure:
                failures.append(f"mlx-exporter: {shown(name)} {source.failure}")
    if is_json:  # Standard output holds errors and nothing else.
        summary.print_gaps(console(stderr=True))
    elif summary.size or not failures:
        summary.print(console())
    for failure in failures:
        print(failure, file=sys.stderr)
    return 2 if failures else 0


def _records(source: Input) -> Iterator[Found]:
    is_empty = True
    for record in scan_stream(source, Written(time.time(), zone=Clock().zone())):
        is_empty = False
        yield record
    if is_empty:
        yield from read_bare_dumps(source.start)


def _print_json(fault: Fault, name: str) -> None:
    line = json.dumps({**as_json(fault), "file": name, "line": fault.line})
    for _ in range(fault.count):
        print(line)
