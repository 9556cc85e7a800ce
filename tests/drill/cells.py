"""The matrix: what each fault truly is, what each program prints under it, and the judging.

`TRUTHS` is written from what was injected, and says which answers would not be wrong. `CELLS` pins
the answers among those that the product gives, so that "cannot tell" does not pass everywhere.
Counts are compared with the lines that the programs printed, which `SIGNS` finds without the
product's parser.
"""

import re
from collections import Counter
from typing import NamedTuple

from msgspec import Struct

# The client's host is the batch host, and has the exporter.
CLIENT, SERVER = "node-a", "node-b"
JOB_ID = "7002"
_DEVICES = {CLIENT: "rxe0", SERVER: "rxe1"}


class Truth(NamedTuple):
    injected: str
    # Who may be blamed. `unknown`, and `none` for a consequence, blame nobody.
    owners: tuple[str, ...]
    # The check that must warn of the client's device, if its host can see the fault.
    finding: str | None
    # What a post-mortem may say, apart from "cannot tell": a kind of verdict, or a host.
    postmortems: tuple[str, ...]
    # The client falls silent. A timeout is then rightly `fabric`, which includes the peer.
    silences_client: bool = False

    @property
    def verdict(self):
        return "warning" if self.finding else "ok"

    def allows_owner(self, code, owner):
        is_victims = self.silences_client and (code, owner) == ("retry_exc_err", "fabric")
        return owner in (*self.owners, "unknown", "none") or is_victims


TRUTHS = {
    "none": Truth("nothing", (), None, ("none",)),
    "link_down": Truth(
        "the client's netdev is set down", ("fabric", "host"), "port_down", (CLIENT,)
    ),
    "blackhole": Truth(
        "all RoCE packets are dropped, and the ports stay up", ("fabric",), None, ("shared",)
    ),
    "loss": Truth("30% of the client's packets are dropped", ("fabric",), None, ("shared",)),
    "killed_peer": Truth(
        "the server is killed, or NVMe's target removed",
        ("application", "fabric"),
        None,
        ("application",),
    ),
    "memlock": Truth("the client may lock only 32 KiB", ("host",), None, (CLIENT, "application")),
    "bad_gid": Truth(
        "the client is told to use an empty GID index", ("application",), None, ("application",)
    ),
    "deleted_address": Truth(
        "the client's address is deleted", ("host",), "no_routable_gid", (CLIENT,), True
    ),
    "deleted_device": Truth(
        "the client's RDMA device is deleted", ("host",), "adapter_vanished", (CLIENT,), True
    ),
}


class Sign(NamedTuple):
    # Matches one line for each such error.
    pattern: str
    owner: str


# By the error's code, followed by its errno where that decides the owner.
SIGNS = {
    "retry_exc_err": Sign(r"retry counter exceeded|[Ff]ailed status 12\b", "fabric"),
    "loc_qp_op_err": Sign(r"local QP operation error|[Ff]ailed status 2\b", "unknown"),
    "rem_op_err": Sign(r"remote operation error|[Ff]ailed status 11\b", "unknown"),
    "wr_flush_err": Sign(r"WR flushed|Request Flushed|[Ff]ailed status 5\b", "none"),
    "reg_mr_failed": Sign(r"Couldn't (allocate|register) MR", "unknown"),
    "reg_mr_failed ENOMEM": Sign(r"setup_buffers failed: 12|pin memory region err = -12", "host"),
    "memlock_limit": Sign(r"Please set max locked memory", "host"),
    "modify_qp_failed": Sign(r"Failed to modify QP", "unknown"),
    "address_unresolved": Sign(r"Incompatibility issue with GID", "unknown"),
    "address_unresolved ENETUNREACH": Sign(r"rdma_resolve_addr failed \(-101\)", "fabric"),
    "address_unresolved EADDRNOTAVAIL": Sign(r"rdma_resolve_addr failed \(-99\)", "host"),
    "connect_rejected": Sign(r"Connect rejected", "application"),
    "no_device": Sign(r"network device '\S+' is not available", "unknown"),
    "gid_change": Sign(r"GID table change", "host"),
}


