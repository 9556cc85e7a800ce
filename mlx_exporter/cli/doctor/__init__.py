"""`mlx-exporter doctor`"""

import json
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from textwrap import shorten

from msgspec.structs import replace
from rich.console import Group
from rich.text import Text

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.catalogue.finding import SEVERITIES, Finding, NotChecked, verdict_of, worst_first
from mlx_exporter.cli import terminal
from mlx_exporter.cli.doctor import environment
from mlx_exporter.cli.doctor.answer import answer_for
from mlx_exporter.cli.remote import ask_health
from mlx_exporter.cli.settings import read_config, read_host
from mlx_exporter.config.host import Devices
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError
from mlx_exporter.health.checks import HOST_CHECKS, functions_in, run_checks
from mlx_exporter.health.folding import Folded, fold
from mlx_exporter.health.observation import Invocation, Observation
from mlx_exporter.host.access import read_access
from mlx_exporter.host.boot import BootReader
from mlx_exporter.host.settings import read_settings
from mlx_exporter.host.snapshot import PORT_ACTIVE, Snapshot
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.host.values import gigabits
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.usage import BLIND_SPOTS, Usage
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.wording import plural, printable

_STYLES = {"info": "dim", "warning": "yellow", "critical": "bold red"}
_LINE_WIDTH = 80
_NO_HISTORY = (
    "This is one reading, with no history. "
    "A running exporter knows what is recent: `mlx-exporter doctor --url http://127.0.0.1:19683`."
)


def run(args: Namespace) -> int:
    if args.process:
        return _judge_process(args)
    if args.url is None:
        seen = _observe(args, read_config(args.config_file))
        findings, not_checked = run_checks(seen, HOST_CHECKS | functions_in(environment))
        findings = worst_first(findings)
        notes = [_overview(seen.snapshot), _NO_HISTORY]
        job_problems = sorted(seen.usage.problems)
    else:
        answer = ask_health(args.url, args.credentials_file)
        findings, notes = worst_first(answer.findings), [f"From the exporter on {answer.host}."]
        job_problems, not_checked = answer.job_problems, answer.not_checked
    notes += [own.message for own in not_checked]
    notes += [BLIND_SPOTS.get(name, name) for name in job_problems]
    failing = _failing(findings, args)
    if args.format == "json":
        print(json.dumps(_as_json(args, findings, not_checked, job_problems), indent=2))
    elif args.format == "line":
        keep_out = [f for f in findings if f.severity != "info" and f.keeps_node_out]
        # What waits for a repair says more than what passes by itself.
        keep_out.sort(key=lambda finding: not finding.until)
        print(_line(failing or keep_out, findings))
    else:
        _show(findings, notes)
    return int(bool(failing))


def _judge_process(args: Namespace) -> int:
    if args.url is not None:
        raise ConfigError("--process judges this very process, which no exporter sees; omit --url")
    config = read_config(args.config_file)
    # The process can use any device, whichever the exporter watches. A pod's is often virtual.
    every_device, no_jobs = Devices(virtual_functions=True), replace(config.jobs, enabled=False)
    seen = _observe(args, replace(config, devices=every_device, jobs=no_jobs))
    answer = answer_for(read_access(Roots.of(args.sysfs, args.procfs), seen.snapshot), seen)
    findings = worst_first([*answer.of_process.findings, *answer.of_devices])
    failing = _failing(findings, args)
    if args.format == "json":
        listed = _as_json(args, findings, answer.of_process.not_checked, [])
        print(json.dumps(answer.as_json() | listed, indent=2))
    elif args.format == "line":
        print(_line(failing, findings) if failing or answer.can_use_rdma else "unknown")
    else:
        answer.show()
        if answer.of_devices:
            terminal.console().print("\nThe host's findings on its devices:")
            _show_table(fold(answer.of_devices))
    return int(bool(failing))


def _observe(args: Namespace, config: Config) -> Observation:
    snapshot, now, usage = read_host(args.sysfs, config), time.time(), Usage()
    if config.jobs.enabled:
        jobs = JobPoller(args.sysfs, config.devices, config.jobs, Clock())
        jobs.poll()
        usage = jobs.usage
    return Observation(
        snapshot,
        config,
        now,
        None,
        BootReader(args.procfs, args.sysfs).read(now).time,
        SurveyFile(config).cabling(snapshot, now),
        usage,
        settings=read_settings(Roots.of(args.sysfs, args.procfs), snapshot),
        invocation=Invocation(args.config_file, args.sysfs),
    )


