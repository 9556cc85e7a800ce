"""Reads which host and process wrote a line from the text before its message."""

import re
from functools import lru_cache
from typing import NamedTuple

from mlx_exporter.catalogue.naming import STANDARD_DEVICE

_HOST = r"[A-Za-z0-9][\w.-]{0,252}+"
_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_SYSLOG_TIME = (
    rf"[A-Za-z]{{3}}\s++\d{{1,2}}\s++(?:\d{{4}}\s)?{_CLOCK}"
    rf"|\d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
    rf"|[A-Z][a-z]{{2}}\s\d{{4}}-\d\d-\d\d\s{_CLOCK}\s\S{{1,6}}"
)
# The times of journalctl's short-monotonic and short-unix. These look like dmesg's, so they are
# taken as syslog's only if a host and a program follow.
_SECONDS = r"\[\s*+\d++\.\d++\]|\d{10}\.\d{6}"

# One layer of wrapping. The digits in the groups' names only make those names unique.
_WRAPPER = re.compile(
    r"\s*+(?:"
    rf"<\d{{1,3}}>1\s\S++\s(?:(?P<host1>{_HOST})|-)\s\S++\s(?:(?P<pid1>\d{{1,10}})|\S++)\s\S++\s"
    r"(?:-|(?:\[[^\]]*+\])+)"
    r"|<\d{1,3}>"
    r"|\S++\sstd(?:out|err)\s[PF]\s"
    rf"|(?:{_SYSLOG_TIME}|(?:{_SECONDS})(?=\s\S++\s(?:kernel:|[\w./-]++\[\d)))"
    rf"\s++(?P<host2>{_HOST})\s++(?:[\w./@()-]++(?:\[(?P<pid2>\d{{1,10}})\])?:|last\b|$)"
    rf"|\([^\s()]++\spid=(?P<pid3>\d{{1,10}})(?:,\sip=(?P<host3>{_HOST}))?\)"
    r"|\[[^\[\],]{1,64},(?P<rank1>\d{1,7})\]<std\w{3,4}>:"
    r"|\[(?:rank|default)(?P<rank2>\d{1,7})\]:"
    r"|(?P<rank3>\d{1,7}):\s"
    r"|\[\s*+(?P<pid4>[TC]\d{1,10})\]"
    r"|(?P<kernel>\[\s*+\d++\.\d++\]|\[\w{2,4}\.?\s[^\]]{8,30}\d{4}\]|\w{4,8}\s*+:\w{3,6}\s*+:\s)"
    r"|(?P<tag>[A-Za-z0-9][A-Za-z0-9.-]{0,252}+):\s"
    r")",
    re.ASCII,
)

# Names of drivers and source files, which can stand where a host's name would. A field that can
# only hold a host is not checked against them.
_CODE = r"(mlx[45]|ib)_.*|.*\.(c|cc|cpp|cu|py|sh)"
_is_code = re.compile(_CODE).fullmatch
# `word: ` is pdsh's prefix, but also how drivers and loggers begin a message.
_is_tag = re.compile(
    rf"{_CODE}|trace|debug|info|notice|warn(ing)?|fatal|critical|err|mlx[45]|infiniband|rdma_rxe"
    r"|nvme(t_rdma)?|scsi|iser|isert|(svc|rpc)rdma|beegfs"
    rf"|ib\d+(\.\w+)?|{STANDARD_DEVICE}\w*|rxe|l(net|ustre)|libfabric|pcieport|kernel|srun"
    r"|libibverbs|librdmacm|modprobe|ksmbd|dmar|amd-vi|(?-i:Worker)"
    r"|slurm(d|ctld|stepd(-.*)?)?|std(out|err)|[\w.]*(exception|error)|python[\d.]*",
    re.IGNORECASE,
).fullmatch

# A time such as `[2026-12-30T18:00:00.123]` or `18:00:00 [3]` has the shape of `HOST:PID:TID`.
_NO_TIME = r"(?![\d._T-]++:\d\d:\d\d(?!\d))"
# Programs that name their own host. In a container this is not the name that wrappers use.
_OWN_NAME = re.compile(
    rf".*(?:mlx5:\s++(?P<host1>{_HOST}):"
    rf"|\[{_NO_TIME}(?P<host2>{_HOST}):(?:(?P<pid1>\d{{1,10}})\s*+[:\]]|mpi_rank)"
    rf"|\]\sfrom\s(?P<host3>{_HOST})\sto:"
    rf"|(?<![\w.-]){_NO_TIME}(?P<host4>{_HOST}):"
    rf"(?:(?P<pid2>\d{{1,10}}):\d{{1,10}}\s\[\d|[US]CM:|CMA:|[0-9a-f]++:\sDTO))",
    re.ASCII,
)


