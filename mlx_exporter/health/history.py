"""What is remembered of a host from one reading to the next, and across restarts and reboots.

One reading cannot tell a dead port from one with no cable, new errors from last year's, or seven
cards from eight less one. So the history has a record for each adapter that the host has had.
`identity` finds a device's record, and `tracking` notes its counters, ports and cables. `episodes`
follows its faults, `repairs` ends them, and `actions` applies what the commands did.

A `History` is a value: `after` returns the next one, and reads no clock or file. Ages go by the
wall clock, since they must outlast reboots. A jump forward is time that passed. After a jump back,
every time that lies in the future becomes the present.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_field
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health import episodes, failures, repairs
from mlx_exporter.health.actions import after_action
from mlx_exporter.health.identity import Identity, identities_in, is_other_adapter, match
from mlx_exporter.health.tracking import Step, ends_after, excusing
from mlx_exporter.host.boot import Boot
from mlx_exporter.host.snapshot import Device, Snapshot
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.store.actions import Action
from mlx_exporter.store.health import (
    ADAPTER,
    DeviceHistory,
    Drop,
    Failure,
    Growth,
    Watch,
    Window,
)
from mlx_exporter.store.state import Logged, State

WATCH_KEY = "last"
# If the checks did not run for longer, nothing says that a finding lasted through that time.
_LONGEST_GAP_SECONDS = 3600
_MAX_ABSENT = 256
_MAX_LEFT_OUT = 1024


def is_in_boot_grace(booted_at: float | None, now: float, thresholds: Thresholds) -> bool:
    return booted_at is not None and 0 <= now - booted_at < thresholds.boot_grace


class Reading(NamedTuple):
    snapshot: Snapshot
    cabling: Cabling
    now: float
    boot: Boot
    config: Config
    usage: Usage
    actions: Sequence[Action]
    # Whether it is the first since the history was loaded.
    is_first: bool
    # The faults that pages show.
    faults: Collection[Logged] = ()


@dataclass(frozen=True, slots=True)
class History:
    watch: Watch = field(default_factory=Watch)
    # By name. The key of a lost adapter whose name another device has taken is longer than that.
    devices: Mapping[str, DeviceHistory] = field(default_factory=dict)

    @classmethod
    def of(cls, saved: State) -> "History":
        devices = {key: replace(own, name=own.name or key) for key, own in saved.links.items()}
        return cls(saved.watch.get(WATCH_KEY, Watch()), devices)

    def after(self, reading: Reading) -> "History":
        now, snapshot, config = reading.now, reading.snapshot, reading.config
        history = self._clamped(now) if now < self.watch.read_at else self
        history = history._after_boot(reading.boot, now, config.thresholds)
        history = history._with_hardware(reading)
        is_booting = is_in_boot_grace(history.watch.booted_at, now, config.thresholds)
        start = history.watch.read_at
        step = Step(start, now, config, reading.usage, is_booting, reading.is_first, ())
        for action in reading.actions:
            if action.id not in history.watch.applied:
                history = History(*after_action(history.watch, history.devices, action, step))
        step = replace_field(step, windows=history.watch.windows)
        present = {device.name: device for device in snapshot.devices}
        devices, failed = {}, list[Failure]()
        for key, past in history.devices.items():
            new: list[Growth] = []
            if device := present.get(key):
                past, new = step.of_device(past, device, reading.cabling)
            else:
                past, _ = step.of_counters(past, past.values)
            is_read = bool(device) and not past.unresponsive_since
            before = history.devices[key]
            failed += failures.failures_between(key, before, past, start, now, is_read=is_read)
            others = (e for k, own in history.devices.items() if k != key for e in own.episodes)
            past = episodes.after_reading(past, device or Device(key, ()), new, step, others)
            devices[key] = replace(past, windows=_still_open(past.windows, now))
        windows = _still_open(history.watch.windows, now)
        record = failures.after_reading(history.watch.failures, failed, reading.faults)
        return History(
            replace(history.watch, read_at=now, windows=windows, failures=record), devices
        )

    def dating(self, findings: Sequence[Finding], now: float) -> tuple["History", list[Finding]]:
        """Gives each finding its `since`: the earlier of its own, and the one remembered."""
        is_unbroken = now - self.watch.judged_at <= _LONGEST_GAP_SECONDS
        known = self.watch.findings_since if is_unbroken else {}
        dated, since = [], {}
        for finding in findings:
            labels = finding.labels().items()
            key = " ".join(value for name, value in labels if name not in ("level", "maintenance"))
            since[key] = min(known.get(key, now), finding.since or now, now)
            dated.append(replace_field(finding, since=since[key]))
        watch = replace(self.watch, judged_at=now, findings_since=since)
        return History(watch, self.devices), dated

    def _clamped(self, now: float) -> "History":
        booted_at = self.watch.booted_at
        watch = replace(
            self.watch,
            read_at=now,
            # Clamping this would begin a boot's grace.
            booted_at=booted_at if booted_at and booted_at <= now else None,
            windows=_begun_by(self.watch.windows, now),
            lost_at=self.watch.lost_at and min(self.watch.lost_at, now),
            failures=failures.clamped(self.watch.failures, now),
        )
        return History(watch, {key: _clamped(own, now) for key, own in self.devices.items()})

    def _after_boot(self, boot: Boot, now: float, thresholds: Thresholds) -> "History":
        watch, devices = self.watch, self.devices
        if boot.id and watch.boot_id not in ("", boot.id):
            shutdown = watch.read_at - thresholds.port_down_for
            devices = {key: _after_reboot(own, shutdown) for key, own in devices.items()}
            watch = replace(watch, booted_at=now)
        booted_at = watch.booted_at if boot.time is None else boot.time
        return History(
            replace(watch, boot_id=boot.id or watch.boot_id, booted_at=booted_at), devices
        )

    def _with_hardware(self, reading: Reading) -> "History":
        """Gives each device its record under its present name, and notes new hardware."""
        snapshot, now = reading.snapshot, reading.now
        present = identities_in(snapshot)
        keys = match(present, self.devices, self.watch.left_out)
        unsurveyed, devices = {}, {}
        for identity in present:
            past = _as(identity, self.devices[keys[identity]] if identity in keys else None, now)
            if identity.name in snapshot.unresponsive:
                since = past.unresponsive_since or now
                past = replace(past, unresponsive_since=since, missing_since=None)
            ends = ends_after(past, reading.cabling.links.get(identity.name, ()))
            unsurveyed[identity.name] = past
            devices[identity.name] = repairs.after_survey(past, ends, now)
        devices = repairs.after_moved_cables(unsurveyed, devices, now)
        matched = set(keys.values())
        absent = {key: own for key, own in self.devices.items() if key not in matched}
        for key, past in list(_still_missed(absent, reading))[-_MAX_ABSENT:]:
            is_taken = key in devices or key in snapshot.left_out
            devices[f"{past.name} {past.pci_address} {past.guid}" if is_taken else key] = past
        unselected = filter(None, map(snapshot.addresses.get, snapshot.left_out))
        left_out = tuple(dict.fromkeys((*self.watch.left_out, *unselected)))[-_MAX_LEFT_OUT:]
        return History(replace(self.watch, left_out=left_out), devices)


def _as(identity: Identity, past: DeviceHistory | None, now: float) -> DeviceHistory:
    if past is None:
        return DeviceHistory(identity.pci_address, identity.guid, identity.name)
    if is_other_adapter(identity, past):
        past = repairs.after_new_adapter(past, now)
    elif identity.name != past.name:  # What the logs said of this name was of another card.
        past = excusing(past, [ADAPTER], now)
    return replace(
        past,
        name=identity.name,
        pci_address=identity.pci_address or past.pci_address,
        guid=identity.guid or past.guid,
    )


def _still_missed(
    absent: Mapping[str, DeviceHistory], reading: Reading
) -> Iterator[tuple[str, DeviceHistory]]:
    """Forgets what the configuration leaves out, and virtual functions, which come and go."""
    snapshot, config, now = reading.snapshot, reading.config, reading.now
    unselected = {snapshot.addresses.get(name) or name for name in snapshot.left_out}
    remember_for = config.thresholds.remember_device_for
    for key, past in absent.items():
        is_left_out = not config.devices.selects(past.name, past.pci_address) or (
            not past.missing_since and (past.pci_address or past.name) in unselected
        )
        since = None if snapshot.may_be_lent(past.pci_address) else past.missing_since or now
        is_too_old = since and remember_for and now - since >= remember_for
        if not (is_left_out or is_too_old or past.has_parent):
            yield key, replace(past, unresponsive_since=None, missing_since=since)


def _after_reboot(past: DeviceHistory, shutdown: float) -> DeviceHistory:
    """The counters start from zero. A drop after `shutdown` that lasted was the reboot."""
    down = {str(port): at for port, at in past.down_since.items() if at and at > shutdown}
    growth = (
        step
        for step in past.growth
        if step.counter != DROPS or step.end < down.get(past.link_at(step.place), float("inf"))
    )
    return replace(past, values={}, growth=tuple(growth), filled=())


def _still_open(windows: tuple[Window, ...], now: float) -> tuple[Window, ...]:
    return tuple(window for window in windows if now < window.end)


def _begun_by(windows: tuple[Window, ...], now: float) -> tuple[Window, ...]:
    """Each keeps its length."""
    return tuple(
        replace(own, start=now, end=now + own.end - own.start) if own.start > now else own
        for own in windows
    )


def _clamped(past: DeviceHistory, now: float) -> DeviceHistory:
    def clamp(time: float | None) -> float | None:
        return time and min(time, now)

    return replace(
        past,
        growth=tuple(replace(g, start=min(g.start, now), end=min(g.end, now)) for g in past.growth),
        down_since={port: clamp(since) for port, since in past.down_since.items()},
        unresponsive_since=clamp(past.unresponsive_since),
        missing_since=clamp(past.missing_since),
        surveyed_at=clamp(past.surveyed_at),
        excused_until={link: min(until, now) for link, until in past.excused_until.items()},
        windows=_begun_by(past.windows, now),
        last_repair=(last := past.last_repair) and replace(last, time=min(last.time, now)),
        episodes=tuple(
            replace(
                own,
                start=min(own.start, now),
                last=min(own.last, now),
                drops=tuple(Drop(min(d.start, now), min(d.end, now), d.amount) for d in own.drops),
                quiet_since=clamp(own.quiet_since),
                clean_since=clamp(own.clean_since),
                end=clamp(own.end),
            )
            for own in past.episodes
        ),
    )