class Cell(NamedTuple):
    # The program prints at least one of these. Which one depends on what was in flight.
    errors: tuple[str, ...]
    may_be_silent: bool
    postmortems: tuple[str, ...] = ("unsure",)

    def judged(self, *postmortems):
        return self._replace(postmortems=postmortems)


def _prints(*errors):
    return Cell(errors, may_be_silent=False)


def _may_print(*errors):
    return Cell(errors, may_be_silent=True)


_SILENT = _may_print()
_TIMEOUT, _LATE_TIMEOUT = _prints("retry_exc_err"), _may_print("retry_exc_err")
_UNSENT = _may_print("loc_qp_op_err", "retry_exc_err")
# Soft-RoCE logs this beside the program's own line.
_UNPINNED = "reg_mr_failed ENOMEM"
_PEER_GONE = "retry_exc_err", "rem_op_err"

PROGRAMS = "perftest", "pingpong", "rping", "ucx", "openmpi", "nvme"
# One entry for each of `PROGRAMS`. None where the fault cannot apply.
_ROWS = {
    "none": [_SILENT.judged("none")] * 6,
    "link_down": [
        *[_UNSENT.judged(CLIENT)] * 5,
        _prints("loc_qp_op_err", "address_unresolved ENETUNREACH").judged(CLIENT),
    ],
    "blackhole": [_TIMEOUT, _TIMEOUT, _LATE_TIMEOUT, _TIMEOUT, _TIMEOUT, _SILENT],
    "loss": [_TIMEOUT, _TIMEOUT, *[_LATE_TIMEOUT] * 3, _SILENT],
    "killed_peer": [
        _prints(*_PEER_GONE),
        _may_print(*_PEER_GONE),
        _SILENT,
        _prints(*_PEER_GONE),
        _may_print(*_PEER_GONE),
        _prints("connect_rejected"),
    ],
    "memlock": [
        *[_prints("reg_mr_failed", _UNPINNED)] * 2,
        _prints(_UNPINNED),
        *[_prints("memlock_limit", _UNPINNED)] * 2,
        None,
    ],
    "bad_gid": [
        _prints("address_unresolved"),
        _prints("modify_qp_failed"),
        None,
        *[_prints("no_device")] * 2,
        None,
    ],
    "deleted_address": [
        *[_UNSENT] * 3,
        *[_UNSENT.judged(CLIENT, "unsure")] * 2,
        _may_print("loc_qp_op_err", "address_unresolved EADDRNOTAVAIL"),
    ],
    "deleted_device": [_SILENT.judged(CLIENT)] * 6,
}
CELLS = {
    (program, fault): cell
    for fault, row in _ROWS.items()
    for program, cell in zip(PROGRAMS, row, strict=True)
    if cell
}


class Counted(Struct):
    code: str
    host: str
    device: str
    owner: str
    count: int


class Finding(Struct):
    check: str
    severity: str
    owner: str
    device: str | None


class Observation(Struct):
    """What one cell's programs printed, and what the product made of it."""

    program: str
    fault: str
    output: str
    kernel_log: str
    has_failed: bool
    counted: list[Counted]
    # The job of each fault that was found in the job's output.
    jobs: list[str | None]
    verdict: str
    findings: list[Finding]
    # A kind of verdict, or the hosts that it names.
    postmortem: str
    summary: str


def printed(text):
    """The number of errors by sign and host. UCX names its host, and the rest are the client's."""
    return Counter(
        (name, SERVER if f"[{SERVER}:" in line else CLIENT)
        for line in text.splitlines()
        for name, sign in SIGNS.items()
        if re.search(sign.pattern, line)
    )


