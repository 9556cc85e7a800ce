"""Parses what perftest printed. It reads the table, because perftest's JSON names no unit."""

import math
import re

from mlx_exporter.api import scan
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.status import BY_NAME, FLUSH
from mlx_exporter.probes.result import Failure, Measurement
from mlx_exporter.runtime.processes import Transcript

Version = tuple[int, int]

_VERSION = re.compile(rb"Version: (\d{1,4})\.(\d{1,4})")
_HEADING = re.compile(rb"#bytes[^\n]{0,200}?(?:BW average\[(Gb|MB|MiB)/sec\]|t_(min|avg)\[usec\])")
_PROGRESS = re.compile(rb"scnt=(\d{1,20}), ccnt=(\d{1,20})")
_VERB = re.compile(rb"(Write|Read|Send) (?:Bidirectional )?(?:BW|Latency) Test")

# Before 24.07 the heading says MB where it means MiB.
_BYTES_PER_UNIT = {b"Gb": 1e9 / 8, b"MB": 2**20, b"MiB": 2**20}
# The columns of perftest's three tables. Times are in microseconds, and the message rate is in
# millions a second. A latency test that runs for a duration prints the short one.
_BANDWIDTH = "bytes", "iterations", "bw_peak", "bw_average", "message_rate"
_LATENCY = "bytes", "iterations", "t_min", "t_max", "t_typical", "t_avg", "t_stdev", "p99", "p99.9"
_SHORT_LATENCY = "bytes", "iterations", "t_avg", "tps_average"
# Over a dead link perftest can exit with 0 and print zeros in these columns, or `inf` in others.
_NEVER_ZERO = "iterations", "bw_average", "t_max", "tps_average"
_LAST_LINES = 3
_LINE_CHARACTERS = 200
_NO_TRAFFIC = Failure(
    Reason.NO_TRAFFIC, "the control connection worked, but no message got through"
)

# The first match wins, so causes are listed before their effects, such as the other side failing to
# connect.
_KNOWN_ERRORS = (
    (rb"Port number \d+ state is", Reason.PORT_DOWN, "the port is not active"),
    (
        rb"IB device \S+ not found|Unable to find the Infiniband|Couldn't get context for",
        Reason.NO_SUCH_DEVICE,
        # perftest is started only once the device has been found in sysfs.
        "the device is in sysfs, but perftest cannot open it; under systemd, install the drop-in "
        "probes.conf, and in a container, pass in /dev/infiniband",
    ),
    (rb"Couldn't allocate MR", Reason.MEMLOCK, "perftest cannot pin its buffer"),
    (
        rb"Incompatibility issue with GID types",
        Reason.NO_USABLE_GID,
        "the two ends' GIDs are unused or of different address families",
    ),
    (
        rb"Failed to modify QP \d+ to RTR",
        Reason.NO_TRAFFIC,
        "the control connection worked, but the queue pairs could not be connected",
    ),
    (
        rb"unrecognized option '--use_cuda|Unsupported memory type",
        Reason.PERFTEST_ERROR,
        "perftest was built without CUDA; install a build that has it, or leave out cuda_device",
    ),
    (rb"unrecognized option", Reason.PERFTEST_ERROR, "perftest is too old for these settings"),
    (rb"Failed to negotiate", Reason.PERFTEST_ERROR, "the two ends disagree on the test's options"),
    (rb"Couldn't listen to port", Reason.PERFTEST_ERROR, "perftest's control port is taken"),
    (
        rb"Couldn't connect to",
        Reason.PEER_UNREACHABLE,
        "perftest's client could not reach its server's control port",
    ),
)
_OTHER_SIDE_GONE = re.compile(rb"Couldn't read (?:remote address|reports)|Failed to exchange data")


def parse_version(stdout: bytes) -> Version | None:
    """perftest's internal version, such as 6.16, which differs from its release name."""
    match = _VERSION.search(stdout)
    return (int(match[1]), int(match[2])) if match else None


