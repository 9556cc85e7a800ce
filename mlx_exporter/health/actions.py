"""Applies what `repaired` and `maintenance` did to the history.

The exporter may learn of an action seconds or days later. So the action carries the counters as
they were, and the growth before it is counted apart from the growth after it.
"""

from collections.abc import Mapping
from dataclasses import replace as replace_field

from msgspec.structs import replace

from mlx_exporter.health import repairs
from mlx_exporter.health.identity import Identity, is_other_adapter, match
from mlx_exporter.health.tracking import Step, excusing
from mlx_exporter.store.actions import MAX_ACTIONS, Action, Target
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Repair, Watch, Window


def after_action(
    watch: Watch, records: Mapping[str, DeviceHistory], action: Action, step: Step
) -> tuple[Watch, dict[str, DeviceHistory]]:
    time, windows, devices = min(action.time, step.now), watch.windows, dict(records)
    until_then = replace_field(step, now=time, windows=windows)
    targets = {Identity(own.name, own.pci_address, own.guid): own for own in action.targets}
    is_of_window = action.kind in ("open_window", "end_window")
    # A history that begins anew knows nothing of what was repaired or retired in the last one.
    is_new = not step.start
    keys = {} if is_new and not is_of_window else match(targets, devices)
    for identity, target in targets.items():
        key = keys.get(identity)
        if key is None or is_other_adapter(identity, devices[key]):
            continue
        past = devices[key]
        if action.kind == "retire" and past.missing_since:
            del devices[key]
            continue
        # Unless the exporter has read the counters since, the command's reading comes next.
        if time >= step.start and not is_new:
            past, _ = until_then.of_counters(past, target.values)
        devices[key] = _of_adapter(past, action, target, time)
    if action.is_whole_host and is_of_window:
        windows = (Window(time, time + action.seconds),) if action.kind == "open_window" else ()
    if action.is_whole_host and action.kind == "repair" and not is_new:
        watch = replace(watch, lost_at=None)
    applied = (*watch.applied, action.id)[-MAX_ACTIONS:]
    return replace(watch, windows=windows, applied=applied), devices


def _of_adapter(past: DeviceHistory, action: Action, target: Target, time: float) -> DeviceHistory:
    links, scope = set(target.links) or past.links(), target.links or (ADAPTER,)
    match action.kind:
        case "reading":
            return past
        case "retire":
            return repairs.after_retiring(past, [int(link) for link in target.links], time)
        case "repair" | "outage":
            close = repairs.after_outage if action.kind == "outage" else repairs.after_repair
            past = close(past, links, time, action.note)
            then = {at: own for at, own in target.values.items() if past.link_at(at) in links}
            return replace(past, values=past.values | then, last_repair=Repair(time, action.note))
        case "open_window":
            end, windows = time + action.seconds, past.windows
            if not action.is_whole_host:
                opened = (Window(time, end, link, action.switch) for link in scope)
                windows = (*(own for own in windows if own.link not in scope), *opened)
            return replace(excusing(past, links, end), windows=windows)
        case "end_window":
            was_excused = [link for link in links if past.excused_until.get(link, 0) > time]
            others = tuple(own for own in past.windows if target.links and own.link not in scope)
            return replace(excusing(past, was_excused, time), windows=others)
