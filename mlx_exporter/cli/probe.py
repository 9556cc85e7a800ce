"""`mlx-exporter probe`"""

import json
import logging
import re
from argparse import Namespace
from collections import Counter
from dataclasses import asdict

import msgspec
from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.status import BY_NAME, hex_code
from mlx_exporter.cli import terminal
from mlx_exporter.cli.interruption import run_interruptibly
from mlx_exporter.cli.settings import probe_keys, read_config
from mlx_exporter.config.load import from_flags
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import NAME, ConfigError
from mlx_exporter.probes.protocol import read_credentials
from mlx_exporter.probes.report import classes, expected, grade, measured, path, verdict_on
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.runtime.wording import printable

_STYLES = {"ok": "green", "slow": "yellow", "failed": "bold red", "skipped": "dim"}
_OVER_LINE_RATE = (
    "it measured more than the link can carry, so the traffic may not have crossed it. "
    "See that the ends are different ports, and that both run the same perftest"
)


def run(args: Namespace) -> int:
    # Warnings are off, because the report says the same.
    logging.basicConfig(
        level="DEBUG" if args.log_level == "debug" else "ERROR", format="%(message)s"
    )
    config = _chosen(read_config(args.config_file), args)
    scheduler = Scheduler(config, args.sysfs, read_credentials(config.peers))
    results: list[tuple[Probe, ProbeResult]] = []
    if interrupted := run_interruptibly(
        _run_all(scheduler, results, is_json=args.format == "json")
    ):
        return interrupted
    if args.format != "json":
        show(terminal.console(), results)
    accepted = ("ok",) if args.fail_on_skip else ("ok", "skipped")
    return int(any(grade(*pair) not in accepted for pair in results))


def _chosen(config: Config, args: Namespace) -> Config:
    keys = probe_keys(args)
    if keys and (args.names or "device" not in keys):
        raise ConfigError("flags describe a probe of their own: give --device, and no probe's name")
    name = device if re.match(NAME, device := str(keys.get("device"))) else "matched"
    probes = [from_flags({"name": name, **keys}, Probe)] if keys else list(config.probes)
    known = [probe.name for probe in probes]
    if unknown := [name for name in args.names if name not in known]:
        raise ConfigError(
            f"no probe is named {unknown[0]!r}; there are: {', '.join(known) or 'none'}"
        )
    if not probes:
        raise ConfigError("nothing to run; give --config.file with probes, or --device")
    peers = replace(config.peers, secret_file=args.secret_file or config.peers.secret_file)
    if any(probe.peer for probe in probes) and not peers.secret_file:
        raise ConfigError("--peer needs the secret that the peer has; give --secret-file")
    # A run by hand ignores the configured `skip_when_busy`, and follows the flag.
    chosen = tuple(
        replace(probe, skip_when_busy=args.skip_when_busy)
        for probe in probes
        if not args.names or probe.name in args.names
    )
    return replace(config, probes=chosen, peers=peers)


async def _run_all(
    scheduler: Scheduler, results: list[tuple[Probe, ProbeResult]], *, is_json: bool
) -> None:
    progress = terminal.console(stderr=True)
    await scheduler.find_devices()
    probes = [status.probe for status in scheduler.statuses]
    for number, probe in enumerate(probes, 1):
        doing = f"[{number}/{len(probes)}] {probe.name}: {probe.test}, {path(probe)}"
        if not progress.is_terminal:
            progress.print(doing)
        with progress.status(terminal.prose(doing)):
            by_port = await scheduler.run_ports(probe)
        for port, own, result in by_port:
            if is_json:
                print(json.dumps({**as_json(own, result), "port": port}), flush=True)
            results.append((own, result))


def show(output: Console, results: list[tuple[Probe, ProbeResult]]) -> None:
    table = terminal.table("Probe", "Test", "Path", "Measured", "Expected", "Result")
    for probe, result in results:
        word, outcome = grade(probe, result), result.outcome
        found = outcome.reason if isinstance(outcome, Failure) else measured(probe, result)
        figures = found, expected(probe, result)
        table.add_row(probe.name, probe.test, path(probe), *figures, Text(word, _STYLES[word]))
    output.print(table)
    for line in dict.fromkeys(f"{p.name}: {own}" for p, r in results if (own := classes(p, r))):
        output.print(line)
    names = Counter(probe.name for probe, _ in results)
    for probe, result in results:
        verdict = verdict_on(probe, result)
        name = probe.name if names[probe.name] == 1 else f"{probe.name}, {probe.device}"
        if names[probe.name] > 1 and probe.port not in (None, 1):
            name += f"/{probe.port}"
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
        "traffic_class": probe.traffic_class,
        "service_level": probe.service_level,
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
