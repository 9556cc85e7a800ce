"""A probe's result in words, for the terminal and the status page alike."""

from mlx_exporter.config.probes import Probe
from mlx_exporter.host.values import gigabits
from mlx_exporter.probes.result import Failure, Measurement, Result, Skip
from mlx_exporter.probes.verdict import verdict_on


def path(probe: Probe) -> str:
    if probe.is_loopback:
        return f"{probe.device} in loopback"
    return f"{probe.device} to {probe.far.device}" + (f" on {probe.peer}" if probe.peer else "")


def grade(probe: Probe, result: Result) -> str:
    """One of `ok`, `slow`, `failed` and `skipped`."""
    if isinstance(result.outcome, Skip):
        return "skipped"
    if isinstance(result.outcome, Failure):
        return "failed"
    return "ok" if verdict_on(probe, result).is_within_limits else "slow"


def measured(probe: Probe, result: Result) -> str:
    outcome = result.outcome
    if isinstance(outcome, Failure):
        return f"{outcome.reason}: {outcome.explanation}"
    if isinstance(outcome, Skip):
        return str(outcome)
    if outcome.bandwidth_bytes_per_second is not None:
        verdict = verdict_on(probe, result)
        ratio, doubt = verdict.line_rate_ratio, ", which is impossible" * verdict.is_over_line_rate
        share = "" if ratio is None or probe.is_loopback else f" ({ratio:.0%} of line rate{doubt})"
        return gigabits(outcome.bandwidth_bytes_per_second) + share
    times = (
        ("mean", outcome.latency_mean_seconds),
        ("median", outcome.latency_median_seconds),
        ("p99", outcome.latency_p99_seconds),
    )
    return ", ".join(f"{name} {seconds * 1e6:.2f} us" for name, seconds in times if seconds)


def expected(probe: Probe, result: Result) -> str:
    if minimum := verdict_on(probe, result).min_bytes_per_second:
        return f"at least {gigabits(minimum)}"
    if probe.max_latency_us:
        return f"mean at most {probe.max_latency_us:g} us"
    return "no limit" if isinstance(result.outcome, Measurement) else "a measurement"
