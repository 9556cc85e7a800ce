"""What `decode` could not read, or chose not to."""

import sys
from collections import Counter, defaultdict

from rich.console import Console

from mlx_exporter.cli.inputs import shown
from mlx_exporter.cli.unpacking import Problem
from mlx_exporter.logs.parse.fault import Gap, GapReason
from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES, MAX_REPEATS
from mlx_exporter.runtime.wording import plural, printable

_NAMED = 5
_GAPS: dict[GapReason, str] = {
    "long_line": f"over {MAX_LINE_BYTES // 1024} KiB: read in pieces",
    "too_many_repeats": f"repeated over {MAX_REPEATS:,} times: the rest are not counted",
    "forgotten": "may belong with a line too far away to be recognised, and so count in error",
}


class Omissions:
    """Every failure is named. Of what was skipped, a few are for each reason."""

    def __init__(self) -> None:
        self._failures: list[Problem] = []
        self._skips: Counter[str] = Counter()
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)
        self._gaps: Counter[GapReason] = Counter()
        self._incomplete: list[str] = []

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    @property
    def has_incomplete_dumps(self) -> bool:
        return bool(self._incomplete)

    def add_problem(self, problem: Problem) -> None:
        if problem.is_failure:
            self._failures.append(problem)
            return
        self._skips[problem.why] += 1
        if self._skips[problem.why] <= _NAMED:
            self._skipped[problem.why].append(shown(problem.name))

    def add_gap(self, gap: Gap, file: str) -> None:
        self._gaps[gap.reason] += 1
        if gap.reason == "incomplete_dump" and len(self._incomplete) < _NAMED:
            self._incomplete.append(f"{shown(file)}, line {gap.line}")

    def print(self, output: Console, *, is_first: bool) -> None:
        lines = [
            f"An incomplete dump at {place}: its last row, which holds the error, is missing."
            for place in self._incomplete
        ]
        if more := self._gaps["incomplete_dump"] - len(self._incomplete):
            lines.append(f"And {plural(more, 'more incomplete dump')}.")
        lines += [
            f"{plural(n, 'line')} {_GAPS[why]}." for why, n in self._gaps.items() if why in _GAPS
        ]
        for why, names in self._skipped.items():
            lines += [f"Skipped {name}, which {why}." for name in names]
            if more := self._skips[why] - len(names):
                lines.append(f"Skipped {plural(more, 'more file')} for that reason.")
        if lines and not is_first:
            output.print()
        for line in lines:
            output.print(line, style="yellow", soft_wrap=True)
        for name, why, _ in self._failures:
            print(f"mlx-exporter: {shown(name)} {printable(why)}", file=sys.stderr)
