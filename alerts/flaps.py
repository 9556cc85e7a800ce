"""Tells a flapping link from one whose switch restarted several times.

To its host the two look the same, and the finding lasts until someone clears it. If the rules saw
the restarts, the link was a member of an outage when it turned critical. If Prometheus was not
running then, the times that the exporters remember show the same: the link's first drop and its
last one both came together with those of other links, and it has hardly dropped more often.

What must always hold:
- A link that flaps by itself pages at once, unless its host's first scrape already shows that.
- A link that other hosts may yet excuse waits a minute, in which all of them are scraped.
"""

from alerts.findings import CARRIED, SCRAPED, findings
from alerts.model import Record
from mlx_exporter.catalogue.blame import (
    OUTAGE_HOSTS,
    OUTAGE_HOSTS_WITH_SEVERAL_LINKS,
    OUTAGE_LINKS_ACROSS_SWITCHES,
    TOGETHER_SECONDS_IN_RULES,
)

FLAPPING = findings(["link_flapping"], 'level!="info"', keep=["device"])
_CRITICAL = findings(["link_flapping"], 'level="critical"', keep=["device"])
_TIMES, _COUNTS = "mlx_link_drop_timestamp_seconds", "mlx_link_remembered_drops"
_LINK = "job, instance, device, port, netdev"
_OF_SWITCH, _OF_RAIL = "job, switch_id, drop, window", "job, device, drop, window"
_WINDOWS = "\n  or ".join(
    f'count_values without () ("window", floor({_TIMES} / 60) + {minutes})'
    for minutes in range(TOGETHER_SECONDS_IN_RULES // 60 + 1)
)


def _hosts(labels: str, links: str) -> str:
    return f"count by ({labels}) (group by ({labels}, instance) ({links}))"


def of_fallen_switches(links: str, labels: str) -> str:
    """The links whose group, by `labels`, is large enough to be an outage of its switch."""
    return f"""
            {links} and on ({labels}) (
              {_hosts(labels, links)} >= {OUTAGE_HOSTS}
              or count by ({labels}) (
                count by ({labels}, instance) ({links}) >= 2
              ) >= {OUTAGE_HOSTS_WITH_SEVERAL_LINKS}
            )
    """


def _no_more_than_others(labels: str, links: str) -> str:
    return f"{links} <= on ({labels}) group_left () 1 + quantile by ({labels}) (0.5, {links})"


def _devices_where(condition: str) -> str:
    """Each link of the device must meet it, so that one port cannot excuse another."""
    return f"({_COUNTS} unless on (job, instance, device) ({_COUNTS} unless on ({_LINK}) ({condition})))"


_FIRST, _LAST = (f'mlx:drop_shared:drops{{drop="{drop}"}}' for drop in ("first", "last"))

RECORDS = [
    Record(
        "mlx:drop_window:drops",
        comment="""
            The first and the last drop of each link, once for each window of three minutes that
            holds it. Drops that came together then share a label. The value is how often the link dropped.
        """,
        expr=f"(\n  {_WINDOWS}\n)\n* ignoring (drop, window) group_left () {_COUNTS}",
    ),
    Record(
        "mlx:drop_with_switch:drops",
        comment="Those that enough links to one switch share.",
        expr=of_fallen_switches('mlx:drop_window:drops{switch_id!=""}', _OF_SWITCH),
    ),
    Record(
        "mlx:drop_with_rail:drops",
        comment="""
            The others, if enough links of one device name share them. That takes more hosts if
            the switches of all are known.
        """,
        expr=f"""
            (mlx:drop_window:drops unless mlx:drop_with_switch:drops) and on ({_OF_RAIL}) (
              {_hosts(_OF_RAIL, "mlx:drop_window:drops")} >= {OUTAGE_HOSTS}
                and on ({_OF_RAIL}) mlx:drop_window:drops{{switch_id=""}}
              or {_hosts(_OF_RAIL, "mlx:drop_window:drops unless mlx:drop_with_switch:drops")}
                >= {OUTAGE_LINKS_ACROSS_SWITCHES}
            )
        """,
    ),
    Record(
        "mlx:drop_shared:drops",
        comment="Both kinds, without the links that dropped more often than the others.",
        expr=f"""
            max without (window) (
              {_no_more_than_others(_OF_SWITCH, "mlx:drop_with_switch:drops")}
              or {_no_more_than_others(_OF_RAIL, "mlx:drop_with_rail:drops")}
            )
        """,
    ),
    Record(
        "mlx:flaps_excused:timestamp",
        comment="""
            Links that count as flapping only because their switch restarted several times. The rule
            reads itself, since the other links may be cleared first. Its value is the time of the
            round. A flapping link is:
            - Excused, from when it is critical as a member of an outage, or shares its first and last drops.
            - Still excused after the outage, also once it has gone quiet, until it drops by itself.
            - Not excused if it has paged for a minute already, or drops more often than the other members.
        """,
        expr=f"""
            time() * group without () (
              {_CRITICAL} and mlx:rail_member:info
              or {FLAPPING} and on (job, instance, device) (
                {_devices_where(f"{_FIRST} and on ({_LINK}) {_LAST}")}
                or last_over_time(mlx:flaps_excused:timestamp[12h]) unless on (job, instance, device) (
                  (
                    mlx:link_drops:increase5m
                    or last_over_time({_TIMES}{{drop="last"}}[1h]) > on (job, instance, device) group_left ()
                      max by (job, instance, device) (last_over_time(mlx:flaps_excused:timestamp[12h]))
                  )
                  unless on (job, instance, device) mlx:rail_member:info
                )
              )
            )
            unless (mlx:link_flapping:info and mlx:link_flapping:info offset 1m)
            unless mlx:link_drops:increase5m > on (job, device) group_left ()
              1 + quantile by (job, device) (0.5, mlx:link_drops:increase5m and mlx:rail_member:info)
        """,
    ),
    Record(
        "mlx:flaps_undecided:info",
        comment="""
            Flapping links that hosts which are yet to be scraped may excuse. For a minute, these are:
            - A link that shares its first drop with others, and has just dropped again.
            - A link whose finding came with its host's first scrape in two minutes, and is new.
        """,
        expr=f"""
            group without () (
              {FLAPPING} and on (job, instance, device) (
                {_devices_where(_FIRST)}
                  and on ({_LINK}) {_TIMES}{{drop="last"}} > time() - 60
                or count_over_time({SCRAPED}{{check="link_flapping"}}[1m])
                  >= on (job, instance) group_left () max by (job, instance) (count_over_time(mlx_host_booting[2m]))
                  unless {CARRIED}{{check="link_flapping"}} offset 1m
              )
            )
            unless (mlx:flaps_excused:timestamp or mlx:link_flapping:info)
        """,
    ),
    Record(
        "mlx:link_flapping:info",
        comment="Links that flap by their own fault.",
        expr=f"""
            {_CRITICAL}
            unless (mlx:flaps_excused:timestamp or mlx:flaps_undecided:info)
        """,
    ),
]
