"""What Slurm and the exporters said.

The Epilog asks them as root, and passes this to a process of the job's user. So it holds no
password, and nothing that names another job.
"""

import msgspec
from msgspec.structs import replace

from mlx_exporter.config.values import ConfigError
from mlx_exporter.postmortem.evidence import Evidence, JobRecord
from mlx_exporter.postmortem.gather import JobLogs, Omission
from mlx_exporter.postmortem.names import HostsEntry


class Answers(msgspec.Struct):
    """All but `owner` and `outputs` are as in `JobLogs`."""

    job: JobRecord | None = None
    # The job's user, and the paths that the user chose. A path need not be UTF-8.
    owner: int | None = None
    outputs: list[bytes] = []
    evidence: list[Evidence] = []
    hosts: list[HostsEntry] = []
    answered: set[str] = set()
    omissions: list[Omission] = []

    def add_to(self, logs: JobLogs) -> None:
        logs.job = self.job
        logs.evidence += self.evidence
        logs.hosts += self.hosts
        logs.answered |= self.answered
        logs.omissions += self.omissions

    def packed(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def unpacked(cls, data: bytes) -> "Answers":
        try:
            answers = msgspec.msgpack.decode(data, type=cls)
        except msgspec.MsgspecError:
            raise ConfigError("--read-answers takes what --write-answers printed") from None
        # MessagePack keeps no zone.
        answers.evidence = [
            replace(item, time=item.time and item.time.astimezone()) for item in answers.evidence
        ]
        return answers
