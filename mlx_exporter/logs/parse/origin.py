"""Reads which host and process wrote a line from the text before its message.

A line can give a name in three places, from the most certain to the least:

    Jan  5 10:00:00 gpu07 app: ...     A wrapper's field that can only hold a host.
    gpu07:41:48 [3] NCCL WARN ...      The program's own name for its host, or for its container.
    gpu07: ...                         A tag. pdsh and clush write one, but so does any program.

Only the names tell `gpu07: 3f2a1b4c5d6e:41:48` (pdsh and a container) from `worker-0: gpu07:41:48`
(a label and a host). So a tag is the host only if it looks like one, and more so than the program's
own name. Whether or not it is a host, a tag tells the lines of different writers apart.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from mlx_exporter.catalogue.naming import STANDARD_DEVICE

_WRAPPER_REACH = 160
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
# `TIME Epoch 3:`, `TIME trainer ERROR:` and `TIME Loading shards: 40%|` have no host or program.
_LEVEL = "(?:DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL)"
_BAR = r"\s++\d{1,3}%\|"

# One layer of wrapping. The digits in the groups' names only make those names unique.
_WRAPPER = re.compile(
    r"\s*+(?:"
    rf"<\d{{1,3}}>1\s\S++\s(?:(?P<host1>{_HOST})|-)\s\S++\s(?:(?P<pid1>\d{{1,10}})|\S++)\s\S++\s"
    r"(?:-|(?:\[[^\]]*+\])+)"
    r"|<\d{1,3}>"
    r"|\S++\sstd(?:out|err)\s[PF]\s"
    rf"|(?:{_SYSLOG_TIME}|(?:{_SECONDS})(?=\s\S++\s(?:kernel:|[\w./-]++\[\d)))"
    rf"\s++(?P<host2>{_HOST})\s++(?!\d[\d/]*+:|{_LEVEL}:|\S++{_BAR})"
    r"(?:[\w./@()-]++(?:\[(?P<pid2>\d{1,10})\])?:|last\b|$)"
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

# An uptime has six decimals and at most nine digits before them. UCX's Unix time has ten.
_is_of_dmesg = re.compile(r"\[\s*+\d{1,9}\.\d{6}\]|\[\w{3} \w{3} [ \d]\d [\d:]{8} |kern\b").match

# Names of drivers and source files, which can stand where a host's name would. A field that can
# only hold a host is not checked against them.
_CODE = r"(mlx[45]|ib)_.*|.*\.(c|cc|cpp|cu|py|sh)"
_is_code = re.compile(_CODE).fullmatch
# `word: ` is pdsh's prefix, but also how drivers and loggers begin a message.
_is_program = re.compile(
    rf"{_CODE}|trace|debug|info|notice|warn(ing)?|fatal|critical|err|mlx[45]|infiniband|rdma_rxe"
    r"|nvme(t_rdma)?|scsi|iser|isert|(svc|rpc)rdma|beegfs"
    rf"|ib\d+(\.\w+)?|{STANDARD_DEVICE}\w*|rxe|l(net|ustre)|libfabric|pcieport|kernel|srun"
    r"|libibverbs|librdmacm|modprobe|ksmbd|dmar|amd-vi|dmesg|(?-i:Worker)"
    r"|slurm(d|ctld|stepd(-.*)?)?|std(out|err)|[\w.]*(exception|error)|python[\d.]*",
    re.IGNORECASE,
).fullmatch

# What programs number: `worker-0`, `rank3`, `epoch12`, and the same at the end of a pod's name.
_ROLE = (
    r"(?:worker|master|launcher|chief|head|trainer|train|learner|actor|replica|pod|container|server"
    r"|client|job|task|(?:local-?)?rank|proc(?:ess)?|pid|thread|shard|stage|phase|epoch|step|iter"
    r"|batch|run|exp|trial|fold|seed|attempt|cuda|device|(?-i:GPU(?=-?\d$)))-?\d++"
)
# Sites pad the numbers of hosts such as `worker01`, and programs seldom do.
_is_label = re.compile(
    rf"(?!(?:worker|master|head|server|client)-?0\d){_ROLE}|v\d++|v?\d++\.\d++", re.IGNORECASE
).fullmatch
# Docker's ids, pods with a role, and pods with the suffix that Kubernetes draws without vowels.
is_container = re.compile(
    rf"[0-9a-f]{{12}}|localhost|(?:pod|container)-?\d++|.*-{_ROLE}"
    rf"|.*-(?!\d{{5}})[b-df-hj-np-tv-xz24-9]{{5}}"
).fullmatch
_is_machine = re.compile(
    r"(?:node|host|gpu|[dh]gx|compute)(?:-?[a-z]$|[a-z-]*+\d)|^(?:c?n|nid)\d"
).search
_may_be_a_gpu = re.compile(r"gpu-?[0-7]").fullmatch
_has_digit = re.compile(r"\d").search

# A time such as `[2026-12-30T18:00:00.123]` or `18:00:00 [3]` has the shape of `HOST:PID:TID`.
_NO_TIME = r"(?![\d._T-]++:\d\d:\d\d(?!\d))"
# The end of a line that another process left unfinished: `loss 1.25e-05` or `Loading...`.
_LEFT_OVER = r"(?:-?\d++\.\d++(?>(?:e[+-]\d\d)?)(?=[A-Za-z])|[\w-]*+\.{2,}+|[._-]++)?"
# Programs that name their own host. In a container this is not the name that wrappers use. Each
# alternative begins with a character, which `re` rejects quickly, so put a space before the text.
_OWN_NAME = re.compile(
    rf".*(?:[^\w.-](?=[\w.+-]++:\w){_NO_TIME}{_LEFT_OVER}(?P<host4>{_HOST}):"
    r"(?:(?P<pid2>\d{1,10}):\d{1,10}\s\[\d|[US]CM:|CMA:|[0-9a-f]++:\sDTO)"
    rf"|mlx5:\s++(?P<host1>{_HOST}):"
    rf"|\[{_NO_TIME}(?P<host2>{_HOST}):"
    # Open MPI pads its pid to five digits, unlike `[rank:3]`, `[trainer:412]` or `[00:10]`.
    r"(?:(?P<pid1>\d{5,10}(?=\])|\d{1,10}(?=\s*+:))|mpi_rank)"
    rf"|\]\sfrom\s(?P<host3>{_HOST})\sto:)",
    re.ASCII,
)

# The digits of a time that change from line to line. They cannot be part of a name or a pid.
_MINUTES_ON = re.compile(r":(?<=. \d\d:|\dT\d\d:)\d\d:\d\d(?:\.\d{1,9})?(?=[ \]Z+,-])", re.ASCII)
_UPTIME = re.compile(r"\[ *+\d{1,9}\.\d{6}\]", re.ASCII)


class Origin(NamedTuple):
    """Who wrote a line. A field is None if it is unknown, and then agrees with any value.

    The fields named `own` come from the program's text, and the others from wrappers. `name` and
    `short_name` say which host that makes it.
    """

    host: str | None = None
    short_host: str | None = None
    pid: str | None = None
    rank: str | None = None
    own_host: str | None = None
    short_own_host: str | None = None
    own_pid: str | None = None
    # `host` is only a tag.
    is_tag: bool = False

    @property
    def is_label(self) -> bool:
        """Whether `host` is a tag that is not taken for the name of a host."""
        return self.is_tag and not is_a_host(self.host or "", self.short_own_host)

    @property
    def name(self) -> str | None:
        return self.own_host if self.is_label else self.host or self.own_host

    @property
    def short_name(self) -> str | None:
        # Ray's prefix has an address where the program's own has a name.
        is_address = self.short_host is not None and self.short_host.replace(".", "").isdigit()
        if self.is_label or (is_address and self.short_own_host):
            return self.short_own_host
        return self.short_host or self.short_own_host

    def is_of(self, short_host: str) -> bool:
        """Whether a host wrote the line. A host knows its name, however unlike one that looks."""
        if self.is_label and self.short_host == short_host:
            return _likeness(self.short_own_host or "") < _MACHINE
        return self.short_name == short_host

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
        tag, host = (f"{self.host}: ", None) if self.is_tag else ("", self.host)
        return f"{tag}<6>1 - {host or '-'} - {self.pid or '-'} - {data} {rank}"


_MACHINE = 3


def _likeness(short_host: str) -> int:
    """How much a name looks like a host's: `pod-7`, `alpha` or `llama3`, `c017`, `node7`."""
    if is_container(short_host):
        return 0
    if _is_machine(short_host):
        return _MACHINE
    return 2 if sum(map(str.isdigit, short_host)) > 1 else 1


