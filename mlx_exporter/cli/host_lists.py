"""Lists of exporters on the command line, such as `gpu[01-16]` or `a:19683,b:19684`."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from mlx_exporter.cli.remote import NoAnswerError, Reply, base_url
from mlx_exporter.config.probes import DEFAULT_PORT, split_address
from mlx_exporter.config.values import ConfigError, split_list
from mlx_exporter.health.report import HostReport
from mlx_exporter.runtime.hostlists import HOST_LIST, is_named, unfold

MAX_HOSTS = 4096
# In a list, it stands for each node that Slurm names.
EACH_NODE = "{node}"
EXAMPLE = f"write one such as 'gpu[01-16]', or gpu01:{DEFAULT_PORT},gpu02:{DEFAULT_PORT}"

_PORT_OF = {"http://": 80, "https://": 443}
_ENTRY = re.compile(
    rf"(?P<scheme>(?i:https?)://)?(?:(?P<names>{HOST_LIST})|(?P<ipv6>\[[0-9a-fA-F]*:[0-9a-fA-F:]*\]))"
    rf"(?P<port>:\d{{1,5}})?(?(scheme)(?P<path>(?:/(?>{HOST_LIST}|[\w.-]*))*))",
    re.ASCII,
)


def parse_hosts(
    text: str, flag: str, *, allows_urls: bool = False, most: int = MAX_HOSTS
) -> list[str]:
    """The hosts without duplicates, spelt as they were given. Errors name `flag`."""
    hosts: dict[object, str] = {}
    for entry in split_list(text):
        if not (match := _ENTRY.fullmatch(entry)) or (match["scheme"] and not allows_urls):
            raise ConfigError(f"{flag}: {entry!r:.80} is no host or range of hosts; {EXAMPLE}")
        scheme, names, ipv6, port, path = match.groups("")
        parts = [unfold(names) if names else [ipv6], *map(unfold, path.split("/"))]
        if not all(parts):
            why = f"runs backwards, is unevenly padded, or has over {most:,} hosts"
            raise ConfigError(f"{flag}: the range {entry!r:.80} {why}; {EXAMPLE}")
        for host, *segments in product(*parts):
            name, number = split_address(host + port)
            if not 0 < number < 65536:
                raise ConfigError(f"{flag}: {host}{port} has no valid port; {EXAMPLE}")
            path = "/".join(segments)
            number = number if port or not scheme else _PORT_OF[scheme.lower()]
            hosts.setdefault((name.lower(), number, path), scheme + host + port + path)
            if len(hosts) > most:
                raise ConfigError(f"{flag} takes up to {most:,} hosts; split the list")
    if not hosts:
        raise ConfigError(f"{flag}: the list is empty; {EXAMPLE}")
    return list(hosts.values())


class Target(NamedTuple):
    url: str
    # As it was written, or as Slurm names it.
    given: str
    # Its name or address alone. Where several targets share a server, as a proxy's do, `given`.
    host: str


def targets_of(
    entries: Sequence[str], nodes: Sequence[str], flag: str, most: int = MAX_HOSTS
) -> list[Target]:
    patterns = [entry for entry in entries if EACH_NODE in entry]
    targets = {}
    if not entries or len(patterns) < len(entries):
        listed = ",".join(entry for entry in entries if EACH_NODE not in entry)
        urls = {
            base_url(own): own for own in parse_hosts(listed, flag, allows_urls=True, most=most)
        }
        hosts = {url: split_address(url.split("/")[2]) for url in urls}
        urls_per_server = Counter(hosts.values())
        for url, given in urls.items():
            is_shared = urls_per_server[hosts[url]] > 1
            targets[url] = Target(url, given, given if is_shared else hosts[url][0])
    for pattern, node in product(patterns, nodes):
        for url in map(
            base_url, parse_hosts(pattern.replace(EACH_NODE, node), flag, allows_urls=True)
        ):
            targets[url] = Target(url, node, node)
    return list(targets.values())


def each_host_once(
    targets: Iterable[Target],
    nodes: Container[str],
    ask: Callable[[list[str]], Iterable[Reply[HostReport]]],
) -> Iterator[tuple[Target, Reply[HostReport]]]:
    """The targets' replies, without those of an exporter that answered for a better entry.

    Slurm's name for a node is best, then any other name, then an address. Each of Slurm's `nodes`
    stays a host even if it shares its exporter, since jobs and drains go by that name.

    A report's own host name does not identify an exporter, since machines from one image can share
    it. `ask` takes URLs, and gives their replies in that order.
    """
    ordered = sorted(targets, key=lambda own: (own.host not in nodes, not is_named(own.host), own))
    counted_as: dict[tuple[str, str], set[str]] = {}
    for reply, target in zip(ask([own.url for own in ordered]), ordered, strict=True):
        if not isinstance(report := reply.answer, NoAnswerError) and report.exporter_id:
            hosts = counted_as.setdefault((report.host, report.exporter_id), set())
            if hosts and (target.host in hosts or target.host not in nodes):
                continue
            hosts.add(target.host)
        yield target, reply
