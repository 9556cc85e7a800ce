"""Next steps that several rules give. A name stands in a command only if it is a plain name."""

import re
from collections.abc import Sequence

from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.runtime.hostlists import fold, is_name

NAME_THE_ADDRESSES = "Name the addresses with `--hosts FILE`, in the form of /etc/hosts."
NODE_STATES = "Ask Slurm whether it lost a node then: `sinfo -R`."
LOG_MORE = "Run it again with `NCCL_DEBUG=INFO` and `srun --label`, so that each line has a host."


def drain(hosts: Sequence[str], cause: str) -> list[str]:
    if not all(map(is_name, hosts)):
        return [NAME_THE_ADDRESSES]
    names, reason = ",".join(hosts), re.sub(r"\W", "", cause)
    return [f"Drain it: `scontrol update nodename={names} state=drain reason={reason}`."]


def on_host(hosts: Sequence[str], check: str) -> str:
    return f"On {fold(hosts)}: {check[0].lower()}{check[1:]}"


def kernel_log(hosts: Sequence[str]) -> str:
    where = fold(hosts, 40) if hosts else "the job's hosts"
    return f"Add the kernel log of {where}, as HOST.dmesg, and run this again: `sudo dmesg -T`."


def name_the_ranks(sightings: Sequence[Sighting]) -> str:
    if all(sighting.is_system for sighting in sightings):
        return "Name the kernel log after its host, as HOST.dmesg, and run this again."
    return f"Add the job's other output, which may name that host. {LOG_MORE}"


def probe(host: str) -> str:
    command = "mlx-exporter probe --device DEVICE --peer HOST:19683 --secret-file FILE"
    named = command.replace("HOST", host) if is_name(host) else command
    return f"Test the path to it from a host that is known to be good: `{named}`."