@lru_cache(maxsize=128)
def is_a_host(tag: str, short_own_host: str | None = None) -> bool:
    """Whether a tag names the host of a line, given the name that the program has for it."""
    name = short_name(tag)
    if _is_label(tag) or not (_has_digit(name) or _is_machine(name)):
        return False
    if short_own_host is None or is_container(short_own_host):
        return True
    is_machine = _likeness(name) == _MACHINE and not _may_be_a_gpu(name)
    return is_machine or _likeness(name) > _likeness(short_own_host)


def _differ(one: str | None, other: str | None) -> bool:
    # Older libmlx5 cuts its host name short, and pod names are long.
    return bool(one and other and one[:39] != other[:39])


def short_name(host: str) -> str:
    """A host name without its domain. An IPv4 address stays whole."""
    first = host.partition(".")[0]
    return host if first.isdigit() else first.lower()


def prefix_of(text: str, start: int, end: int) -> str:
    """The text that tells who wrote a message: the line's wrappers, and `text[start:end]`."""
    return text[:end] if start <= _WRAPPER_REACH else f"{text[:_WRAPPER_REACH]} {text[start:end]}"


def origin_of(prefix: str) -> Origin:
    """Who wrote the line that begins with this text."""
    # One writer's lines differ in their times, so with fixed times they share a cached answer.
    return _read_origin(_MINUTES_ON.sub(":00:00", _UPTIME.sub("[0.000000]", prefix)))