def _failing(findings: list[Finding], args: Namespace) -> list[Finding]:
    severities = SEVERITIES[SEVERITIES.index(args.fail_on) :]
    return [finding for finding in findings if finding.severity in severities]


def _as_json(
    args: Namespace,
    findings: list[Finding],
    not_checked: Sequence[NotChecked],
    job_problems: Sequence[str],
) -> dict[str, object]:
    return {
        "verdict": verdict_of(findings),
        "has_history": args.url is not None,
        "findings": [finding.as_json() for finding in findings],
        "not_checked": [own.as_json() for own in not_checked],
        "job_problems": job_problems,
    }


def _line(problems: list[Finding], findings: list[Finding]) -> str:
    """The device comes first, since `sinfo` shows only 20 characters."""
    if not problems:
        return "ok"
    worst = [finding for finding in problems if finding.severity == problems[0].severity]
    first = min(worst, key=lambda finding: not finding.place)
    down = (f.place for f in findings if f.check in ("port_down", "no_subnet_manager"))
    place = first.place or (first.check == "expected_ports" and next(down, None)) or "rdma"
    facts = first.brief or first.message.partition(". ")[0].removesuffix(".")
    if (first.port or 1) > 1 and f"port {first.port}" not in facts.lower():
        facts = f"port {first.port} {facts}"
    line = printable(f"{place} {first.check}: {facts}")
    more = f" (+{len(worst) - 1} more)" if worst[1:] else ""
    # Whoever reads a drain reason is about to send someone to that switch port.
    switch_port = printable((first.cabling or "").partition(",")[0])
    for name in switch_port, switch_port.replace(" port ", "/"):
        if name and len(whole := f"{line} ({name}){more}") <= _LINE_WIDTH:
            return whole
    return shorten(line, _LINE_WIDTH - len(more), placeholder="...") + more


def _show(findings: list[Finding], notes: list[str]) -> None:
    output, folded = terminal.console(), fold(findings)
    counts = Counter(group.first.severity for group in folded if group.first.severity != "info")
    if counts:
        verdict = ", ".join(plural(n, f"{severity} finding") for severity, n in counts.items())
        output.print(f"{verdict}.", style=_STYLES[findings[0].severity])
    else:
        output.print("Healthy: no problems found.", style="bold green")
    for note in notes:
        output.print(terminal.prose(printable(note)))
    if folded:
        output.print()
        _show_table(folded)


def _show_table(folded: list[Folded]) -> None:
    table = terminal.table("Severity", "Where", "Whose", "Finding")
    for group in folded:
        table.add_row(*_row(group))
    terminal.console().print(table)


def _row(group: Folded) -> tuple[Text, str, str, Group]:
    first, places = group.first, group.places
    where = " ".join(filter(None, (first.device, first.pci_address))) or "this host"
    text = [
        Text(printable(f"{', '.join(own)}: {message}" if own and places[1:] else message))
        for message, own in group.messages.items()
    ]
    if first.severity != "info":
        text += [terminal.prose(printable(line)) for line in (*group.advice, *group.until)]
    return (
        Text(first.severity, _STYLES[first.severity]),
        plural(len(places), "device") if places[1:] else printable(where),
        first.owner,
        Group(*text),
    )


def _overview(snapshot: Snapshot) -> str:
    models = Counter(device.facts.model for device in snapshot.devices if device.facts.model)
    ports = [port for _, port in snapshot.ports()]
    rates = sorted({port.rate.bytes_per_second for port in ports if port.rate}, reverse=True)
    text = plural(len(snapshot.devices) + len(snapshot.unresponsive), "RDMA device")
    if models:
        text += f" ({', '.join(f'{count} {model}' for model, count in models.items())})"
    if ports:
        text += f"; {sum(port.state == PORT_ACTIVE for port in ports)} of {len(ports)} ports active"
    if rates:
        text += f" at {', '.join(map(gigabits, rates))}"
    text += "." if snapshot.stack.kind == "none" and ports else f"; {snapshot.stack}."
    if snapshot.management:
        text += f" Not read, since they only manage NVSwitches: {', '.join(snapshot.management)}."
    return text
