"""Judges a probe's result against its limits, and words it for the terminal and the status page."""

from dataclasses import dataclass

from mlx_exporter.catalogue.advice import advise
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.host.values import BYTES_PER_GIGABIT, gigabits
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip

NO_LIMIT = "no limit"

_DOCTOR = "Check ports and GIDs on both ends: `mlx-exporter doctor`."
_PATH = "RoCE: see that the two GIDs reach each other (ping, routes, MTU), then PFC and ECN."
_PROCESS = "Where the probe runs, see what it lacks: `mlx-exporter doctor --process`."
_INFINIBAND = "InfiniBand: compare the P_Key tables, and look at the switch ports."
_CHECKS: dict[Reason, tuple[str, ...]] = {
    Reason.NO_TRAFFIC: (_DOCTOR, _PATH, _INFINIBAND),
    Reason.TIMEOUT: (_DOCTOR, _PATH, _INFINIBAND, "If the run is just long, raise its timeout."),
    Reason.CONNECTION_LOST: ("Read the other end's log for a crash, a kill or a shorter timeout.",),
    Reason.PEER_UNREACHABLE: (
        "See that the peer's exporter runs.",
        "See that a firewall admits this host to its port and to its responder's port range.",
    ),
    Reason.REFUSED_BY_PEER: (
        "Compare the peer's `responder` settings and secret with this probe.",
    ),
    Reason.PORT_DOWN: ("Check the cable, the switch port and the subnet manager.", _DOCTOR),
    Reason.NO_SUCH_DEVICE: (
        "List the devices: `rdma link`.",
        _PROCESS,
        "If it is listed, see that the exporter may open /dev/infiniband. Its systemd unit needs "
        "the drop-in probes.conf for that, even if the probe works from a shell.",
    ),
    Reason.MANAGEMENT_FUNCTION: (
        "Name an adapter that jobs use. If this is one, set `devices.management_functions: true`.",
    ),
    Reason.NO_USABLE_GID: ("Give both netdevs an address of the same family: `ip address`.",),
    Reason.MEMLOCK: (
        "Under systemd, install the drop-in probes.conf. In a shell: `ulimit -l unlimited`.",
        "For GPU memory, see that nvidia-peermem is loaded, or set cuda_dmabuf.",
        _PROCESS,
    ),
    Reason.PERFTEST_MISSING: ("Install the perftest package.",),
}
_BY_HAND = (
    "Run the probe on the host that failed, to see perftest's command lines and last words: "
    "`mlx-exporter probe --log.level debug`."
)
_SLOW = (
    "Look for a slow link or PCIe slot on both ends: `mlx-exporter doctor`.",
    "Look for other traffic, congestion or a small MTU on the path.",
)
# A share of the line rate above this cannot be explained by the error of perftest's clock.
_IMPOSSIBLE_RATIO = 1.02


@dataclass(frozen=True, slots=True)
class ProbeVerdict:
    line_rate_ratio: float | None = None
    min_bytes_per_second: float | None = None
    # None without a measurement.
    is_within_limits: bool | None = None
    checks: tuple[str, ...] = ()
    is_over_line_rate: bool = False


def verdict_on(probe: Probe, result: ProbeResult) -> ProbeVerdict:
    outcome = result.outcome
    if isinstance(outcome, Failure):
        if outcome.status:
            advice = advise(outcome.status, outcome.vendor_syndrome)
            return ProbeVerdict(checks=advice.fitted("perftest").checks)
        return ProbeVerdict(checks=_CHECKS.get(outcome.reason, (_BY_HAND,)))
    if not isinstance(outcome, Measurement):
        return ProbeVerdict()
    if (bandwidth := outcome.bandwidth_bytes_per_second) is None:
        latency, limit = outcome.latency_mean_seconds or 0, probe.max_latency_us
        is_within = limit is None or latency <= limit / 1e6
        return ProbeVerdict(is_within_limits=is_within, checks=() if is_within else _SLOW)

    rates = (end.data_bytes_per_second for end in (result.near, result.far) if end)
    line_rate = min(filter(None, rates), default=0) * (2 if probe.bidirectional else 1)
    # Loopback traffic never leaves the adapter, so the port's rate does not limit it.
    share = 0 if probe.is_loopback else probe.min_line_rate_ratio
    minimum = max(line_rate * share, (probe.min_bandwidth_gbps or 0) * BYTES_PER_GIGABIT)
    is_within = bandwidth >= minimum
    ratio = bandwidth / line_rate if line_rate else None
    is_over = not probe.is_loopback and (ratio or 0) > _IMPOSSIBLE_RATIO
    return ProbeVerdict(ratio, minimum or None, is_within, () if is_within else _SLOW, is_over)


def path(probe: Probe) -> str:
    near, far = (
        end.device if end.port in (None, 1) else f"{end.device}/{end.port}"
        for end in (probe.near, probe.far)
    )
    if probe.is_loopback:
        return f"{near} in loopback"
    return f"{near} to {far}" + (f" on {probe.peer}" if probe.peer else "")


def classes(probe: Probe, result: ProbeResult | None) -> str:
    """The traffic class and the service level, where they are set."""
    end = result and result.near
    # The class is a field of the global route header, which InfiniBand sends only with a GID.
    is_unused = end and end.lid and end.gid_index is None
    remark = " (unused on InfiniBand)" if is_unused else ""
    parts = (
        probe.traffic_class and f"traffic class {probe.traffic_class}{remark}",
        probe.service_level and f"service level {probe.service_level}",
    )
    return ", ".join(part for part in parts if part)


def grade(probe: Probe, result: ProbeResult) -> str:
    """One of `ok`, `slow`, `failed` and `skipped`."""
    if isinstance(result.outcome, Skip):
        return "skipped"
    if isinstance(result.outcome, Failure):
        return "failed"
    return "ok" if verdict_on(probe, result).is_within_limits else "slow"


def measured(probe: Probe, result: ProbeResult) -> str:
    outcome = result.outcome
    if isinstance(outcome, Failure):
        return f"{outcome.reason}: {outcome.explanation}"
    if isinstance(outcome, Skip):
        return str(outcome)
    if outcome.bandwidth_bytes_per_second is not None:
        verdict = verdict_on(probe, result)
        ratio, remark = verdict.line_rate_ratio, ", which is impossible" * verdict.is_over_line_rate
        share = "" if ratio is None or probe.is_loopback else f" ({ratio:.0%} of line rate{remark})"
        return gigabits(outcome.bandwidth_bytes_per_second) + share
    times = (
        ("mean", outcome.latency_mean_seconds),
        ("median", outcome.latency_median_seconds),
        ("p99", outcome.latency_p99_seconds),
    )
    return ", ".join(f"{name} {seconds * 1e6:.2f} us" for name, seconds in times if seconds)


def expected(probe: Probe, result: ProbeResult) -> str:
    if minimum := verdict_on(probe, result).min_bytes_per_second:
        return f"at least {gigabits(minimum)}"
    if probe.max_latency_us:
        return f"mean at most {probe.max_latency_us:g} us"
    return NO_LIMIT if isinstance(result.outcome, Measurement) else "a measurement"
