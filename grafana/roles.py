"""PromQL that adds the label `role`: who is suspected, and who only suffers. The rules decide.

Tables sort by it, which puts "suspect" before "unknown" and "victim" last.
"""

from grafana.queries import RAIL_MEMBERS, labelled, of

_HOST = "instance, origin_host"
# Whichever hosts are chosen, the cause of their errors may be any other.
_MEMBERS = 'mlx:rail_member:info{job=~"$job"}'
_SUSPECTS = 'mlx:cqe_suspect:hosts{job=~"$job"}'
_VICTIMS = 'mlx:cqe_victim:info{job=~"$job"}'
_CHOSEN = f"and on (instance) last_over_time({of('mlx_exporter_build_info')}[$__range])"

SUSPECTS = (
    f"max by (instance) ({of('mlx:cqe_suspect:hosts')} unless on (job, instance) {RAIL_MEMBERS})"
)


def _role(series: str, by: str, text: str, cause: str) -> str:
    return f'group by ({by}, role) (label_replace({series}, "role", "{text}", "{cause}", "(.*)"))'


def _of_outage(members: str, by: str = "instance") -> str:
    """The rules make members of a switch's hosts too, so the words fit both."""
    return _role(members, by, "victim of outage on $1", "device")


def _one_each(by: str, roles: str) -> str:
    """A join fails on a host with two causes."""
    return f"topk by ({by}) (1, {roles})"


def _victims(members: str, victims: str) -> str:
    """Whoever times out on a host in an outage is a victim of the outage, and not of that host."""
    rail = _one_each("instance", _of_outage(members))
    accused = f'label_replace({rail}, "suspect", "$1", "instance", "(.*)")'
    return f" or on ({_HOST}) ".join(
        (
            _of_outage(members),
            f"group by ({_HOST}, role) ({victims} * on (suspect) group_left (role) {accused})",
            _role(victims, _HOST, "victim of $1", "suspect"),
        )
    )


VICTIMS = f"({_victims(_MEMBERS, _VICTIMS)}) {_CHOSEN}"

# Errors stay on a dashboard for its whole time range, long after the rules have let go of them.
_PAST_MEMBERS, _PAST_SUSPECTS, _PAST_VICTIMS = (
    f"last_over_time({series}[$__range])" for series in (_MEMBERS, _SUSPECTS, _VICTIMS)
)
# A rail's outage that is over excuses nobody who is a suspect now.
_BLAMED = (
    f"({_PAST_SUSPECTS} unless on (instance) {_PAST_MEMBERS} "
    f"or {_SUSPECTS} unless on (instance) {_MEMBERS})"
)
_BOTH = f"{_PAST_VICTIMS} and on ({_HOST}) {_BLAMED}"
# The first that fits a host is its role.
ROLES = _one_each(
    _HOST,
    f" or on ({_HOST}) ".join(
        (
            _role(_BOTH, _HOST, "suspect, or victim of $1", "suspect"),
            _role(_BLAMED, _HOST, "suspect", "instance"),
            _victims(_PAST_MEMBERS, _PAST_VICTIMS),
        )
    ),
)
CHOSEN_ROLES = f"{ROLES} {_CHOSEN}"
# A central source knows a rail's members by their names. Most addresses are GIDs, with colons.
_NAMES = 'last_over_time(mlx_host_address_info{job=~"$job", address!~".*:.*"}[$__range])'
_NAMED_MEMBERS = _one_each(
    "origin_host",
    f"label_replace({_NAMES} * on (instance) group_left (role) "
    f'{_one_each("instance", _of_outage(_PAST_MEMBERS))}, "origin_host", "$1", "address", "(.*)")',
)


def _or_unknown(expr: str, *joins: str) -> str:
    marked = [f"{expr} * {join}" for join in joins]
    return f"({' or ignoring (role) '.join([*marked, labelled(expr, role='unknown')])})"


def errors_with_role(errors: str) -> str:
    """Another's fault explains only timeouts, so a victim's other errors stay its own."""
    timeouts = "retry_exc_err"
    return _or_unknown(
        errors,
        f"on ({_HOST}, status) group_left (role) {labelled(ROLES, status=timeouts)}",
        f"on (origin_host, status) group_left (role) {labelled(_NAMED_MEMBERS, status=timeouts)}",
    )


def hosts_with_role(hosts: str) -> str:
    return _or_unknown(hosts, f"on ({_HOST}) group_left (role) {ROLES}")


def devices_with_role(devices: str) -> str:
    """Marks only the devices that are in an outage now."""
    members = _of_outage(RAIL_MEMBERS, "instance, device")
    marked = f"{devices} * on (instance, device) group_left (role) {members}"
    return f"({marked} or ignoring (role) {devices})"
