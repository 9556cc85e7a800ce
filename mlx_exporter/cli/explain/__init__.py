"""`mlx-exporter explain`"""

import json
from argparse import Namespace
from dataclasses import asdict
from difflib import get_close_matches

from rich.console import Console

from mlx_exporter.catalogue.advice import BY_STATUS, advise
from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.lookup import Reading, readings, setup_readings
from mlx_exporter.catalogue.nccl import RESULTS
from mlx_exporter.catalogue.settings import COMPARED, JUDGED, OF_FLEET
from mlx_exporter.catalogue.setup import BY_FAILURE, advise_setup
from mlx_exporter.catalogue.status import BY_NAME, STATUSES, hex_code
from mlx_exporter.cli import terminal
from mlx_exporter.cli.explain import glossary, runbooks
from mlx_exporter.config.values import ConfigError
from mlx_exporter.runtime.wording import printable

_NO_MEANING = (
    "No source or public report that we know gives this vendor syndrome a meaning. "
    "Look up the status or syndrome printed beside it."
)


def run(args: Namespace) -> int:
    query = " ".join(args.words).strip()
    output, as_json = terminal.console(), args.format == "json"
    is_fault = _show_faults(output, query, as_json=as_json)
    entries = list(glossary.look_up(query))
    if not is_fault and not entries:
        raise ConfigError(
            f"{query!r} is no status, syndrome, set-up failure, NIC event, counter, check, "
            f"setting, alert or NCCL result; {_suggestion(query)}"
        )
    for number, entry in enumerate(entries):
        if as_json:
            print(json.dumps(entry.as_json))
            continue
        if number or is_fault:
            output.print()
        output.print(terminal.facts(entry.rows))
    return 0


def _suggestion(query: str) -> str:
    names = {name.lower(): name for name in (*BY_NAME, *BY_FAILURE, *EVENTS, *glossary.names())}
    close = get_close_matches(query.lower(), names, n=1)
    return f"did you mean {names[close[0]]}?" if close else "`mlx-exporter explain` lists them"


def _show_faults(output: Console, query: str, *, as_json: bool) -> bool:
    """Whether there were any to show."""
    if (name := query.lower()) in EVENTS:
        _show_event(output, name, as_json=as_json)
        return True
    if failures := setup_readings(query):
        _show_failures(output, failures, as_json=as_json)
        return True
    found = readings(query) if query else [Reading("a status", status) for status in STATUSES]
    if as_json:
        for reading in found:
            print(json.dumps(_as_json(reading)))
    elif query:
        _show_readings(output, query, found)
    else:
        _show_all(output)
    return bool(found)


def _as_json(reading: Reading) -> dict[str, object]:
    status = reading.status
    return {
        "taken_as": reading.taken_as,
        "status": status and status.name,
        "status_code": status and status.code,
        "syndrome": status and hex_code(status.syndrome),
        "vendor_syndrome": hex_code(reading.vendor_syndrome),
        **(asdict(advise(status.name, reading.vendor_syndrome)) if status else {}),
    }


def _show_readings(output: Console, query: str, found: list[Reading]) -> None:
    if len(found) > 1:
        output.print(f"{printable(query)} can be read in {len(found)} ways.\n")
    for number, reading in enumerate(found):
        if number:
            output.print()
        output.print(f"As {reading.taken_as}:", style="bold red")
        if not (status := reading.status):
            output.print(_NO_MEANING)
            continue
        vendor = reading.vendor_syndrome
        rows = [
            ("Status", f"{status.code} {status.name} ({status.text})"),
            ("Syndrome", hex_code(status.syndrome)),
            ("Vendor syndrome", terminal.vendor_syndrome(status.name, vendor)),
            *terminal.advice_rows(advise(status.name, vendor)),
        ]
        output.print(terminal.facts(rows))


def _show_event(output: Console, name: str, *, as_json: bool) -> None:
    event = EVENTS[name]
    if as_json:
        facts = {"meaning": event.meaning, "owner": event.owner, "check": event.advice}
        print(json.dumps({"event": name, **facts}))
        return
    rows: list[terminal.Row] = [
        ("NIC event", name),
        ("What happened", event.meaning),
        terminal.whose(event.owner),
        ("Check next", terminal.prose(event.advice)),
    ]
    output.print(terminal.facts(rows))


def _show_failures(
    output: Console, failures: list[tuple[str, str | None]], *, as_json: bool
) -> None:
    for number, (failure, errno) in enumerate(failures):
        advice = advise_setup(failure, errno)
        if as_json:
            print(json.dumps({"failure": failure, "errno": errno, **asdict(advice)}))
            continue
        rows = [("Set-up failure", failure), ("Errno", terminal.errno(errno))]
        if number:
            output.print()
        output.print(terminal.facts([*rows, *terminal.advice_rows(advice)]))


def _show_all(output: Console) -> None:
    statuses = terminal.table("Status", "Syndrome", "Name", "Text", "Whose problem")
    for status in STATUSES:
        syndrome, owner = hex_code(status.syndrome) or "-", BY_STATUS[status.name].owner
        statuses.add_row(str(status.code), syndrome, status.name, status.text, owner)
    output.print(statuses)
    output.print(f"\nSet-up failures: {', '.join(BY_FAILURE)}")
    output.print(f"\nNIC events: {', '.join(EVENTS)}")
    output.print(f"\nChecks: {', '.join(CHECKS)}")
    settings = *(row.aliases[0] for row in JUDGED.values()), *COMPARED, *OF_FLEET
    output.print(f"\nSettings: {', '.join(settings)}")
    output.print(f"\nAlerts: {', '.join(runbooks.entries())}")
    output.print(f"\nNCCL results: {', '.join(result.name for result in RESULTS)}")
    output.print("\nCounters: by their names in sysfs, ethtool or the metrics, as symbol_error")
    output.print("\nGive a name or a number, as in `mlx-exporter explain 12 129`, to read more.")
