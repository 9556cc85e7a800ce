"""The known counters, under each name that an operator can meet them by."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.health.counters import check_of, thresholds_of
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
    # Its keys under `thresholds`, the most severe first.
    thresholds: tuple[str, ...]
    # Its other names: by priority, or the metric where a driver keeps it in another folder.
    pattern: str

    @property
    def names(self) -> list[str]:
        return [self.name, self.metric, *self.thresholds]

    def check(self, key: str) -> str:
        """The one that holds it to that threshold."""
        return check_of(_as_judged(self.name), key)

    def is_called(self, word: str) -> bool:
        spellings = {word, f"{word}_total"}
        is_named = any(name.lower() in spellings for name in self.names)
        return is_named or bool(re.fullmatch(self.pattern, word))


def _as_judged(name: str) -> str:
    """The metric of paused time stands for every priority's counter, and the whole link's."""
    return name.replace("_pause_duration_seconds", "_global_pause_duration")


def _keys(counter: str) -> tuple[str, ...]:
    return tuple(threshold.key for threshold in thresholds_of(counter))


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
        source = f"{folder}/{file} in sysfs"
        yield Counter(file, source, metric(file).name, meaning, _keys(key), other(file).name)


def _of_ethtool() -> Iterator[Counter]:
    for entry in STATISTICS:
        name, metric = entry.name, f"mlx_eth_{entry.name}_total"
        keys = _keys(f"eth_{name}") or _keys(_as_judged(name))
        keys = (DROPS,) if name == "link_down_events_phy" else keys
        yield Counter(name, "`ethtool -S NETDEV`", metric, entry.help, keys, entry.pattern)


def _of_other_thresholds() -> Iterator[Counter]:
    for kind in "nonfatal", "fatal":
        name, meaning = f"aer_dev_{kind}", f"Uncorrected PCIe errors that were {kind}."
        yield Counter(
            name, f"device/{name} in sysfs", "mlx_pcie_errors_total", meaning, (name,), name
        )
    name, metric = "effective_errors", "mlx_link_effective_errors_total"
    yield Counter(name, "`mlxlink`, by the survey", metric, "Errors after FEC.", (name,), name)


COUNTERS = (*_of_sysfs(), *_of_ethtool(), *_of_other_thresholds())
