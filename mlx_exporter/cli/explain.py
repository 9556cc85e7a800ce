"""`mlx-exporter explain`"""

import json
from argparse import Namespace
from dataclasses import asdict
from difflib import get_close_matches

from rich.console import Console

from mlx_exporter.cli import terminal
from mlx_exporter.config.values import ConfigError
from mlx_exporter.cqe.advice import BY_STATUS, advise
from mlx_exporter.cqe.events import EVENTS
from mlx_exporter.cqe.lookup import Reading, readings, setup_readings
from mlx_exporter.cqe.setup import BY_FAILURE, advise_setup
from mlx_exporter.cqe.status import BY_NAME, STATUSES, hex_code
from mlx_exporter.cqe.terms import OWNERS

_NO_MEANING = (
    "No source or public report that we know gives this vendor syndrome a meaning. "
    "Look up the status or syndrome printed beside it."
)


def run(args: Namespace) -> int:
    query = " ".join(args.words).strip()
    output = terminal.console()
    if (name := query.lower()) in EVENTS:
        _show_event(output, name, as_json=args.format == "json")
        return 0
    if failures := setup_readings(query):
        _show_failures(output, failures, as_json=args.format == "json")
        return 0
    found = readings(query) if query else [Reading("a status", status) for status in STATUSES]
    if not found:
        close = get_close_matches(name, [*BY_NAME, *BY_FAILURE, *EVENTS], n=1)
        fix = f"did you mean {close[0]}?" if close else "`mlx-exporter explain` lists them"
        raise ConfigError(f"{query!r} is no status, syndrome, set-up failure or NIC event; {fix}")
    if args.format == "json":
        for reading in found:
            print(json.dumps(_as_json(reading)))
    elif query:
        _show_readings(output, query, found)
    else:
        _show_all(output)
    return 0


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
        output.print(f"{terminal.printable(query)} can be read in {len(found)} ways.\n")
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
        print(json.dumps({"event": name, **asdict(event)}))
        return
    rows: list[terminal.Row] = [
        ("NIC event", name),
        ("What happened", event.meaning),
        ("Whose problem", f"{event.owner}: {OWNERS[event.owner]}"),
        ("Check next", terminal.prose(event.check)),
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
    output.print("\nGive a name or a number, as in `mlx-exporter explain 12 129`, to read more.")