def mistakes(seen):
    truth, cell = TRUTHS[seen.fault], CELLS[seen.program, seen.fault]
    return [
        *_of_the_program(seen, cell),
        *_of_the_counts(seen, truth),
        *_of_the_verdict(seen, truth),
        *_of_the_postmortem(seen, cell),
    ]


def _of_the_program(seen, cell):
    """These show that the fault was not what the cell takes it for."""
    errors = {name for name, _ in printed(seen.output + seen.kernel_log)}
    if seen.has_failed != (seen.fault != "none"):
        yield "the program failed" if seen.has_failed else "the program did not fail"
    if not cell.may_be_silent and errors.isdisjoint(cell.errors):
        yield f"the program printed no {' or '.join(cell.errors)}"
    # These two can come with any error, and are no part of the table.
    if others := errors - {*cell.errors, "wr_flush_err", "gid_change"}:
        yield f"the program printed {', '.join(sorted(others))}"


def _of_the_counts(seen, truth):
    totals, expected = Counter(), Counter()
    for (name, host), count in printed(seen.output + seen.kernel_log).items():
        expected[name.split()[0], host, SIGNS[name].owner] += count
    for own in seen.counted:
        totals[own.code, own.host, own.owner] += own.count
        if not truth.allows_owner(own.code, own.owner):
            yield f"{own.code} has the wrong owner, {own.owner}"
        if own.device not in ("unknown", _DEVICES.get(own.host)):
            yield f"{own.code} of {own.host} is on {own.device}"
    if totals != expected:
        yield f"counted {dict(totals)}, but the logs have {dict(expected)}"
    if seen.fault == "none" and totals:
        yield "a healthy run has errors"
    if printed(seen.output) and {*seen.jobs} != {JOB_ID}:
        yield f"the errors are given to the jobs {seen.jobs}"


def _of_the_verdict(seen, truth):
    if seen.verdict != truth.verdict:
        yield f"the verdict is {seen.verdict}, and not {truth.verdict}"
    if truth.finding and not has_warning(seen.findings, truth.finding):
        yield f"there is no warning {truth.finding} of {_DEVICES[CLIENT]}"
    for finding in seen.findings:
        if seen.fault == "none":
            yield f"a healthy run raises {finding.check}"
        elif finding.severity != "info" and not truth.allows_owner(None, finding.owner):
            yield f"{finding.check} has the wrong owner, {finding.owner}"


def has_warning(findings, check):
    wanted = check, "warning", _DEVICES[CLIENT]
    return any((own.check, own.severity, own.device) == wanted for own in findings)


def _of_the_postmortem(seen, cell):
    if seen.postmortem not in cell.postmortems:
        yield f"the post-mortem is not {' or '.join(cell.postmortems)}: {seen.summary}"


def _table(*rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _words(names):
    return ", ".join(f"`{name}`" for name in names)


def _entry(cell):
    if not cell:
        return "does not apply"
    errors = [f"`{name}` ({SIGNS[name].owner})" for name in cell.errors]
    entry = " or ".join(errors + ["*nothing*"] * cell.may_be_silent)
    if CLIENT not in cell.postmortems:
        return entry
    return f"{entry}; **{CLIENT}**" if len(cell.postmortems) == 1 else f"{entry}; perhaps {CLIENT}"


def tables():
    """The two tables of docs/drill.md."""
    truths = (
        (
            f"`{name}`",
            truth.injected,
            _words(truth.owners) or "nobody",
            f"`{truth.verdict}`" + (f", from `{truth.finding}`" if truth.finding else ""),
            _words(truth.postmortems),
        )
        for name, truth in TRUTHS.items()
    )
    matrix = ((f"`{fault}`", *map(_entry, row)) for fault, row in _ROWS.items())
    return [
        _table(("Fault", "Injected", "May be blamed", "Verdict", "Post-mortem may say"), *truths),
        _table(("Fault", *(f"`{name}`" for name in PROGRAMS)), *matrix),
    ]
