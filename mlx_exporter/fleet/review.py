"""The whole review, and its form in JSON. The field names are public (docs/morning-review.md)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from mlx_exporter.catalogue.settings import VERSIONS
from mlx_exporter.fleet.differences import Difference, Split, compare
from mlx_exporter.fleet.faults import (
    Fault,
    Named,
    Returning,
    Sorted,
    faults_of,
    is_ready_to_resume,
    often_named,
    returning,
    sort_faults,
)
from mlx_exporter.fleet.hosts import Host, Silent, in_order
from mlx_exporter.fleet.kinds import Kind, kinds_of, with_fewer_cards
from mlx_exporter.fleet.outages import Outages
from mlx_exporter.fleet.rails import miscabled
from mlx_exporter.fleet.traffic import Traffic, compare_traffic
from mlx_exporter.health.report import HostReport
from mlx_exporter.jobs.slurm_records import NodeState


@dataclass(frozen=True, slots=True)
class Review:
    hosts: list[Host]
    silent: list[Silent]
    kinds: list[Kind]
    fewer_cards: list[Host]
    faults: Sorted
    differences: list[Difference]
    splits: list[Split]
    returning: list[Returning]
    named: list[Named]
    ready: list[Host]
    # Drained or down, and not by our health check. With Slurm's reason.
    out_in_slurm: dict[Host, str]
    # None unless a running job's hosts were read twice.
    traffic: Traffic | None


def review(
    answered: Iterable[Host],
    silent: Iterable[Silent] = (),
    states: Mapping[str, NodeState] | None = None,
    earlier: Mapping[Host, HostReport] | None = None,
) -> Review:
    """`states` are Slurm's, by name."""
    hosts = in_order(answered)
    nodes = {host: states[host.name] for host in hosts if states and host.name in states}
    kinds, outages = kinds_of(hosts), Outages(hosts)
    differences, splits = [], []
    for kind in kinds:
        own, split = compare(kind)
        differences += [*own, *miscabled(kind)]
        splits += split
    # An upgrade that is under way in one kind may only just have reached another.
    rolling = {(s, v) for s, _, by_value in splits if s in VERSIONS for v in list(by_value)[:2]}
    differences = [own for own in differences if (own.setting, own.value) not in rolling]
    return Review(
        hosts,
        sorted(silent),
        kinds,
        with_fewer_cards(kinds),
        sort_faults(hosts, outages),
        differences,
        splits,
        [own for host in hosts for own in returning(host, outages)],
        sorted(often_named(hosts), key=lambda own: (-own.jobs, own.host.given)),
        [host for host in hosts if is_ready_to_resume(host, nodes.get(host))],
        {
            host: own.reason
            for host, own in nodes.items()
            if own.is_out and not own.is_drained_by_us
        },
        compare_traffic(kinds, earlier) if earlier else None,
    )


def as_json(result: Review) -> dict[str, object]:
    differences: dict[Host, list[dict[str, object]]] = defaultdict(list)
    for difference in result.differences:
        fields = difference._asdict()
        differences[fields.pop("host")].append(fields)
    answered: Iterable[dict[str, object]] = (
        {
            "host": host.given,
            "name": host.name,
            "verdict": host.report.verdict,
            "findings": list(map(_finding, faults_of(host))),
            "differences": differences.get(host, []),
            "reason": None,
        }
        for host in result.hosts
    )
    nothing: dict[str, object] = {"findings": [], "differences": []}
    silent: Iterable[dict[str, object]] = (
        {"host": own.given, "name": own.name, "verdict": "silent", **nothing, "reason": own.why}
        for own in result.silent
    )
    waiting = {why: _given(f.host for f in own) for why, own in result.faults.waiting.items()}
    traffic = result.traffic
    return {
        "hosts": sorted((*answered, *silent), key=lambda host: str(host["host"])),
        "outages": [
            {key: value or None for key, value in shared._asdict().items()}
            | {"hosts": _given(fault.host for fault in faults)}
            for shared, faults in sorted(result.faults.outages.items())
        ],
        "splits": [
            {
                "setting": setting,
                "device": device,
                "hosts": {value: _given(own) for value, own in by_value.items()},
            }
            for setting, device, by_value in result.splits
        ],
        "fewer_cards": _given(result.fewer_cards),
        "returning": [
            {"host": own.host.given, "device": own.where, "episodes": len(own.episodes)}
            for own in result.returning
        ],
        "named_by_jobs": [{"host": own.host.given, "jobs": own.jobs} for own in result.named],
        "waiting": dict.fromkeys(("unrepaired", "on_trial", "maintenance"), ())
        | waiting
        | {"ready": _given(result.ready), "out_in_slurm": _given(result.out_in_slurm)},
        "traffic": traffic
        and {
            "is_busy": traffic.is_busy,
            "unused_rails": traffic.unused,
            "slow_rails": [{"device": device, "what": what} for device, what in traffic.slow],
            "standouts": [
                {"host": own.host.given, "device": own.where, "role": own.role, "what": own.what}
                for own in traffic.standouts
            ],
        },
    }


def _finding(fault: Fault) -> dict[str, object]:
    device = fault.adapter.label if fault.adapter else None
    return {**msgspec.structs.asdict(fault.finding), "device": device}


def _given(hosts: Iterable[Host]) -> list[str]:
    return sorted({host.given for host in hosts})