@lru_cache(maxsize=2048)
def _read_origin(prefix: str) -> Origin:
    host, pid, rank, is_tag = _read_wrappers(prefix)
    own_host = own_pid = None
    if own := _OWN_NAME.match(f" {prefix}"):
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
        is_tag,
    )


def _read_wrappers(prefix: str) -> tuple[str | None, str | None, str | None, bool]:
    """The host, pid and rank, and whether the host is only a tag."""
    host = pid = rank = None
    position = 0
    in_kernel_log = is_tag = False
    while layer := _WRAPPER.match(prefix, position):
        position = layer.end()
        if tag := layer["tag"]:
            if in_kernel_log or _is_program(tag):
                break
            # In `trainer: gpu07: ` the second tag is the host, and in `gpu07: trainer: ` the first.
            if not host or (is_tag and not is_a_host(host) and is_a_host(tag)):
                host = _name(tag)
                is_tag = bool(host)
            continue
        # `TIME LEVEL module:` and `TIME driver device:` look like syslog's `TIME HOST program:`.
        syslog = layer["host2"]
        is_unsure = bool(syslog) and not (layer["pid2"] or layer[0].endswith(" kernel:"))
        if is_unsure and _is_program(syslog):
            syslog = None
        # The inner name wins: pdsh may have fetched the log from a central log host.
        if named := _name(layer["host1"] or syslog or layer["host3"]):
            # `kubectl logs --timestamps` ends its times in Z, and syslog's files do not.
            host, is_tag = named, is_unsure and layer[0].split()[0].endswith("Z")
        pid = layer["pid1"] or layer["pid2"] or layer["pid3"] or layer["pid4"] or pid
        rank = rank or layer["rank1"] or layer["rank2"] or layer["rank3"]
        if layer["kernel"]:
            # Only pdsh and the like put a tag before dmesg's lines.
            in_kernel_log, is_tag = True, is_tag and not _is_of_dmesg(layer["kernel"])
    return host, pid, rank and str(int(rank)), is_tag


def _name(host: str | None) -> str | None:
    # libmlx5 prints this when it cannot get the name.
    return None if not host or host == "host_unknown" else host.rstrip(".")
