"""The host's metrics, all from one reading of sysfs that is made during the scrape."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import get_args

from prometheus_client.core import Metric

from mlx_exporter.catalogue.checks import CHECKS, HELD_CHECKS, LINK_COUNTER_CHECKS
from mlx_exporter.catalogue.finding import Verdict
from mlx_exporter.catalogue.status import STATUS_OF_COUNTER
from mlx_exporter.config.host import Collectors, Expectation
from mlx_exporter.health.checks.adapters import unsupported_by
from mlx_exporter.health.checks.ports import active_ports
from mlx_exporter.health.compared import values_of
from mlx_exporter.health.drops import repeated_drops
from mlx_exporter.health.episodes import state_of
from mlx_exporter.health.excess import window_of
from mlx_exporter.health.failures import recent_failures
from mlx_exporter.health.judge import Health
from mlx_exporter.host.addresses import host_addresses, interface_addresses
from mlx_exporter.host.device import FACTS_SECONDS
from mlx_exporter.host.snapshot import Snapshot, expected_rate
from mlx_exporter.metrics import cables, compared, devices
from mlx_exporter.metrics.families import Labels, family, info, printable


class HostCollector:
    def __init__(
        self,
        judge: Callable[[], Health],
        wanted: Collectors,
        expect: Sequence[Expectation],
        host_name: str = "localhost",
    ):
        self._host_name = host_name
        self._interfaces: list[str] = []
        self._interfaces_expire = 0.0
        self._judge = judge
        self._wanted = wanted
        self._expect = expect

    def collect(self) -> Iterator[Metric]:
        health = self._judge()
        snapshot = health.seen.snapshot
        # All samples of a port share one dict of labels, which saves time and memory.
        by_device = [({"device": printable(device.name)}, device) for device in snapshot.devices]
        yield from devices.presence(snapshot)
        yield from devices.ports(by_device)
        yield from devices.health(by_device)
        yield from cables.metrics(health.seen.cabling)
        yield from _adapters(snapshot)
        yield from _expectations(snapshot, self._expect)
        yield from _for_alerts(health)
        if self._wanted.info:
            yield from devices.facts(snapshot)
            yield from _settings(health)
            yield from compared.metrics(health.seen)
        if self._wanted.addresses:
            yield self._addresses(snapshot)
        if self._wanted.findings:
            yield from _verdict(health)

    def _addresses(self, snapshot: Snapshot) -> Metric:
        if time.monotonic() >= self._interfaces_expire:
            self._interfaces_expire = time.monotonic() + FACTS_SECONDS
            with suppress(OSError):
                self._interfaces = interface_addresses()
        return info(
            "mlx_host_address_info",
            "A name, IP address, GID or LID by which a peer's error can name this host.",
            ({"address": a} for a in host_addresses(self._host_name, snapshot, self._interfaces)),
        )


def _for_alerts(health: Health) -> Iterator[Metric]:
    """The alert rules rest on these, so no setting switches them off."""
    seen = health.seen
    # Findings that differ only in their words are one series, of the first to begin.
    latest_first = sorted(health.findings, key=lambda finding: -(finding.since or 0))
    since = {tuple(finding.labels().items()): finding.since for finding in latest_first}
    yield family(
        "mlx_finding_since_timestamp_seconds",
        "When a finding began. Some checks add labels, such as counter, netdev or event.",
        (({name: printable(text) for name, text in labels}, at) for labels, at in since.items()),
    )
    drops: Counter[tuple[str, str]] = Counter()
    for device in seen.snapshot.devices:
        for drop in seen.recent_drops(device.name):
            drops[device.name, drop.place] += drop.amount
    yield family(
        "mlx_link_recent_drops",
        "Times the link went down in the last five minutes. Present only then. "
        "ethtool's count has a netdev in place of a port.",
        ((_link_labels(*link), count) for link, count in drops.items()),
    )
    repeated = [
        (_link_labels(own.device, own.link, switch_id=own.switch_id), own)
        for own in repeated_drops(seen)
    ]
    yield family(
        "mlx_link_remembered_drops",
        "Times the link went down since it began to flap, or else in the time of the threshold "
        "for `link_downed`. Present only above 1.",
        ((labels, own.amount) for labels, own in repeated),
    )
    yield family(
        "mlx_link_drop_timestamp_seconds",
        "When the `first` and the `last` of those drops happened.",
        (
            (labels | {"drop": drop}, time)
            for labels, own in repeated
            for drop, time in (("first", own.first), ("last", own.last))
        ),
    )
    rows = CHECKS["failed_completions"].thresholds
    oldest = seen.now - max(window_of(row, seen.config) for row in rows)
    counted = {
        (own.device, own.port, STATUS_OF_COUNTER.get(own.counter, "unknown")): own.end
        for own in recent_failures(seen.failures, oldest)
    }
    yield family(
        "mlx_port_failed_completion_timestamp_seconds",
        "When the port was last seen to count a failed completion of this status, or of an "
        "`unknown` one that has no counter. Present for five minutes.",
        (
            (_link_labels(device, port) | {"status": status}, time)
            for (device, port, status), time in counted.items()
        ),
    )
    yield family(
        "mlx_host_booting",
        "Whether the host booted less than `boot_grace` ago, so that its ports may yet come up.",
        [({}, seen.is_booting)],
    )
    yield family(
        "mlx_link_fault_repeats",
        "Which time this is that a link flaps or corrupts data, from the second until its repair. "
        "`same` is cable, or port if the cable is not known.",
        (
            (
                {"check": own.check, "same": own.same} | _link_labels(where.place or "", own.link),
                own.number,
            )
            for where, _, own in seen.open_episodes(*HELD_CHECKS)
            if own.same and state_of(own) != "on trial"
        ),
    )
    yield family(
        "mlx_maintenance_end_timestamp_seconds",
        "When a maintenance window ends. Present only while it is open. One for the whole host has "
        "no device, and one for a whole device has no port or netdev.",
        (
            (_link_labels(where.place or "", window.link), window.end)
            for where, window in seen.windows()
        ),
    )


def _link_labels(device: str, place: str, **more: str | None) -> Labels:
    labels = {"device": device, "port" if place.isdigit() else "netdev": place, **more}
    return {name: printable(text) for name, text in labels.items() if text}


def _settings(health: Health) -> Iterator[Metric]:
    seen, snapshot = health.seen, health.seen.snapshot
    roles = {d.name: "virtual" if d.facts.has_parent else "data" for d in snapshot.devices}
    yield info(
        "mlx_device_role_info",
        "What the device is for: data, virtual (a function of one of this host's adapters) or "
        "management (of NVSwitches, and not read).",
        (
            {"device": name, "role": role}
            for name, role in (roles | dict.fromkeys(snapshot.management, "management")).items()
        ),
    )
    yield info(
        "mlx_setting_info",
        "A setting that is only wrong if it differs from other hosts'. Absent while it is unknown.",
        (
            {"device": device.name, "port": port and port.number, "setting": name, "value": text}
            for device in snapshot.devices
            for port, name, text in values_of(seen, device)
            if text
        ),
    )
    yield info(
        "mlx_check_skipped_info",
        "A check whose source cannot be read, so that it has neither passed nor failed.",
        ({"check": own.check} for own in health.not_checked),
    )


def _verdict(health: Health) -> Iterator[Metric]:
    yield family(
        "mlx_health_status",
        "The host's verdict, which is that of its worst finding: 0 ok, 1 warning, 2 critical.",
        [({}, get_args(Verdict).index(health.verdict))],
    )
    yield info(
        "mlx_finding_info",
        "A finding that `mlx-exporter doctor --url` would report now.",
        (
            {
                "check": f.check,
                "level": f.severity,
                "device": f.device,
                "pci_address": f.pci_address,
            }
            for f in health.findings
        ),
    )
    yield family(
        "mlx_link_over_threshold",
        "By how much a counter grew in the time of its threshold. Present only while it is over. "
        "An ethtool statistic has a netdev in place of a port.",
        (
            (
                {"check": name, "counter": excess.counter}
                | _link_labels(device.name, excess.place),
                excess.amount,
            )
            for name in (*LINK_COUNTER_CHECKS, "paused")
            for device in health.seen.snapshot.devices
            for excess in health.seen.excesses(name, device)
        ),
    )


def _adapters(snapshot: Snapshot) -> Iterator[Metric]:
    adapters = [({"pci_address": a.pci_address, "model": a.model}, a) for a in snapshot.adapters]
    yield family(
        "mlx_adapter_supported",
        "0 if the loaded driver stack is known not to support this PCI function, otherwise 1.",
        ((labels, not unsupported_by(adapter, snapshot)) for labels, adapter in adapters),
    )
    yield family(
        "mlx_adapter_has_rdma_device",
        "Whether this PCI function has an RDMA device. A bond's second, or a guest's, has none.",
        ((labels, bool(adapter.devices)) for labels, adapter in adapters),
    )


def _expectations(snapshot: Snapshot, expect: Sequence[Expectation]) -> Iterator[Metric]:
    counted = [({"devices": str(e.devices)}, e) for e in expect if e.active_ports is not None]
    yield family(
        "mlx_expected_active_ports",
        "Ports that should be active on these devices, from the configuration.",
        ((labels, expectation.active_ports) for labels, expectation in counted),
    )
    yield family(
        "mlx_found_active_ports",
        "Ports that are active on the devices of an expectation.",
        ((labels, active_ports(snapshot, expectation)) for labels, expectation in counted),
    )
    yield family(
        "mlx_port_expected_rate_bytes_per_second",
        "The rate that the port should have, from the configuration.",
        (
            (
                {"device": printable(device.name), "port": str(port.number)},
                expected_rate(device, port, expect),
            )
            for device, port in (snapshot.ports() if expect else ())
        ),
    )
