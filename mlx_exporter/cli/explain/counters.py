"""The known counters, under each name that an operator can meet them by."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS, THRESHOLDS
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.metrics.counter_names import (
    HELP,
    device_hw_counter,
    port_counter,
    port_hw_counter,
)
from mlx_exporter.metrics.ethtool import STATISTICS


class Counter(NamedTuple):
    name: str
    source: str
    metric: str
    meaning: str
    # Its key under `thresholds`, if its growth is judged.
    threshold: str | None
    # Its other names: by priority, or the metric where a driver keeps it in another folder.
    pattern: str

    @property
    def names(self) -> list[str]:
        return [self.name, self.metric, *filter(None, [self.threshold])]

    def is_called(self, word: str) -> bool:
        spellings = {word, f"{word}_total"}
        is_named = any(name.lower() in spellings for name in self.names)
        return is_named or bool(re.fullmatch(self.pattern, word))


def _of_sysfs() -> Iterator[Counter]:
    for file, meaning in HELP.items():
        # The InfiniBand standard fixes these. All others are a driver's own.
        if file in CEILINGS or file.startswith(("port_", "unicast_", "multicast_")):
            folder, key, metric, other = "counters", file, port_counter, port_hw_counter
        else:
            folder, key, metric, other = (
                "hw_counters",
                f"hw_{file}",
                port_hw_counter,
                device_hw_counter,
            )
        threshold = key if key in THRESHOLDS else None
        source = f"{folder}/{file} in sysfs"
        yield Counter(file, source, metric(file).name, meaning, threshold, other(file).name)


def _of_ethtool() -> Iterator[Counter]:
    for entry in STATISTICS:
        name, metric = entry.name, f"mlx_eth_{entry.name}_total"
        threshold = f"eth_{name}" if f"eth_{name}" in THRESHOLDS else None
        if name == "link_down_events_phy":
            threshold = DROPS
        elif "pause_duration" in name:
            threshold = "eth_pause_seconds"
        yield Counter(name, "`ethtool -S NETDEV`", metric, entry.help, threshold, entry.pattern)


COUNTERS = (*_of_sysfs(), *_of_ethtool())
