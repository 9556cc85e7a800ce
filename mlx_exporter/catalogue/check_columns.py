"""What each row of the table of checks must say."""

from typing import Literal, NamedTuple

from mlx_exporter.catalogue.terms import Owner, Severity

# Why the rules may keep an alert quiet although its finding is there. "outage" suits whatever a
# failed switch causes on its links. `alerts/findings.py` defines each.
HoldBack = Literal["outage", "recent_outage", "host_in_outage", "outage_drops", "boot", "logged"]


class Threshold(NamedTuple):
    """A counter is over it once it has grown by more than `above` in `within_seconds`."""

    # Its key under `thresholds` in the configuration. It is the counter's name: a file of a port's
    # `counters`, `hw_` and a file of `hw_counters`, or `eth_` and an ethtool statistic.
    key: str
    above: int
    # A threshold in paused seconds applies to each priority and direction of a netdev.
    # Only a stalled adapter's pauses get its severity: see `health/pauses.py`.
    # One per terabit is of the bits that the link could have carried in that time.
    unit: Literal["events", "besides flushes", "paused seconds", "per terabit"]
    within_seconds: int
    severity: Severity
    # Whether a total since boot that is above the threshold is worth a mention. Many counters
    # grow on any busy host.
    judges_total: bool


class Alert(NamedTuple):
    name: str
    severity: Severity
    # It fires once a finding of one of these severities has lasted for `wait`. Keep that shorter
    # than the finding lasts, and long enough for what passes by itself.
    levels: tuple[Severity, ...]
    wait: str
    # The finding's labels that it keeps: one alert fires for each combination. Keep only those that
    # need separate action. They are its identity, so released ones never change.
    labels: tuple[str, ...]
    held_back_by: tuple[HoldBack, ...]
    # A `{field}` is one of its labels, or an entry of `alerts/templates.py`.
    summary: str
    description: str


class Check(NamedTuple):
    # Who looks first. With "fabric", findings name the device's switch port and cable, and the
    # dashboards list its link as bad. Use "unknown" if the cause can be another hop.
    owner: Owner
    meaning: str
    # For the manual: which severity it has, and when.
    levels: str
    # A `{field}` is `device`, `pci_address`, `place` for the port or netdev, `flags` for this
    # exporter's own paths, or one of the problem's details.
    # A function can give other advice where it knows more.
    advice: str
    # If it has any, they are all that the check does, and it needs no function.
    thresholds: tuple[Threshold, ...]
    # The labels that its findings have beside `COMMON_LABELS`. No others are exported.
    # A threshold's findings can have `counter`, and `netdev` if that is an ethtool statistic.
    details: tuple[str, ...]
    # Whether a warning keeps a drained node from being resumed. A critical finding always does.
    # A setting does not: the node ran jobs with it before, and would never return.
    keeps_node_out: bool
    # A plain name is an alert whose rule reads the same result from a series of its own.
    alerts: tuple[Alert | str, ...]


ABOVE_INFO: tuple[Severity, ...] = ("warning", "critical")
ANY_LEVEL: tuple[Severity, ...] = ("info", "warning", "critical")
CHECK_AND_DEVICE = ("check", "level", "device", "pci_address")
