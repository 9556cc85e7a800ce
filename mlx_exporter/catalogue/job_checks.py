"""The rows of the table of checks that are about what the host gives a process."""

from mlx_exporter.catalogue.check_columns import Check

JOB_CHECKS: dict[str, Check] = {}

# Only `doctor` without `--url` makes these. They are about its own process.
PROCESS_CHECKS = {
    "kernel_log": Check(
        "host",
        "The kernel log cannot be read, so its errors would be missed.",
        levels="A warning, from `doctor` without `--url`.",
        advice="Run as root or with CAP_SYSLOG. A container needs the device itself, too.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "perftest_missing": Check(
        "host",
        "perftest is not installed, so probes cannot run.",
        levels="A warning, from `doctor` without `--url`. Info if no probe is configured.",
        advice="Install the perftest package.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "memlock": Check(
        "host",
        "Locked memory is limited, which can stop a probe.",
        levels="As for `perftest_missing`.",
        advice="Set LimitMEMLOCK=infinity in the unit, or: `ulimit -l unlimited`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
}