class Origin(NamedTuple):
    """Who wrote a line. A field is None if it is unknown, and then agrees with any value.

    The fields named `own` come from the program's text, and the others from wrappers.
    """

    host: str | None = None
    short_host: str | None = None
    pid: str | None = None
    rank: str | None = None
    own_host: str | None = None
    short_own_host: str | None = None
    own_pid: str | None = None

    @property
    def name(self) -> str | None:
        return self.host or self.own_host

    @property
    def short_name(self) -> str | None:
        # Ray's prefix has an address where the program's own has a name.
        is_address = self.short_host is not None and self.short_host.replace(".", "").isdigit()
        return (is_address and self.short_own_host) or self.short_host or self.short_own_host

    def agrees(self, other: "Origin") -> bool:
        return not (
            (self.short_host and other.short_host and self.short_host != other.short_host)
            or (self.pid and other.pid and self.pid != other.pid)
            or (self.rank and other.rank and self.rank != other.rank)
            or (self.own_pid and other.own_pid and self.own_pid != other.own_pid)
            or _differ(self.short_own_host, other.short_own_host)
        )

    def as_prefix(self, stamp: str = "") -> str:
        """A prefix that gives this origin and a time, for a line taken out of its wrapper."""
        rank = f"[rank{self.rank}]: " if self.rank else ""
        # The time goes in RFC 5424's structured data, because that field may hold spaces.
        data = f"[ {stamp}]" if stamp else "-"
        return f"<6>1 - {self.host or '-'} - {self.pid or '-'} - {data} {rank}"


def _differ(one: str | None, other: str | None) -> bool:
    # Older libmlx5 cuts its host name short, and pod names are long.
    return bool(one and other and one[:39] != other[:39])


def short_name(host: str) -> str:
    """A host name without its domain. An IPv4 address stays whole."""
    first = host.partition(".")[0]
    return host if first.isdigit() else first.lower()


@lru_cache(maxsize=128)
def origin_of(prefix: str) -> Origin:
    host, pid, rank = _read_wrappers(prefix)
    own_host = own_pid = None
    if own := _OWN_NAME.match(prefix):
        unsure = own["host1"] or own["host2"] or ""
        own_host = _name(own["host3"] or own["host4"] or (None if _is_code(unsure) else unsure))
        own_pid = own["pid1"] or own["pid2"]
    return Origin(
        host,
        host and short_name(host),
        pid,
        rank,
        own_host,
        own_host and short_name(own_host),
        own_pid,
    )


def wrapper_host(prefix: str) -> str | None:
    """`origin_of(prefix).short_host`, at a third of the cost."""
    host = _read_wrappers(prefix)[0]
    return host and short_name(host)


def _read_wrappers(prefix: str) -> tuple[str | None, str | None, str | None]:
    host = pid = rank = None
    position = 0
    in_kernel_log = False
    while layer := _WRAPPER.match(prefix, position):
        position = layer.end()
        if tag := layer["tag"]:
            if in_kernel_log or _is_tag(tag):
                break
            host = host or _name(tag)
            continue
        # `TIME LEVEL module:` and `TIME driver device:` look like syslog's `TIME HOST program:`.
        syslog = layer["host2"]
        if syslog and _is_tag(syslog) and not (layer["pid2"] or layer[0].endswith(" kernel:")):
            syslog = None
        # The inner name wins: pdsh may have fetched the log from a central log host.
        host = _name(layer["host1"] or syslog or layer["host3"]) or host
        pid = layer["pid1"] or layer["pid2"] or layer["pid3"] or layer["pid4"] or pid
        rank = rank or layer["rank1"] or layer["rank2"] or layer["rank3"]
        in_kernel_log = in_kernel_log or bool(layer["kernel"])
    return host, pid, rank and str(int(rank))


def _name(host: str | None) -> str | None:
    # libmlx5 prints this when it cannot get the name.
    return None if not host or host == "host_unknown" else host.rstrip(".")
