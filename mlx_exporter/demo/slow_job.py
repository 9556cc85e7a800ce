"""A running job on four simulated hosts, which one port slows, and an `scontrol` that knows it."""

from pathlib import Path

from mlx_exporter.demo.cluster import Cluster

JOB = "7002"
_CAUSE, _VICTIM = "roce01", "roce05"
NODES = _CAUSE, "roce03", _VICTIM, "roce06"
# Enough for `fleet` to compare, and too few for a host to have a finding of its own.
_EVENTS_PER_SECOND = 50

_SCONTROL = f"""\
#!/bin/sh
# Stands in for Slurm's scontrol, and knows one simulated job.
if [ "$*" != "show job {JOB}" ]; then
    echo "the demo has only 'show job {JOB}'" >&2
    exit 1
fi
echo "JobId={JOB} JobName=simulated
   JobState=RUNNING
   NodeList={",".join(NODES)}"
"""


def add_slow_job(cluster: Cluster) -> Path:
    """Call it before the hosts are first read. Returns the folder of its `scontrol`."""
    for name in NODES:
        cluster.hosts[name].start_traffic()
    cluster.hosts[_CAUSE].rates["mlx5_2", "hw_counters/out_of_sequence"] = _EVENTS_PER_SECOND
    cluster.hosts[_VICTIM].rates["mlx5_2", "hw_counters/packet_seq_err"] = _EVENTS_PER_SECOND
    (folder := cluster.folder / "bin").mkdir()
    (folder / "scontrol").write_text(_SCONTROL)
    (folder / "scontrol").chmod(0o700)
    return folder