def judge(client: Transcript, server: Transcript) -> Measurement | Failure:
    """The outcome of a run that is over. A client that is still running has hung.

    The server need not have ended: the client prints the result, and a server on a peer has no
    exit status here.
    """
    if failure := find_cause(client, server):
        return failure
    for role, side in (("client", client), ("server", server)):
        if (status := side.exit_status) and status < 0:
            return Failure(
                Reason.PERFTEST_ERROR, f"perftest's {role} was killed by signal {-status}"
            )
    for role, side in (("client", client), ("server", server)):
        if side.exit_status and _OTHER_SIDE_GONE.search(side.stderr):
            return Failure(Reason.CONNECTION_LOST, f"perftest's {role} lost the other end")
        if side.exit_status:
            return Failure(
                Reason.PERFTEST_ERROR, f"perftest's {role} exited with {side.exit_status}"
            )
    if client.exit_status is None:
        return Failure(Reason.TIMEOUT, "it did not end within its timeout")
    return parse_table(client.stdout)


def find_cause(*sides: Transcript) -> Failure | None:
    """The failure that perftest's output explains, if there is one that we recognise."""
    if failure := _completion_error(sides):
        return failure
    printed = b"\n".join(stream for side in sides for stream in (side.stderr, side.stdout))
    for pattern, reason, explanation in _KNOWN_ERRORS:
        if re.search(pattern, printed):
            return Failure(reason, explanation)
    return None


def last_lines(side: Transcript) -> list[str]:
    """The last lines of both streams: one can have the cause, and the other only its effect."""
    last = []
    for stream in side.stdout, side.stderr:
        lines = (line.strip() for line in stream.decode(errors="replace").splitlines())
        last += [line for line in lines if line.strip("-*")][-_LAST_LINES:]
    return [line[:_LINE_CHARACTERS] for line in last]


def parse_table(stdout: bytes) -> Measurement | Failure:
    if heading := _HEADING.search(stdout):
        unit, first_latency_column = heading.groups()
        latency_columns = _LATENCY if first_latency_column == b"min" else _SHORT_LATENCY
        columns = _BANDWIDTH if unit else latency_columns
        rows = [row for line in stdout[heading.end() :].splitlines()[1:] if (row := _numbers(line))]
        if rows := [row for row in rows if len(row) >= len(columns)]:
            values = dict(zip(columns, rows[-1], strict=False))
            return _measurement(values, unit) if _shows_traffic(values) else _NO_TRAFFIC
    return Failure(Reason.UNREADABLE_OUTPUT, "perftest printed no table of results")


def _numbers(line: bytes) -> list[float]:
    try:
        return list(map(float, line.split()))
    except ValueError:
        return []


def _shows_traffic(row: dict[str, float]) -> bool:
    has_zero = any(row.get(column) == 0 for column in _NEVER_ZERO)
    return not has_zero and all(0 <= value < math.inf for value in row.values())


def _measurement(row: dict[str, float], unit: bytes | None) -> Measurement:
    if unit:
        return Measurement(
            bandwidth_bytes_per_second=row["bw_average"] * _BYTES_PER_UNIT[unit],
            messages_per_second=row["message_rate"] * 1e6,
        )
    if "t_typical" not in row:
        return Measurement(latency_mean_seconds=row["t_avg"] / 1e6)
    return Measurement(
        latency_median_seconds=row["t_typical"] / 1e6,
        latency_mean_seconds=row["t_avg"] / 1e6,
        latency_p99_seconds=row["p99"] / 1e6,
    )


def _completion_error(sides: tuple[Transcript, ...]) -> Failure | None:
    # The provider dumps the CQE to stdout or stderr, depending on its version.
    errors = [(error, side) for side in sides for error in scan([side.stderr, b"\n", side.stdout])]
    if not errors:
        return None
    # A flush only follows another failure, so report one only if there is nothing else.
    causes = [(error, side) for error, side in errors if error.status != FLUSH.name]
    error, side = (causes or errors)[0]
    verb = match[1].decode().lower() if (match := _VERB.search(side.stdout)) else "request"
    what = f"a {verb} failed"
    if progress := _PROGRESS.search(side.stderr):
        posted, done = map(int, progress.groups())
        if done:
            what += f" after {done:,} had succeeded"
        elif posted:
            ending = "was acknowledged" if error.status == "retry_exc_err" else "succeeded"
            what = f"none of {posted:,} {verb}s {ending}"
    explanation = f"the control connection worked, but {what}: {BY_NAME[error.status].text}"
    return Failure(Reason.COMPLETION_ERROR, explanation, error.status, error.vendor_syndrome)
