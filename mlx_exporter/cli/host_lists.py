"""Lists of exporters on the command line, such as `gpu[01-16]` or `a:19683,b:19684`."""

import re

from mlx_exporter.config.probes import DEFAULT_PORT, split_address
from mlx_exporter.config.values import ConfigError, split_list
from mlx_exporter.runtime.hostlists import HOST_LIST, unfold

MAX_HOSTS = 4096
EXAMPLE = f"write one such as 'gpu[01-16]', or gpu01:{DEFAULT_PORT},gpu02:{DEFAULT_PORT}"

_ENTRY = re.compile(
    rf"(?P<scheme>(?i:https?)://)?(?:(?P<names>{HOST_LIST})|(?P<ipv6>\[[0-9a-fA-F]*:[0-9a-fA-F:]*\]))"
    r"(?P<port>:\d{1,5})?(?(scheme)(?P<path>/[\w./-]*)?)",
    re.ASCII,
)


def parse_hosts(text: str, flag: str, *, allows_urls: bool = False) -> list[str]:
    """The hosts without duplicates, spelt as they were given. Errors name `flag`."""
    hosts: dict[object, str] = {}
    for entry in split_list(text):
        if not (match := _ENTRY.fullmatch(entry)) or (match["scheme"] and not allows_urls):
            raise ConfigError(f"{flag}: {entry!r:.80} is no host or range of hosts; {EXAMPLE}")
        scheme, names, ipv6, port, path = match.groups("")
        if not (unfolded := unfold(names) if names else [ipv6]):
            why = f"runs backwards, is unevenly padded, or has over {MAX_HOSTS:,} hosts"
            raise ConfigError(f"{flag}: the range {entry!r:.80} {why}; {EXAMPLE}")
        for host in unfolded:
            name, number = split_address(host + port)
            if not 0 < number < 65536:
                raise ConfigError(f"{flag}: {host}{port} has no valid port; {EXAMPLE}")
            hosts.setdefault((name.lower(), number, path), scheme + host + port + path)
        if len(hosts) > MAX_HOSTS:
            raise ConfigError(f"{flag} takes up to {MAX_HOSTS:,} hosts; split the list")
    if not hosts:
        raise ConfigError(f"{flag}: the list is empty; {EXAMPLE}")
    return list(hosts.values())
