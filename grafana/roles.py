"""PromQL for who is blamed, and for the label `role`, which tells a suspect from its victims.

The rules decide the roles. Tables sort by them, which puts "suspect" first, then "unknown", and
"victim" last.
"""

from grafana.queries import EXPORTERS, RAIL_MEMBERS, labelled, on_own_hosts, relabelled, select

BLAMES = "group by (instance, origin_host, peer) ({})".format(
    on_own_hosts(lambda chosen: chosen("mlx_cqe_peer_last_error_timestamp_seconds"), "5m")
)
# A dead host no longer lists its addresses, so look back further than the hour that a blame lasts.
_LOOK_BACK = '{job=~"$job"}[75m]'
_CLAIMS = (
    f"group by (instance, address) (last_over_time(mlx_host_address_info{_LOOK_BACK}) "
    f"and on (address) {relabelled(BLAMES, 'address', '$1', 'peer', '(.*)')})"
)
# The host of each blamed address that only one host claims.
_OWNERS = (
    f"label_replace(label_replace({_CLAIMS} and on (address) count by (address) ({_CLAIMS}) == 1, "
    '"suspect", "$1", "instance", "(.*)"), "peer", "$1", "address", "(.*)")'
)
# One error can name two addresses of a peer, so each accuser is counted once.
_ACCUSERS = (
    "count by (suspect) (group by (suspect, instance, origin_host) "
    f"({BLAMES} * on (peer) group_left (suspect) {_OWNERS}))"
)
_ACCUSERS_BY_HOST = (
    f'sum by (instance) (label_replace({_ACCUSERS}, "instance", "$1", "suspect", "(.*)"))'
)

_HOST = "instance, origin_host"
# Whichever hosts are chosen, the cause of their errors may be any other.
_MEMBERS = 'mlx:rail_member:info{job=~"$job"}'
_SUSPECTS = 'mlx:cqe_suspect:hosts{job=~"$job"}'
_VICTIMS = 'mlx:cqe_victim:info{job=~"$job"}'
_CHOSEN = f"and on (instance) last_over_time({EXPORTERS}[$__range])"

_CHOSEN_SUSPECTS = select("mlx:cqe_suspect:hosts")
SUSPECTS = f"max by (instance) ({_CHOSEN_SUSPECTS} unless on (job, instance) {RAIL_MEMBERS})"


def _role(series: str, by: str, text: str, cause: str) -> str:
    return f'group by ({by}, role) (label_replace({series}, "role", "{text}", "{cause}", "(.*)"))'


def _outage_victims(members: str, by: str = "instance") -> str:
    """The role says `outage`, since `members` has the links of failed switches and rails."""
    return _role(members, by, "victim of outage on $1", "device")


def _one_each(by: str, roles: str) -> str:
    """Keeps one role for each host, since a join fails if a host has two."""
    return f"topk by ({by}) (1, {roles})"


def _victims(members: str, victims: str) -> str:
    """Whoever times out on a host in an outage is a victim of the outage, and not of that host."""
    rail = _one_each("instance", _outage_victims(members))
    accused = f'label_replace({rail}, "suspect", "$1", "instance", "(.*)")'
    return f" or on ({_HOST}) ".join(
        (
            _outage_victims(members),
            f"group by ({_HOST}, role) ({victims} * on (suspect) group_left (role) {accused})",
            _role(victims, _HOST, "victim of $1", "suspect"),
        )
    )


VICTIMS = f"({_victims(_MEMBERS, _VICTIMS)}) {_CHOSEN}"

# Errors stay on a dashboard for its whole time range, long after the rules' series have ended.
_PAST_MEMBERS, _PAST_SUSPECTS, _PAST_VICTIMS = (
    f"last_over_time({series}[$__range])" for series in (_MEMBERS, _SUSPECTS, _VICTIMS)
)
# A member of an outage is no suspect, unless the outage is over and it is a suspect now.
_BLAMED = (
    f"({_PAST_SUSPECTS} unless on (instance) {_PAST_MEMBERS} "
    f"or {_SUSPECTS} unless on (instance) {_MEMBERS})"
)
_SUSPECT_AND_VICTIM = f"{_PAST_VICTIMS} and on ({_HOST}) {_BLAMED}"
# The first that fits a host is its role.
ROLES = _one_each(
    _HOST,
    f" or on ({_HOST}) ".join(
        (
            _role(_SUSPECT_AND_VICTIM, _HOST, "suspect, or victim of $1", "suspect"),
            _role(_BLAMED, _HOST, "suspect", "instance"),
            _victims(_PAST_MEMBERS, _PAST_VICTIMS),
        )
    ),
)
CHOSEN_ROLES = f"{ROLES} {_CHOSEN}"
# A central source names a host in `origin_host`, so members of an outage are also looked up by
# their names. The matcher leaves out GIDs, which are most of the addresses.
_NAMES = 'last_over_time(mlx_host_address_info{job=~"$job", address!~".*:.*"}[$__range])'
_NAMED_MEMBERS = _one_each(
    "origin_host",
    f"label_replace({_NAMES} * on (instance) group_left (role) "
    f"{_one_each('instance', _outage_victims(_PAST_MEMBERS))}, "
    '"origin_host", "$1", "address", "(.*)")',
)


def _or_unknown(expr: str, *joins: str) -> str:
    marked = [f"{expr} * {join}" for join in joins]
    return f"({' or ignoring (role) '.join([*marked, labelled(expr, role='unknown')])})"


def errors_with_role(errors: str) -> str:
    """Only timeouts get a role, since a fault elsewhere does not explain a host's other errors."""
    timeouts = "retry_exc_err"
    return _or_unknown(
        errors,
        f"on ({_HOST}, status) group_left (role) {labelled(ROLES, status=timeouts)}",
        f"on (origin_host, status) group_left (role) {labelled(_NAMED_MEMBERS, status=timeouts)}",
    )


def hosts_with_role(hosts: str) -> str:
    return _or_unknown(hosts, f"on ({_HOST}) group_left (role) {ROLES}")


def accused_with_role() -> str:
    """Each blamed host with its number of accusers. It reads the fleet's addresses only twice."""
    hosts = f"group by (instance) (last_over_time(mlx_exporter_build_info{_LOOK_BACK}))"
    one_each = f"{ROLES} or on ({_HOST}) {labelled(hosts, role='unknown')}"
    return f"{_ACCUSERS_BY_HOST} * on ({_HOST}) group_left (role) ({one_each})"


def devices_with_role(devices: str) -> str:
    """Marks only the devices that are in an outage now."""
    members = _outage_victims(RAIL_MEMBERS, "instance, device")
    marked = f"{devices} * on (instance, device) group_left (role) {members}"
    return f"({marked} or ignoring (role) {devices})"
