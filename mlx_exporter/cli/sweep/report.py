"""What `sweep` prints: the matrix, what is wrong, and last of all the verdict."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from rich.console import Console, RenderableType
from rich.text import Text

from mlx_exporter.cli import terminal
from mlx_exporter.cli.probe import report as probe_report
from mlx_exporter.config.probes import Probe
from mlx_exporter.health.context import cabling_of
from mlx_exporter.host.values import BYTES_PER_GIGABIT, gigabits
from mlx_exporter.probes.report import expected, measured, verdict_on
from mlx_exporter.probes.result import Measurement, ProbeResult
from mlx_exporter.probes.sweep.evidence import Mark
from mlx_exporter.probes.sweep.rails import Rail
from mlx_exporter.probes.sweep.record import Record, Trial
from mlx_exporter.probes.sweep.verdicts import Conclusion, Judgement, Outage
from mlx_exporter.runtime.hostlists import fold
from mlx_exporter.runtime.wording import plural, printable

_STYLES = {"good": "green", "bad": "bold red", "untested": "yellow"}
_LIST_WIDTH = 400
_PAIRS_SHOWN = 5
_OUTAGE_ADVICE = {
    "rail": "Look at what they share: the switch, the subnet manager, addresses, and this test's "
    "settings. If the rail is not in use, leave it out with `--devices`.",
    "switch": "Look at the switch's power, log and uplinks before any of the hosts.",
    "path": "Both ends pass with others. Look at the links between their switches, and at their "
    "subnets, VLANs or P_Keys.",
}
_TWO_HOSTS = "With two hosts it can also be either adapter. A third host would tell."


def show(output: Console, probe: Probe, record: Record, conclusion: Conclusion) -> None:
    judgements = conclusion.judgements
    if record.rails():
        unit = "mean latency in us" if probe.workload.is_latency else "bandwidth in Gb/s"
        memory = "" if probe.cuda_device is None else " from GPU memory"
        output.print(f"{probe.test}{memory}: each good adapter's {unit}")
        for line in _matrix(record, judgements):
            output.print(line, soft_wrap=True)
    details = _Details(output, record, probe)
    for outage in conclusion.outages:
        details.outage(outage)
    for judgement in judgements:
        if judgement.verdict == "bad":
            details.bad(judgement)
    excused = {(m.host, m.rail) for outage in conclusion.outages for m in outage.members}
    details.untested(
        [j for j in judgements if j.verdict == "untested" and (j.host, j.rail) not in excused]
    )
    for note in _notes(record, judgements):
        output.print(f"\nNote: {printable(note)}")
    output.print(f"\n{_summary(record, conclusion)}", style="bold")


def _matrix(record: Record, judgements: list[Judgement]) -> Iterator[Text]:
    """Not a table, which would fold or cut columns that do not fit."""
    cells = {(j.host, j.rail): Text(_cell(j), _STYLES[j.verdict]) for j in judgements}
    rails = record.rails()
    rows = [[Text(str(heading), "bold") for heading in ("Host", *rails)]]
    for host in record.hosts:
        rows.append([Text(host), *(cells.get((host, rail), Text("-")) for rail in rails)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cell.align("right" if index else "left", width)
        yield Text("  ").join(row)


def _cell(judgement: Judgement) -> str:
    if judgement.verdict != "good":
        return "BAD" if judgement.verdict == "bad" else "untested"
    passed = (trial.result.outcome for trial in judgement.trials if trial.mark is Mark.PASSED)
    figures = [
        (m.bandwidth_bytes_per_second or 0) / BYTES_PER_GIGABIT
        or (m.latency_mean_seconds or 0) * 1e6
        for m in passed
        if isinstance(m, Measurement)
    ]
    return f"{median(figures):.4g}"


class _Details:
    """One paragraph for each thing that is wrong. The same advice is given once."""

    def __init__(self, output: Console, record: Record, probe: Probe) -> None:
        self._output = output
        self._due = {rail: record.due_bytes_per_second(rail) for rail in record.rails()}
        self._probe = probe
        self._advised: dict[tuple[str, ...], str] = {}

    def outage(self, outage: Outage) -> None:
        members, advice = outage.members, [_OUTAGE_ADVICE[outage.kind]]
        if (
            outage.kind == "rail"
            and len(members) == 2
            and not all(member.fault for member in members)
        ):
            advice.append(_TWO_HOSTS)
        down = [member for member in members if member.fault]
        rows: list[terminal.Row] = [
            ("Adapters", _places(members)),
            ("Not active", _places(down) if down else None),
            ("Low rate", self._low_rates(members)),
            ("One host says", _findings(next(iter(down), members[0]))),
            ("What to do", terminal.prose(" ".join(advice))),
        ]
        title = f"{outage.told[0].upper()}{outage.told[1:]}, so none of its adapters is blamed."
        example = next((member.example for member in members if member.example), None)
        self._print(title, rows + self._test_rows(example, f"{outage.kind} {outage.name}"))

    def bad(self, judgement: Judgement) -> None:
        name, offer = f"{judgement.host} {judgement.rail}", judgement.offer
        assert offer
        cabling = cabling_of(offer.links, time.time())
        rows: list[terminal.Row] = [
            ("Plugged into", cabling and printable(cabling)),
            ("Low rate", self._low_rates([judgement])),
            ("Its host says", _findings(judgement)),
            *self._test_rows(judgement.example, name),
        ]
        if offer.fault:
            rows.append(
                self._advice(verdict_on(self._probe, ProbeResult(offer.fault)).checks, name)
            )
        self._print(f"{name} is bad: {judgement.explanation}.", rows)

    def untested(self, judgements: list[Judgement]) -> None:
        alike: dict[str | None, list[Judgement]] = defaultdict(list)
        for judgement in judgements:
            alike[judgement.explanation].append(judgement)
        for why, members in alike.items():
            rows = self._test_rows(members[0].example, f"{members[0].host} {members[0].rail}")
            self._print(f"Untested, {_places(members)}: {why}.", rows)

    def _low_rates(self, judgements: Sequence[Judgement]) -> str | None:
        low: dict[tuple[float, float], list[Judgement]] = defaultdict(list)
        for j in judgements:
            if j.rail and j.offer and (own := j.offer.end.data_bytes_per_second):
                low[own, self._due[j.rail]].append(j)
        told = (
            f"{_places(members)}: {gigabits(own)}, where {gigabits(due)} is due"
            for (own, due), members in low.items()
            if own < due
        )
        return "; ".join(told) or None

    def _test_rows(self, trial: Trial | None, name: str) -> list[terminal.Row]:
        if not trial:
            return []
        return [
            ("For example", _told(trial)),
            *(probe_report.status_rows(trial.failure) if trial.failure else ()),
            self._advice(verdict_on(trial.probe, trial.result).checks, name),
        ]

    def _advice(self, checks: tuple[str, ...], name: str) -> terminal.Row:
        if checks and (first := self._advised.setdefault(checks, name)) != name:
            return "Check next", printable(f"as for {first}")
        return "Check next", terminal.items(checks, numbered=True)

    def _print(self, title: str, rows: list[terminal.Row]) -> None:
        self._output.print(f"\n{printable(title)}", style="bold")
        if any(value for _, value in rows):
            self._output.print(terminal.facts(rows))


def _findings(judgement: Judgement) -> RenderableType | None:
    findings = judgement.offer.findings if judgement.offer else ()
    return terminal.items([printable(finding.message) for finding in findings])


def _told(trial: Trial) -> str:
    probe, result = trial.probe, trial.result
    what = trial.failure.explanation if trial.failure else measured(probe, result)
    if isinstance(result.outcome, Measurement):
        what += f"; expected {expected(probe, result)}"
    client, server = trial.pair
    return printable(f"{client.host} to {server.host} on {client.rail}: {what}")


def _places(judgements: Sequence[Judgement]) -> str:
    """As `gpu[01-04] mlx5_[0-7]`."""
    rails: dict[str, list[Rail]] = defaultdict(list)
    for judgement in judgements:
        rails[judgement.host] += filter(None, [judgement.rail])
    hosts: dict[tuple[Rail, ...], list[str]] = defaultdict(list)
    for host, own in rails.items():
        hosts[tuple(own)].append(host)
    return "; ".join(
        f"{fold(names, _LIST_WIDTH)} {fold(map(str, own), _LIST_WIDTH)}".strip()
        for own, names in hosts.items()
    )


def _notes(record: Record, judgements: list[Judgement]) -> Iterator[str]:
    good = {(j.host, j.rail): j for j in judgements if j.verdict == "good"}
    failed = (trial for trial in record.trials if trial.mark is Mark.FAILED)
    if stray := [trial for trial in failed if all(end in good for end in trial.pair)]:
        examples = ". ".join(map(_told, stray[:_PAIRS_SHOWN]))
        tests = plural(len(stray), "test")
        yield f"{tests} failed between adapters that passed their others. {examples}."
    partners: Counter[tuple[str, Rail | None]] = Counter(
        end for ends in {frozenset(trial.pair) for trial in stray} for end in ends
    )
    if suspects := [j for adapter, j in good.items() if partners[adapter] > 1]:
        yield f"{_places(suspects)} failed with more than one partner, and may fail now and then."
    warned: dict[str, list[Judgement]] = defaultdict(list)
    for judgement in good.values():
        for finding in judgement.offer.findings if judgement.offer else ():
            warned[finding.message].append(judgement)
    for message, members in warned.items():
        yield f"{_places(members)} passed, but `doctor` there says: {message}"


def _summary(record: Record, conclusion: Conclusion) -> str:
    counts = Counter(judgement.verdict for judgement in conclusion.judgements)
    effort = f"{plural(len(record.trials), 'test')} in {plural(record.rounds, 'round')}"
    if conclusion.is_all_good and record.is_complete:
        return f"All {counts['good']:,} adapters are good, after {effort}."
    figures = ", ".join(f"{counts[word]:,} {word}" for word in ("good", "bad", "untested"))
    bad = [judgement for judgement in conclusion.judgements if judgement.verdict == "bad"]
    state = "Not accepted" if record.is_complete else "Interrupted"
    return f"{state}: {figures}, after {effort}." + (f" Bad: {_places(bad)}." if bad else "")
