"""Reads how a job's log ends: with its work done, in the middle of it, or with some error.

"No failure" needs a sign that all was well, and most programs give one only in words of their own.
So these patterns are loose, and are tried only on a log's last lines, from the last one backwards.
The first line that decides gives the log's ending. Most lines decide nothing.

Two kinds of line are weaker than the rest. A batch script prints `Done` whatever happened before,
so that word does not count next to an error, and nor does `Training finished` just below one. NCCL
logs its teardown after any ending, so those lines count, as `running`, only if no other decides.
"""

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from mlx_exporter.postmortem.context.syntax import WRAPPERS
from mlx_exporter.postmortem.evidence import Kind

_Sign = Literal["finished", "done", "running", "teardown", "error"]

# The start of a program's own text, after any wrappers, time and logger's level.
_START = rf"^{WRAPPERS}\W*+(?:(?:INFO|info)\b(?::[\w.]++:)?\W*+)?"
_is_kernels = re.compile(
    r"(?:\S++\s)?(?:<\d>)?\[(?:\s*+\d{1,8}\.\d{6}|\w{3}\s\w{3}\s++\d++\s[\d:]{8}\s\d{4})\]\s"
    r"|.{0,40}?:\d\d\S*+\s\S++\skernel:\s"
).match
_is_warning = re.compile(r"(?i:warn|retrying|falling back|ignor(?:ed|ing))|\bW\d{3,4}\s").search
_is_teardown = re.compile(
    r"NCCL INFO .*(?:(?:Destroy|Abort) (?:START|COMPLETE)|->\s\d++(?:$|\s\[)|Service|[Cc]los)"
).search
_has_error_words = re.compile(
    r"[Ss]egmentation fault|SIGSEGV|forrtl: severe|(?i:loss is nan)"
    r"|Bus error|Illegal instruction|core dumped|terminate called"
    r"|\b(?:FATAL|ERROR|CRITICAL|FAILED)\b|\w(?:Error|Exception):|Traceback \(most recent"
    r"|(?:^|[:\]]\s?)(?i:(?:fatal\s)?error|fatal|panic):|\[error\]|Assertion .* failed"
    rf"|(?:{_START}|:\s++\d++\s)(?:Killed|Aborted)\b"
    rf"|{_START}(?:Couldn't|Could not|Can't|Cannot|Unable to|Failed)\s|\bfailed(?::|\swith\b|\.?$)"
    r"|command not found|No such file or directory|Permission denied|No space left on device"
    r"|Disk quota exceeded|Cannot allocate memory"
    r"|(?i:exit(?:ed\swith)?(?:\sexit)?[\s_](?:code|status))\W{1,3}[1-9]"
    # rping's client was still waiting for an answer.
    r"|^wait for RDMA_WRITE_\w++ state"
).search
# Indented text is quoted, as source code or a docstring is. The rest are a script's clean-up,
# metrics and counts.
_is_harmless = re.compile(
    r"^\s\s++[A-Za-z]|\b(?:INFO|DEBUG)\b|^(?:rm|rmdir|umount|p?kill):\s"
    r"|(?i:error\w*+\W{1,4}\d*+\.\d|(?:errors?|failed)\s*+[:=]\s*+0\b|\b0\sfailed)"
).search
_WORK = r"(?:training|fine-?tuning|simulation|benchmark|inference)"
_OVER = r"(?:finished|completed?|done)"
_is_finished = re.compile(
    rf"(?i:^(?!.*(?:epoch|step|iteration)\W*+\d.*{_WORK}).*"
    rf"(?:{_WORK}(?:\s(?:has|is|was|successfully))*\s{_OVER}|(?:finished|done)\s{_WORK})"
    r"\b(?!\s(?:for|of|on)?\s?(?:epoch|step|iteration|batch)))"
    # Lightning, Transformers, LAMMPS and HPL
    r"|`Trainer\.fit` stopped: `max_|'train_runtime':|^Total wall time: \d|^End of Tests\."
    # The results of ibv_rc_pingpong, ucx_perftest, qperf and fi_pingpong, and rping's last word
    r"|\d iters in [\d.]++ seconds|^Final:\s++\d|^\s++(?:bw|latency)\s++=\s++[\d.]++\s\w"
    r"|^\w++\s++\w++\s++=\w++\s++[\w.]++\s++[\d.]++s\s|^client DISCONNECT EVENT"
).search
# perftest closes its table of results with a rule. A run that moved nothing has zeros or `inf`.
_is_perftest_row = re.compile(r"\s*+\d++\s++\d++\s++[\d.]++\s++(?!0\.00\s)\d++\.\d++\s").match
_is_rule = re.compile(r"-{80,}").fullmatch
_is_done = re.compile(
    rf"{_START}(?i:(?:(?:all|(?:rank|job|run|script)(?:\s\d++)?)\s)?(?:{_OVER}|success)"
    r"(?:\ssuccessfully)?(?:\W*+$|\s(?:at|in|on)\b|:\s))"
).search
_is_progress = re.compile(
    r"(?<![A-Za-z])(?<![Jj]ob\s)(?:[Ss]teps?|[Ii]ter(?:ation)?s?|[Ee]poch|[Bb]atch|[Ll]oss)\W{1,12}\d"
    r"|\d%\||\d\s?(?:it/s|s/it)\b|NCCL INFO"
).search


class Line(NamedTuple):
    number: int
    text: str


class Ending(NamedTuple):
    kind: Kind
    code: str
    line: Line


def ending(lines: Sequence[Line], known: Container[int], failures: Container[int]) -> Ending | None:
    """`known` has the numbers of the lines that gave evidence, and `failures` those of errors."""
    if any(_is_kernels(line.text) for line in lines):
        return None
    done = teardown = None
    has_failed = False
    for index, line in reversed(list(enumerate(lines))):
        if line.number in failures:
            has_failed, done, teardown = True, None, None
            continue
        sign = _sign(line.text, lines[index - 1].text if index else "")
        if sign == "error" and line.number not in known:
            return None if has_failed else Ending("abort", "unrecognised", line)
        if sign == "finished":
            return Ending("finished", "", line)
        if sign == "running":
            return done or Ending("running", "", line)
        if sign == "done" and not has_failed:
            done = done or Ending("finished", "", line)
        if sign == "teardown" and not has_failed:
            teardown = teardown or Ending("running", "", line)
    return done or teardown


def _is_error(text: str) -> bool:
    return bool(_has_error_words(text)) and not (_is_harmless(text) or _is_warning(text))


def _sign(text: str, above: str) -> _Sign | None:
    if _is_warning(text):
        return None
    if _is_teardown(text):
        return "teardown"
    if _is_error(text):
        return "error"
    if _is_finished(text) or (_is_rule(text) and _is_perftest_row(above)):
        return "done" if _is_error(above) else "finished"
    if _is_done(text):
        return "done"
    return "running" if _is_progress(text) else None
