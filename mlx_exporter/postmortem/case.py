"""The evidence of one failure of one job, and what is known of that job and its hosts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from mlx_exporter.postmortem.evidence import HOST_FAULTS, Evidence, Kind
from mlx_exporter.runtime.hostlists import is_name

_LEAST_TASKS = 3
# How Kubernetes and its training operators end the names of pods.
_POD = re.compile(
    r"-(?:worker|master|launcher|chief)(?:-\d+)+$|-[a-z0-9]{8,10}-[b-df-hj-np-tv-xz24-9]{5}$"
)


@dataclass
class Case:
    """One failure of one job."""

    # Earliest first.
    evidence: list[Evidence]
    # The job's hosts, as far as its logs or Slurm name them.
    members: set[str]
    # The jobs that failed. If there is more than one, there is no verdict.
    jobs: Sequence[str]
    earlier_failures: int
    # Whether there is any output of the job, Slurm's record of it, and `--since` or `--until`.
    has_job: bool
    has_record: bool
    is_bounded: bool
    # What runs the job, and what it logs.
    launchers: set[str]
    has_nccl: bool
    has_nccl_info: bool
    has_labels: bool
    # Each host's own address, and the hosts that exporters have named as the nodes of pods.
    addresses: Mapping[str, str]
    nodes_of_pods: set[str]
    # The hosts whose kernel log was read.
    hosts_read: set[str]
    # By host, and PCI address or netdev.
    devices: Mapping[tuple[str | None, str | None], str]
    # Hosts' faults that do not belong to this failure, each with the reason.
    set_aside: list[tuple[Evidence, str]] = field(default_factory=list)
    # Events from system logs that cannot be placed, because they or the failure have no time.
    # Only its keys are used.
    undated: dict[Evidence, None] = field(default_factory=dict)
    # Faults from any time or attempt whose host is certain. Earliest first.
    recorded_faults: list[Evidence] = field(default_factory=list)
    # Errors that did not fail the job.
    survived: Sequence[Evidence] = ()
    # Another attempt followed the one that is judged.
    was_restarted: bool = False
    other_jobs: Sequence[str] = ()
    job_offset: float | None = None
    # The hosts whose exporter answered.
    answered: set[str] = field(default_factory=set)

    def of(self, *kinds: Kind) -> list[Evidence]:
        numbers = sorted(chain.from_iterable(self._numbers.get(kind, ()) for kind in kinds))
        return [self.evidence[number] for number in numbers]

    @cached_property
    def _numbers(self) -> dict[Kind, list[int]]:
        numbers = defaultdict(list)
        for number, item in enumerate(self.evidence):
            numbers[item.kind].append(number)
        return numbers

    def faults_of(self, host: str) -> list[Evidence]:
        """Every fault that the host has on record, whether or not it belongs to this failure."""
        return [e for e in (*self.recorded_faults, *self.of(*HOST_FAULTS)) if e.host == host]

    def device_of(self, item: Evidence) -> str | None:
        names = (self.devices.get((item.host, own)) for own in (item.pci_address, item.netdev))
        return item.device or next(filter(None, names), None)

    def recovery_of(self, down: Evidence) -> Evidence | None:
        """The line that says that the port is back. One that names no port may be of any."""
        device = self.device_of(down)
        for back in self._recoveries.get(down.host, ()):
            pairs = (self.device_of(back), device), (back.pci_address, down.pci_address)
            if back.is_after(down) and not any(a and b and a != b for a, b in pairs):
                return back
        return None

    @cached_property
    def _recoveries(self) -> dict[str | None, list[Evidence]]:
        by_host = defaultdict(list)
        for item in (*self.of("port_active"), *self.undated):
            if item.kind == "port_active":
                by_host[item.host].append(item)
        return by_host

    @cached_property
    def has_failed(self) -> bool:
        return any(item.is_failure for item in self.evidence)

    @property
    def lost_a_node(self) -> bool:
        return any(end.is_failure for end in self.of("cancelled"))

    @property
    def is_in_kubernetes(self) -> bool:
        return (
            "pod" in self.launchers or bool(self.members & self.nodes_of_pods)
        ) and "slurm" not in self.launchers

    def is_pod(self, host: str) -> bool:
        """In a pod, programs give the pod's name for their host's."""
        if (
            host in self.nodes_of_pods
            or host in self.hosts_read | self.answered
            or not is_name(host)
        ):
            return False
        return self.is_in_kubernetes or bool(
            _POD.search(host) and not self.launchers & {"slurm", "lsf"}
        )

    @property
    def silent_task(self) -> int | None:
        """The one task whose end srun does not report, as when its node has died."""
        ended = {task for item in self.evidence for task in item.tasks}
        if len(ended) < _LEAST_TASKS or max(ended) != len(ended):
            return None
        return min(set(range(len(ended))) - ended)
