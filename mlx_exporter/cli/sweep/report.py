"""What `sweep` prints: as text, a matrix, the faults and the verdict; or all of it as JSON."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from rich.console import Console, RenderableType
from rich.text import Text

from mlx_exporter.cli import probe as probe_command
from mlx_exporter.cli import terminal
from mlx_exporter.config.probes import Probe
from mlx_exporter.health.context import cabling_of
from mlx_exporter.host.values import BYTES_PER_GIGABIT, gigabits
from mlx_exporter.probes.report import classes, expected, measured, verdict_on
from mlx_exporter.probes.result import Measurement, ProbeResult
from mlx_exporter.probes.sweep.evidence import PairOutcome, PairTest, Rail, SweepResults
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
    "partition": "They pass with each other. Look at the uplinks of their switch, and at their "
    "subnet, VLAN or P_Keys.",
}
_TWO_HOSTS = "With two hosts it can also be either adapter. A third host would tell."


def show(output: Console, probe: Probe, results: SweepResults, conclusion: Conclusion) -> None:
    judgements = conclusion.judgements
    if results.rails():
        unit = "mean latency in us" if probe.workload.is_latency else "bandwidth in Gb/s"
        memory = "" if probe.cuda_device is None else " from GPU memory"
        ran = next((test.result for test in results.tests if test.result.near), None)
        used = f", {own}" if (own := classes(probe, ran)) else ""
        output.print(f"{probe.test}{memory}{used}: each good adapter's {unit}")
        for line in _matrix(results, judgements):
            output.print(line, soft_wrap=True)
    details = _Details(output, results, probe)
    for outage in conclusion.outages:
        details.outage(outage)
    for judgement in judgements:
        if judgement.verdict == "bad":
            details.bad(judgement)
    in_outages = {(m.host, m.rail) for outage in conclusion.outages for m in outage.members}
    details.untested(
        [j for j in judgements if j.verdict == "untested" and (j.host, j.rail) not in in_outages]
    )
    for note in _notes(results, judgements):
        output.print(f"\nNote: {printable(note)}")
    output.print(f"\n{_summary(results, conclusion)}", style="bold")


def _matrix(results: SweepResults, judgements: list[Judgement]) -> Iterator[Text]:
    """The lines of the matrix. A rich table would wrap or cut the columns that do not fit."""
    cells = {(j.host, j.rail): Text(_cell(j), _STYLES[j.verdict]) for j in judgements}
    rails = results.rails()
    rows = [[Text(str(heading), "bold") for heading in ("Host", *rails)]]
    for host in results.hosts:
        rows.append([Text(host), *(cells.get((host, rail), Text("-")) for rail in rails)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cell.align("right" if index else "left", width)
        yield Text("  ").join(row)


def _cell(judgement: Judgement) -> str:
    if judgement.verdict != "good":
        return "BAD" if judgement.verdict == "bad" else "untested"
    passed = (test.result.outcome for test in judgement.tests if test.outcome is PairOutcome.PASSED)
    figures = [
        (m.bandwidth_bytes_per_second or 0) / BYTES_PER_GIGABIT
        or (m.latency_mean_seconds or 0) * 1e6
        for m in passed
        if isinstance(m, Measurement)
    ]
    return f"{median(figures):.4g}"


class _Details:
    """One paragraph for each thing that is wrong. The same advice is given once."""

    def __init__(self, output: Console, results: SweepResults, probe: Probe) -> None:
        self._output = output
        self._due = {rail: results.due_bytes_per_second(rail) for rail in results.rails()}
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
        switches = {neighbor.name for member in members for neighbor in member.neighbors}
        down = [member for member in members if member.fault]
        rows: list[terminal.Row] = [
            ("Adapters", _places(members)),
            ("Switch", printable(fold(switches)) if outage.kind == "partition" else None),
            ("Not active", _places(down) if down else None),
            ("Low rate", self._low_rates(members)),
            ("One host says", _findings(next(iter(down), members[0]))),
            ("What to do", terminal.prose(" ".join(advice))),
        ]
        what = outage.description
        title = f"{what[0].upper()}{what[1:]}, so none of its adapters is blamed."
        example = next((member.example for member in members if member.example), None)
        self._print(title, rows + self._test_rows(example, f"{outage.kind} {outage.name}"))

    def bad(self, judgement: Judgement) -> None:
        name, port_info = f"{judgement.host} {judgement.rail}", judgement.port_info
        assert port_info
        cabling = cabling_of(port_info.links, time.time())
        rows: list[terminal.Row] = [
            ("Plugged into", cabling and printable(cabling)),
            ("Low rate", self._low_rates([judgement])),
            ("Its host says", _findings(judgement)),
            *self._test_rows(judgement.example, name),
        ]
        if port_info.fault:
            rows.append(
                self._advice(verdict_on(self._probe, ProbeResult(port_info.fault)).checks, name)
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
            if j.rail and j.port_info and (own := j.port_info.end.data_bytes_per_second):
                low[own, self._due[j.rail]].append(j)
        description = (
            f"{_places(members)}: {gigabits(own)}, where {gigabits(due)} is due"
            for (own, due), members in low.items()
            if own < due
        )
        return "; ".join(description) or None

    def _test_rows(self, test: PairTest | None, name: str) -> list[terminal.Row]:
        if not test:
            return []
        return [
            ("For example", _describe_test(test)),
            *(probe_command.status_rows(test.failure) if test.failure else ()),
            self._advice(verdict_on(test.probe, test.result).checks, name),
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
    findings = judgement.port_info.findings if judgement.port_info else ()
    return terminal.items([printable(finding.message) for finding in findings])


def _describe_test(test: PairTest) -> str:
    probe, result = test.probe, test.result
    what = test.failure.explanation if test.failure else measured(probe, result)
    if isinstance(result.outcome, Measurement):
        what += f"; expected {expected(probe, result)}"
    client, server = test.pair
    return printable(f"{client.host} to {server.host} on {client.rail}: {what}")


def _places(judgements: Sequence[Judgement]) -> str:
    """The adapters as a folded list, such as `gpu[01-04] mlx5_[0-7]`."""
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


def _notes(results: SweepResults, judgements: list[Judgement]) -> Iterator[str]:
    good = {(j.host, j.rail): j for j in judgements if j.verdict == "good"}
    failed = (test for test in results.tests if test.outcome is PairOutcome.FAILED)
    if isolated := [test for test in failed if all(end in good for end in test.pair)]:
        examples = ". ".join(map(_describe_test, isolated[:_PAIRS_SHOWN]))
        tests = plural(len(isolated), "test")
        yield f"{tests} failed between adapters that passed their others. {examples}."
    partners: Counter[tuple[str, Rail | None]] = Counter(
        end for ends in {frozenset(test.pair) for test in isolated} for end in ends
    )
    if suspects := [j for adapter, j in good.items() if partners[adapter] > 1]:
        yield f"{_places(suspects)} failed with more than one partner, and may fail now and then."
    warned: dict[str, list[Judgement]] = defaultdict(list)
    for judgement in good.values():
        for finding in judgement.port_info.findings if judgement.port_info else ():
            warned[finding.message].append(judgement)
    for message, members in warned.items():
        yield f"{_places(members)} passed, but `doctor` there says: {message}"


def _summary(results: SweepResults, conclusion: Conclusion) -> str:
    counts = Counter(judgement.verdict for judgement in conclusion.judgements)
    effort = f"{plural(len(results.tests), 'test')} in {plural(results.rounds, 'round')}"
    if conclusion.is_all_good and results.is_complete:
        return f"All {counts['good']:,} adapters are good, after {effort}."
    figures = ", ".join(f"{counts[word]:,} {word}" for word in ("good", "bad", "untested"))
    bad = [judgement for judgement in conclusion.judgements if judgement.verdict == "bad"]
    state = "Not accepted" if results.is_complete else "Interrupted"
    return f"{state}: {figures}, after {effort}." + (f" Bad: {_places(bad)}." if bad else "")


def as_json(results: SweepResults, conclusion: Conclusion) -> dict[str, object]:
    return {
        "complete": results.is_complete,
        "rounds": results.rounds,
        "adapters": [_adapter_json(judgement) for judgement in conclusion.judgements],
        "outages": [
            {
                "kind": outage.kind,
                "name": outage.name,
                "adapters": [*map(_place_json, outage.members)],
            }
            for outage in conclusion.outages
        ],
        "pairs": [_pair_json(test) for test in results.tests],
    }


def _place_json(judgement: Judgement) -> dict[str, object]:
    device, port = judgement.rail or (None, None)
    return {"host": judgement.host, "device": device, "port": port}


def _adapter_json(judgement: Judgement) -> dict[str, object]:
    port_info = judgement.port_info
    return {
        **_place_json(judgement),
        "verdict": judgement.verdict,
        "explanation": judgement.explanation,
        "example": judgement.example and _pair_json(judgement.example),
        "links": [
            {
                "switch": link.neighbor and link.neighbor.switch,
                "switch_id": link.neighbor and link.neighbor.switch_id,
                "switch_port": link.neighbor and link.neighbor.switch_port,
                "serial_number": link.cable and link.cable.serial_number,
            }
            for link in (port_info.links if port_info else ())
        ],
        "findings": [finding.as_json() for finding in (port_info.findings if port_info else ())],
    }


def _pair_json(test: PairTest) -> dict[str, object]:
    fields = probe_command.as_json(test.probe, test.result)
    del fields["probe"], fields["peer"], fields["last_words"]
    client, server = test.pair
    place = {"client": client.host, "server": server.host, "port": client.rail.port}
    return {"round": test.round, **place, **fields}
