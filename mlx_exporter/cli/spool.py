"""`mlx-exporter spool`

The process becomes the job's user without starting another program. The kernel then keeps that
user from tracing it or reaching its output, so root can trust what it prints.
"""

import asyncio
import os
import pwd
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec

from mlx_exporter.config.values import ConfigError
from mlx_exporter.jobs.output.output import Output, output_of, record_of, start_of_run
from mlx_exporter.jobs.output.spool import Spooled, folded, latest_cursors
from mlx_exporter.jobs.slurm import ask_scontrol
from mlx_exporter.jobs.slurm_records import SlurmError, is_job_id, node_names
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.scanner import PIECE_BYTES, Scanner
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.sources.files.content import OpenFile, key_of
from mlx_exporter.logs.sources.files.reader import END_BYTES
from mlx_exporter.logs.sources.positions import Cursor, RunRecord, Writers, restored, stored
from mlx_exporter.runtime.clock import Clock


def run(args: Namespace) -> int:
    if not is_job_id(args.job):
        raise ConfigError("--job takes a job's id, such as 7002")
    try:
        job = asyncio.run(ask_scontrol(args.job))
    except SlurmError as error:
        raise ConfigError(f"scontrol: {error}") from None
    if job.uid is None:
        raise ConfigError("scontrol does not say whose job it is")
    nodes = node_names(args.nodes or "") or job.nodes
    record = record_of(replace(job, nodes=nodes), job.uid, job.start or 0)
    cursors = latest_cursors(args.folder) if args.folder else {}
    _become(record.owner)
    by_file, sibling = {}, None
    for path, writers in record.outputs:
        scanner = Scanner()
        scanner.set_sibling(sibling)
        sibling = scanner
        with suppress(OSError):
            if own := _read(str(job.id), record, path, writers, cursors, scanner):
                by_file[own.cursor.key] = own
    if by_file:
        sys.stdout.buffer.write(msgspec.json.encode(list(by_file.values())))
    return 0


def _become(uid: int) -> None:
    if uid != os.getuid():
        try:
            account = pwd.getpwuid(uid)
        except KeyError:
            raise ConfigError(f"this host has no user {uid}") from None
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(uid)


def _read(
    job: str,
    record: RunRecord,
    path: str,
    writers: Writers,
    cursors: Mapping[str, Cursor],
    scanner: Scanner,
) -> Spooled | None:
    if not stat.S_ISREG(os.stat(restored(path)).st_mode):
        return None
    output, resolved = output_of(job, record, writers), stored(os.path.realpath(restored(path)))
    file = OpenFile(os.open(restored(path), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY))
    try:
        status = os.fstat(file.descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_uid != os.getuid():
            return None
        start = start_of_run(file, status, output, record, cursors.get(resolved))
        faults, left_out = folded(_faults(scanner, file, start, status, output))
        cursor = file.at_end(Cursor(key_of(status), resolved, resolved, file.generation), status)
    finally:
        os.close(file.descriptor)
    is_needed = faults or (start and resolved in cursors)
    return Spooled(job, path, cursor, output, faults, left_out) if is_needed else None


def _faults(
    scanner: Scanner, file: OpenFile, start: int, status: os.stat_result, output: Output
) -> Iterator[Fault]:
    clock = Clock()
    end = file.read(max(status.st_size - END_BYTES, 0), END_BYTES)
    written = WriteTime(min(status.st_mtime, clock.time()), output.start, clock.zone(), end)
    for offset in range(start, status.st_size, PIECE_BYTES):
        found = scanner.feed(file.read(offset, PIECE_BYTES), written, offset)
        yield from (f for f in found if isinstance(f, Fault) and not output.is_earlier(f))
    yield from (f for f in scanner.finish() if isinstance(f, Fault) and not output.is_earlier(f))
