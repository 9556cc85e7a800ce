"""The host list of a sweep."""

import re

from mlx_exporter.config.probes import DEFAULT_PORT, split_address
from mlx_exporter.config.values import ConfigError
from mlx_exporter.runtime.hostlists import HOST_LIST, unfold

MAX_HOSTS = 4096

_ENTRY = re.compile(rf"(?:({HOST_LIST})|(\[[0-9a-fA-F]*:[0-9a-fA-F:]*\]))(:\d{{1,5}})?", re.ASCII)
_EXAMPLE = f"write one such as 'gpu[01-16]', or gpu01:{DEFAULT_PORT},gpu02:{DEFAULT_PORT}"


def split_list(text: str) -> list[str]:
    """At commas and blanks, except those between brackets."""
    return re.findall(r"(?:\[[^][]*\]|[^\s,\ufeff])+", text)


def parse_hosts(text: str) -> list[str]:
    """Each host once, as it was given."""
    hosts: dict[tuple[str, int], str] = {}
    for entry in split_list(text):
        for host in _unfolded(entry):
            name, port = split_address(host)
            if not 0 < port < 65536:
                raise ConfigError(f"--hosts: {host} has no valid port; {_EXAMPLE}")
            hosts.setdefault((name.lower(), port), host)
        if len(hosts) > MAX_HOSTS:
            raise ConfigError(f"--hosts: a sweep takes up to {MAX_HOSTS:,} hosts; split the list")
    if len(hosts) < 2:
        raise ConfigError(f"--hosts: a sweep needs two hosts or more; {_EXAMPLE}")
    return list(hosts.values())


def _unfolded(entry: str) -> list[str]:
    if not (match := _ENTRY.fullmatch(entry)):
        raise ConfigError(f"--hosts: {entry!r:.80} is no host or range of hosts; {_EXAMPLE}")
    names, address, port = match.groups("")
    if not (hosts := unfold(names) if names else [address]):
        why = f"runs backwards, is unevenly padded, or has over {MAX_HOSTS:,} hosts"
        raise ConfigError(f"--hosts: the range {entry!r:.80} {why}; {_EXAMPLE}")
    return [host + port for host in hosts]
