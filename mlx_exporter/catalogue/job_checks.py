"""The rows of the table of checks that are about what the host gives a process."""

from mlx_exporter.catalogue.check_columns import ABOVE_INFO, Alert, Check

# The usual defaults are 64 KiB, 8 MiB and 64 MiB. A higher limit is somebody's choice.
LOW_MEMLOCK_BYTES = 64 * 2**20

JOB_CHECKS = {
    "verbs_missing": Check(
        "host",
        "A device has no verbs device, or the host has no rdma_cm device.",
        levels="A warning.",
        advice="Restart the host, or its RDMA driver. First see why the kernel made none: "
        "`sudo dmesg -T | grep -iE 'uverbs|{device}'`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxVerbsMissing",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=(),
                held_back_by=(),
                summary="{instance} lacks a verbs or rdma_cm device",
                description="Programs cannot open an adapter, or cannot connect. Run {doctor}.",
            ),
        ),
    ),
    "job_memlock": Check(
        "host",
        "slurmd, containerd or CRI-O passes a low limit on locked memory to its jobs.",
        levels=f"A warning if its hard limit is {LOW_MEMLOCK_BYTES // 2**20} MiB or less. Info for "
        "a soft limit, and for a runtime beside slurmd or under Docker.",
        advice="Set LimitMEMLOCK=infinity under [Service] with `sudo systemctl edit {unit}`, and "
        "restart that unit.",
        thresholds=(),
        details=("launcher",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxJobMemlockLow",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=(),
                held_back_by=(),
                summary="Jobs on {instance} may lock too little memory",
                description="They can fail to register memory or to create queues. Run {doctor}.",
            ),
        ),
    ),
    "arp_flux": Check(
        "host",
        "Adapters share a subnet, and ARP for one is answered by another, or by none.",
        levels="A warning on RoCE. Info on IPoIB.",
        advice="Have each netdev answer only for itself, and keep the values in /etc/sysctl.d: "
        "`sudo sysctl -w {sysctls}`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxArpFlux",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=(),
                held_back_by=(),
                summary="The wrong adapter of {instance} answers ARP, or none does",
                description="Connections to its adapters can time out. Run {doctor}.",
            ),
        ),
    ),
}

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
        "`doctor`'s own locked memory is limited, which can stop a probe. It says nothing of jobs.",
        levels="As for `perftest_missing`.",
        advice="Set LimitMEMLOCK=infinity in the unit, or: `ulimit -l unlimited`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_devices": Check(
        "host",
        "This process cannot open a device's file, or that of rdma_cm.",
        levels="From `doctor --process`. Critical if it can open no device, and a warning for "
        "rdma_cm.",
        advice="Docker: `--device /dev/infiniband`. Kubernetes: request the resource of an RDMA "
        "device plugin. Slurm: have the job's container mount /dev/infiniband. If the host "
        "lacks it too, run `mlx-exporter doctor` there.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_provider": Check(
        "application",
        "This process cannot load libibverbs, or a device's provider.",
        levels="From `doctor --process`. Critical, or a warning if another device has one.",
        advice="Install them where the job runs, such as in its image: libibverbs1 and "
        "ibverbs-providers on Debian or Ubuntu, libibverbs on RHEL.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_gids": Check(
        "host",
        "This process has no active port with a GID.",
        levels="From `doctor --process`. Critical, or a warning if no GID is routable.",
        advice="Give the device's netdev an IP address where the job runs. Docker: `--network "
        "host`. Kubernetes: hostNetwork, or a secondary network on that adapter.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_variables": Check(
        "application",
        "This process's environment forces a device or a GID index that it cannot use.",
        levels="From `doctor --process`. Critical, or a warning if some ports are usable.",
        advice="Unset it, so that the library chooses. Indexes differ between hosts and "
        "containers.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_memlock": Check(
        "host",
        "This process may lock too little memory.",
        levels="From `doctor --process`. Critical, or a warning if only the soft limit is low.",
        advice="Docker: `--ulimit memlock=-1`. Kubernetes: LimitMEMLOCK=infinity in the unit of "
        "the container runtime, since IPC_LOCK helps only root outside a user namespace. "
        "Slurm: the same in slurmd's unit, and PropagateResourceLimitsExcept=MEMLOCK in "
        "slurm.conf.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "process_gpudirect": Check(
        "host",
        "This process cannot register GPU memory with an adapter.",
        levels="A warning, from `doctor --process`.",
        advice="On the host, install NVIDIA's open kernel modules, or load peermem: `sudo modprobe"
        " nvidia-peermem`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
}
