"""Next steps that fit the logs at hand. Each function gives none where its step would not help."""

import re
from collections.abc import Sequence

from mlx_exporter.catalogue.advice import BY_STATUS
from mlx_exporter.catalogue.setup import BY_FAILURE, advise_setup
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.runtime.hostlists import fold, is_name

NAME_THE_ADDRESSES = (
    "Name the addresses with `--exporters HOSTS`, or with `--hosts FILE` in the form of /etc/hosts."
)
NO_DEDUPLICATION = (
    "Run it again with `RAY_DEDUP_LOGS=0`, or `mpirun --mca orte_base_help_aggregate 0`."
)
ADD_THE_JOB = "Add the job's output, or give the time of the failure with `--since` and `--until`."
WHEN_IT_FAILED = "Give the time of the failure with `--job ID`, or with `--since` and `--until`."
WHEN_IT_HAPPENED = "See whether that was at the failure: `sudo dmesg -T`."
_MOST_CHECKS = 2


def drain(case: Case, hosts: Sequence[str], cause: str) -> list[str]:
    """Logs are untrusted, so only plain host names go into a command."""
    if not all(map(is_name, hosts)):
        return [NAME_THE_ADDRESSES]
    names = " ".join(hosts)
    if any(map(case.is_pod, hosts)):
        return [
            f"That is a pod. Find its node: `kubectl get pod -o wide {names}`.",
            "Cordon that node: `kubectl cordon NODE`.",
        ]
    if case.is_in_kubernetes:
        return [f"Cordon it: `kubectl cordon {names}`."]
    if "lsf" in case.launchers and "slurm" not in case.launchers:
        return [f"Close it: `badmin hclose {names}`."]
    reason = re.sub(r"\W", "", cause)
    return [f"Drain it: `scontrol update nodename={','.join(hosts)} state=drain reason={reason}`."]


def on_host(hosts: Sequence[str], check: str) -> str:
    return f"On {fold(hosts)}: {check[0].lower()}{check[1:]}"


def kernel_log(case: Case, hosts: Sequence[str]) -> list[str]:
    """Of those hosts, or else of all the job's, unless that has been read."""
    wanted = hosts or [host for host in case.members if is_name(host)]
    if wanted and case.hosts_read.issuperset(wanted):
        return []
    unread = [host for host in hosts if host not in case.hosts_read]
    where = fold(unread, 40) if hosts else "the job's hosts"
    if case.is_in_kubernetes or any(map(case.is_pod, hosts)):
        return [f"Add what the nodes of {where} remember, and run this again: `--exporters NODES`."]
    return [f"Add the kernel log of {where}, as HOST.dmesg, and run this again: `sudo dmesg -T`."]


def node_states(case: Case) -> list[str]:
    if case.is_in_kubernetes or any(map(case.is_pod, case.members)):
        return ["See whether a node was lost then: `kubectl get nodes`."]
    if case.has_record or (case.launchers and "slurm" not in case.launchers):
        return []
    return ["Ask Slurm whether it lost a node then: `sinfo -R`."]


def log_more(case: Case) -> list[str]:
    """The settings that would give each line a host, and that the job did not have."""
    is_mpi, settings = "mpi" in case.launchers, []
    if not case.has_nccl_info and (case.has_nccl or not is_mpi):
        settings.append("`NCCL_DEBUG=INFO`")
    if not case.has_labels and is_mpi:
        settings.append("`mpirun --tag-output`")
    elif not case.has_labels and not case.is_in_kubernetes and "lsf" not in case.launchers:
        settings.append("`srun --label`")
    return (
        [f"Run it again with {' and '.join(settings)}, so that each line has a host."]
        if settings
        else []
    )


def flight_recorder(case: Case) -> list[str]:
    if case.of("progress") or ("mpi" in case.launchers and not case.of("timeout")):
        return []
    return [
        "To learn which rank never arrived, set `TORCH_NCCL_TRACE_BUFFER_SIZE=2000` and "
        "`TORCH_NCCL_DUMP_ON_TIMEOUT=1`."
    ]


def name_the_host(case: Case, evidence: Sequence[Evidence]) -> list[str]:
    if all(item.is_system for item in evidence):
        return ["Name the kernel log after its host, as HOST.dmesg, and run this again."]
    return ["Add the job's other output, which may name that host.", *log_more(case)]


def cure(case: Case, error: Evidence) -> list[str]:
    """The first checks that `decode` gives for the error."""
    known = (
        advise_setup(error.code, error.errno)
        if error.code in BY_FAILURE
        else BY_STATUS.get(error.code)
    )
    checks = known.fitted("nccl" if case.has_nccl else "ucx").checks if known else ()
    words = " ".join(filter(None, [error.code, error.errno]))
    return [*checks[:_MOST_CHECKS], f"See the likely causes: `mlx-exporter explain {words}`."]


def probe(host: str) -> str:
    command = "mlx-exporter probe --device DEVICE --peer HOST:19683 --secret-file FILE"
    named = command.replace("HOST", host) if is_name(host) else command
    return f"Test the path to it from a host that is known to be good: `{named}`."
