"""PromQL for how bad things are, by the exporters' findings and the alerts that fire."""

from grafana.queries import DROPPED, PORT_STATES, of

_SWITCHES = f"group by (job, switch_id) ({of('mlx:switch_link:info')})"


def findings(level: str, *matchers: str) -> str:
    return of("mlx_finding_info", f'level=~"{level}"', *matchers)


def host_alerts(severity: str, *matchers: str) -> str:
    return of("ALERTS", _firing(severity), *matchers)


def alerts(severity: str, *, one_host: bool = False) -> str:
    """With those about a switch, rail or address, which have no instance and may have no job."""
    of_no_host = f'ALERTS{{job=~"$job|", instance="", {_firing(severity)}}}'
    if one_host:
        own = f"{of('mlx:rail_link:info')} or {_SWITCHES}"
        of_no_host += f" and on (job, device, switch_id) ({own})"
    return f"({host_alerts(severity)} or {of_no_host})"


def _firing(severity: str) -> str:
    return f'alertname=~"Mlx.*", alertstate="firing", severity=~"{severity}"'


def _judged(level: str, status: int) -> str:
    """Exporters of the previous release have findings, and no status."""
    return f"{of('mlx_health_status')} == {status} or {findings(level)}"


CRITICAL_HOSTS = f"({_judged('critical', 2)} or {host_alerts('critical')})"
WARNED_HOSTS = f"({_judged('warning', 1)} or {host_alerts('warning')})"

NAMED_DEVICE = 'device!~"|unknown|other"'
DEVICE_ALERTS = host_alerts("critical", NAMED_DEVICE, 'origin_host=""')
_REPORTED = f"{findings('critical|warning', NAMED_DEVICE)} or {DEVICE_ALERTS}"
FAULTY_DEVICES = f"({_REPORTED} or {DROPPED})"
# Those and uncabled ports. It reads no history, so a query can afford it many times.
MAYBE_FAULTY = f"{_REPORTED} or {PORT_STATES} < 4"


def worst(*also_warnings: str, one_host: bool = False) -> str:
    """As mlx_health_status. Nothing, rather than 0, if no host's hardware could be read."""
    critical = _judged("critical", 2), alerts("critical", one_host=one_host)
    warning = _judged("warning", 1), alerts("warning", one_host=one_host), *also_warnings
    return (
        f"2 * group({' or '.join(critical)}) or group({' or '.join(warning)}) "
        f"or 0 * group({of('mlx_devices')})"
    )
