"""What `probe` prints."""

from collections import Counter
from dataclasses import asdict

import msgspec
from rich.console import Console
from rich.text import Text

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.status import BY_NAME, hex_code
from mlx_exporter.cli import terminal
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.report import expected, grade, measured, path, verdict_on
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip
from mlx_exporter.runtime.wording import printable

_STYLES = {"ok": "green", "slow": "yellow", "failed": "bold red", "skipped": "dim"}
_OVER_LINE_RATE = (
    "it measured more than the link can carry, so the traffic may not have crossed it. "
    "See that the ends are different ports, and that both run the same perftest"
)


def show(output: Console, results: list[tuple[Probe, ProbeResult]]) -> None:
    table = terminal.table("Probe", "Test", "Path", "Measured", "Expected", "Result")
    for probe, result in results:
        word, outcome = grade(probe, result), result.outcome
        found = outcome.reason if isinstance(outcome, Failure) else measured(probe, result)
        figures = found, expected(probe, result)
        table.add_row(probe.name, probe.test, path(probe), *figures, Text(word, _STYLES[word]))
    output.print(table)
    names = Counter(probe.name for probe, _ in results)
    for probe, result in results:
        verdict = verdict_on(probe, result)
        name = probe.name if names[probe.name] == 1 else f"{probe.name}, {probe.device}"
        if verdict.is_over_line_rate:
            output.print(f"\n{name}: {_OVER_LINE_RATE}.", style="yellow")
        if checks := verdict.checks:
            outcome = result.outcome
            why = outcome.explanation if isinstance(outcome, Failure) else "it missed its limit"
            output.print(f"\n{name}: {why}.", style="bold")
            rows: list[terminal.Row] = [
                *(status_rows(outcome) if isinstance(outcome, Failure) else ()),
                *(
                    (f"The {role} said", Text("\n".join(map(printable, lines))))
                    for role, lines in result.last_words.items()
                ),
                ("This end", str(result.near) if result.near else None),
                ("Other end", str(result.far) if result.far else None),
                ("Check next", terminal.items(checks, numbered=True)),
            ]
            output.print(terminal.facts(rows))


def status_rows(failure: Failure) -> list[terminal.Row]:
    if not failure.status:
        return []
    owner = advise(failure.status, failure.vendor_syndrome).owner
    return [
        ("Status", f"{BY_NAME[failure.status].code} {failure.status}"),
        (
            "Vendor syndrome",
            terminal.vendor_syndrome(failure.status, failure.vendor_syndrome or None),
        ),
        terminal.whose(owner),
    ]


def as_json(probe: Probe, result: ProbeResult) -> dict[str, object]:
    outcome, verdict = result.outcome, verdict_on(probe, result)
    failure = outcome if isinstance(outcome, Failure) else None
    return {
        "probe": probe.name,
        "test": probe.test,
        "device": probe.device,
        "peer": probe.peer,
        "result": grade(probe, result),
        "reason": outcome if isinstance(outcome, Skip) else failure and failure.reason,
        "explanation": failure and failure.explanation,
        "last_words": result.last_words,
        "status": failure and failure.status,
        "vendor_syndrome": failure and hex_code(failure.vendor_syndrome),
        **asdict(outcome if isinstance(outcome, Measurement) else Measurement()),
        "line_rate_ratio": verdict.line_rate_ratio,
        "over_line_rate": verdict.is_over_line_rate,
        "within_limits": verdict.is_within_limits,
        "near": msgspec.to_builtins(result.near),
        "far": msgspec.to_builtins(result.far),
        "checks": verdict.checks,
    }
