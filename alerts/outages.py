"""Tells the failure of a switch from that of one cable, which no single host can do.

When a leaf switch dies, each of its 32 hosts finds that it has lost a port. Paging for each would
send people to 32 sound cables. So links that fall together get one page, MlxSwitchDown if the
surveys name their switch and MlxRailDown if they only share a device name, and their own alerts
are held back.

For example, mlx5_1 drops on n1, n2 and n3 within two minutes, and a minute later one page names
all three. n1 and n2 come back, and n3 does not. Ten minutes after that the outage is over, and n3
gets its own MlxPortDown.

A link goes through these states:
- Lost (mlx:link_lost): a port that it needs is not active, or it dropped in the last five minutes.
- New candidate (mlx:rail_candidate, as="new"): for the first two minutes of being lost.
- Member (mlx:rail_member): enough candidates share its switch (mlx:switch_link) or its device name
(mlx:rail_link). Its own alerts are held back.
- Old candidate (as="old"): a member of the previous round. It stays a member for as long as enough
others do, and until ten minutes after it was last lost.

The rules are evaluated in this order, and the candidates read the members of the previous round.
That loop is how an outage is remembered.

What must always hold:
- One outage is one page, also through restarts of exporters and reboots of its hosts.
- Links that fall minutes apart, or all on one host, are no outage.
- A link that is held back gets its own alert once the outage is over, if it is still bad.
- Hosts that are booting or silent start no outage, and neither do links in a maintenance window.
- A host that an outage has left drained is named in an alert, with the command that clears it.
"""

from alerts import flaps
from alerts.findings import HOST_WINDOWS, NOT_IN_WINDOW, SCRAPED, findings
from alerts.model import AlertRule, Record
from alerts.templates import FLEET_DASHBOARD
from mlx_exporter.catalogue.blame import (
    OUTAGE_HOSTS,
    OUTAGE_LINKS_ACROSS_SWITCHES,
    TOGETHER_SECONDS_IN_RULES,
)

PORT_CHECKS = ("port_down", "no_subnet_manager")
_CRITICAL = 'level="critical"'

LOST_LINKS = [
    Record(
        "mlx:exporter_unsettled:info",
        comment="Hosts that are away or have just booted. Their ports may still be coming up.",
        expr="mlx:exporter_absent:info or mlx_host_booting == 1",
    ),
    Record(
        "mlx:link_drops:increase5m",
        comment="A port and its netdev both count the same drops.",
        expr="max without (port, netdev) (mlx_link_recent_drops)",
    ),
    Record(
        "mlx:port_dropped:timestamp",
        comment="""
            Since when a needed port is not active. It is not carried through a silence, so hosts
            that shut down together are no outage.
        """,
        expr=findings(
            PORT_CHECKS, f'needed="true", {NOT_IN_WINDOW}', keep=("device", "port"), series=SCRAPED
        ),
    ),
    Record(
        "mlx:link_lost:info",
        comment="Devices that have such a port, or a recent drop.",
        expr="""
            group without (port) (mlx:port_dropped:timestamp or mlx:link_drops:increase5m)
            unless on (job, instance) mlx:exporter_unsettled:info
        """,
    ),
    Record(
        "mlx:device_trouble:info",
        comment="""
            Devices whose own state or counters confirm the errors in a log. A lost port does so for
            40 minutes, and a drop for ten.
        """,
        expr=f"""
            group without (port) (
              mlx:port_dropped:timestamp > time() - 2400
              or last_over_time(mlx:link_drops:increase5m[5m])
              or {findings(["link_damaged", "link_errors"], 'level!="info"', keep=["device"])}
            )
            unless on (job, instance) mlx:exporter_unsettled:info
        """,
    ),
]

OUTAGES: list[Record | AlertRule] = [
    Record(
        "mlx:lost_neighbor:info",
        comment="""
            The switches of exactly the links that fell. One member of a bond, or one port of a
            device, can fall alone.
        """,
        expr="""
            group by (job, instance, device, switch_id) (
              mlx:device_neighbor:info{netdev=""} and on (job, instance, device, port) (
                mlx:port_dropped:timestamp or mlx_link_recent_drops
              )
              or mlx:device_neighbor:info{netdev=""}
                and on (job, instance, device) mlx_link_recent_drops{port=""}
              or mlx:device_neighbor:info{netdev!=""} and on (job, instance, device, netdev) (
                mlx_link_recent_drops or mlx_netdev_up == 0
              )
            )
        """,
    ),
    Record(
        "mlx:rail_candidate:info",
        comment="""
            New and old candidates. A link that has been a member for 90 s stays one through its
            host's reboot, and for ten minutes after it is back, while its peers' errors are still
            recent. So nothing pages once the switch is back.
        """,
        expr=f"""
            label_replace(
              mlx:link_lost:info unless last_over_time(mlx:link_lost:info[3m] offset {TOGETHER_SECONDS_IN_RULES}s),
              "as", "new", "", ""
            )
            or
            label_replace(
              mlx:rail_member:info and (
                mlx:link_lost:info
                or mlx:rail_member:info offset 90s and (
                  last_over_time(mlx:link_lost:info[10m])
                  or last_over_time(mlx:link_lost:info[1h])
                    and on (job, instance) mlx:exporter_unsettled:info
                )
              ),
              "as", "old", "", ""
            )
        """,
    ),
    Record(
        "mlx:switch_candidate:info",
        comment="""
            The candidates whose switch is known. Links that fall after their rail has paged, which
            is a minute after it was found, join that page instead.
        """,
        expr="""
            label_replace(
              mlx:lost_neighbor:info and on (job, instance, device) mlx:rail_candidate:info{as="new"}
              unless on (job, device) (
                mlx:rail_link:info
                and on (job, instance, device) mlx:rail_candidate:info{as="new"}
                and on (job, device) mlx:rail_link:info offset 1m
              ),
              "as", "new", "", ""
            )
            or
            label_replace(
              mlx:switch_link:info and on (job, instance, device) mlx:rail_candidate:info{as="old"},
              "as", "old", "", ""
            )
        """,
    ),
    Record(
        "mlx:switch_fallen:info",
        comment="""
            The candidates of switches that have enough of them. One host's links are its own
            problem, even if another host loses a link at the same time.
        """,
        expr=flaps.of_fallen_switches("mlx:switch_candidate:info", "job, switch_id, as"),
    ),
    Record(
        "mlx:switch_link:info",
        comment="""
            The links of a failed switch. A link whose switch is not known goes with those of its
            device name that fell at the same time.
        """,
        expr="""
            group by (job, instance, device, switch_id) (
              mlx:switch_fallen:info
              or
              (mlx:rail_candidate:info{as="new"} unless on (job, instance, device) mlx:lost_neighbor:info)
              * on (job, device) group_left (switch_id) topk by (job, device) (
                1, count by (job, device, switch_id) (mlx:switch_fallen:info{as="new"})
              )
            )
        """,
    ),
    Record(
        "mlx:switchless_candidate:info",
        comment="The candidates that no failed switch explains.",
        expr="""
            (
              mlx:rail_candidate:info{as="new"}
              or mlx:rail_candidate:info{as="old"} and ignoring (as) mlx:rail_link:info
            )
            unless on (job, instance, device) mlx:switch_link:info
        """,
    ),
    Record(
        "mlx:rail_link:info",
        comment="""
            The links of a failed rail: one device name on enough hosts. The last term counts how
            many of them could share a switch, which is all but those known to be on another. Many
            links are an outage wherever they lead.
        """,
        expr=f"""
            group without (as) (
              mlx:switchless_candidate:info
              and on (job, device, as) count by (job, device, as) (mlx:switchless_candidate:info) >= {OUTAGE_HOSTS}
              unless on (job, device, as) (
                (count by (job, device, as) (mlx:switchless_candidate:info{{as="new"}}) < {OUTAGE_LINKS_ACROSS_SWITCHES})
                - count by (job, device, as) (
                  mlx:switchless_candidate:info and on (job, instance, device) mlx:lost_neighbor:info
                )
                + on (job, device) group_left () max by (job, device) (
                  count by (job, device, switch_id) (
                    mlx:lost_neighbor:info and on (job, instance, device) mlx:switchless_candidate:info{{as="new"}}
                  )
                )
                < {OUTAGE_HOSTS}
              )
            )
        """,
    ),
    Record(
        "mlx:rail_member:info",
        comment="The links of a failed switch or rail. Their own alerts are held back.",
        expr="""
            mlx:rail_link:info
            or group without (as) (mlx:rail_candidate:info and on (job, instance, device) mlx:switch_link:info)
        """,
    ),
    *flaps.RECORDS,
    Record(
        "mlx:outage_clearable:info",
        comment="""
            Links that an outage may have left with a finding, and that have no fault of their own
            which the command in its alert would clear as well.
        """,
        expr=f"""
            mlx:rail_member:info unless {flaps.FLAPPING}
            or group without () (mlx:flaps_excused:timestamp)
        """,
    ),
    Record(
        "mlx:outage_held:info",
        comment="Links whose outage is over, and whose own alert it still holds back.",
        expr=f"""
            group without () (
              mlx:flaps_excused:timestamp
              or {findings(["link_damaged"], _CRITICAL, keep=["device"])}
                and last_over_time(mlx:rail_member:info[1h])
            )
            unless mlx:rail_member:info
        """,
    ),
    Record(
        "mlx:maintenance:info",
        comment="""
            Hosts whose timeouts, and those of their peers, are explained by maintenance: of the
            whole host, or of a link that was down in the last ten minutes.
        """,
        expr=f"""
            group by (job, instance) (
              last_over_time({HOST_WINDOWS}[10m])
              or last_over_time({SCRAPED}{{maintenance="true", level!="info"}}[10m])
            )
        """,
    ),
    Record(
        "mlx:link_paged:info",
        comment="""
            Hosts that have a page about their link, or need none. It holds back the pages that rest
            on logs.
        """,
        expr=f"""
            group without (device) (
              mlx:rail_member:info
              or mlx:link_flapping:info
              or mlx:flaps_undecided:info
              or {findings(["link_damaged"], _CRITICAL, keep=[])}
            )
            or on (job, instance) mlx:maintenance:info
        """,
    ),
    Record(
        "mlx:link_trouble:info",
        comment="""
            The hosts of mlx:device_trouble. Another group pages on it, and can run between any two
            rules of this one. So it comes after mlx:link_paged, which holds those pages back.
        """,
        expr="group without (device) (mlx:device_trouble:info)",
    ),
    AlertRule(
        "MlxSwitchDown",
        "critical",
        "fabric",
        comment="The wait, here and for a rail, is for hosts that are shutting down together.",
        expr="count by (job, switch_id) (mlx:switch_link:info)",
        wait="1m",
        summary="""
            Switch {switch_name} lost {{ $value }} links together
            {{- $links := printf "mlx:switch_link:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}
            {jobs_of_links}
        """,
        description="""
            Its id is {{ $labels.switch_id {filter} }}. Drain none of the hosts. Their own alerts
            are held back. They are
            {{- $links := printf "mlx:switch_link:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}
            {hosts_of_links}. Check the switch's power and log. On InfiniBand, see if it answers:
            `sudo ibswitches`. Its hosts return by themselves, unless it restarted several times.
            Then clear them once it is back:
            {{- $links = printf "mlx:outage_clearable:info and on (instance, device) %s" $links }}
            {clear_outage}.
        """,
        dashboard=FLEET_DASHBOARD,
    ),
    AlertRule(
        "MlxRailDown",
        "critical",
        "fabric",
        expr="count by (job, device) (mlx:rail_link:info)",
        wait="1m",
        summary="""
            Rail {device} dropped on {{ $value }} hosts together
            {{- $links := printf "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }}
            {{- $lost := printf "mlx:lost_neighbor:info and on (instance, device) %s" $links }}
            {{- $switches := printf "group by (switch_name) (mlx:device_neighbor:info and on (instance, device, switch_id) (%s))" $lost }}
            {{- range $n, $switch := query $switches | sortByLabel "switch_name" }}
            {{- if lt $n 3 }}, some on {{ $switch.Labels.switch_name {filter} }}
            {{- else if eq $n 3 }}, and more{{ end }}{{ end }}
            {jobs_of_links}
        """,
        description="""
            They probably share a switch, so drain none of them. Their own alerts are held back.
            They are
            {{- $links := printf "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }}
            {hosts_of_links}. Find the switch, and read its log: `sudo iblinkinfo`, or `lldpctl`
            for RoCE. The hosts return by themselves, unless it restarted several times. Then clear
            them once it is back:
            {{- $links = printf "mlx:outage_clearable:info and on (instance, device) %s" $links }}
            {clear_outage}.
        """,
        dashboard=FLEET_DASHBOARD,
    ),
    AlertRule(
        "MlxOutageKeepsHostsOut",
        "warning",
        "fabric",
        comment="One alert for each switch, and for each device name whose switch is not known.",
        expr="""
            count by (job, switch_id) (
              mlx:device_neighbor:info and on (job, instance, device) mlx:outage_held:info
            )
            or count by (job, device) (
              mlx:outage_held:info unless on (job, instance, device) mlx:device_neighbor:info
            )
        """,
        summary="""
            {{ $value }} links that fell with
            {{- if $labels.switch_id }} switch {switch_name}{{ else }} rail {device}{{ end }}
            keep their hosts out
        """,
        description="""
            A host cannot tell a switch's restarts from a bad cable, so these stay drained. No
            cable needs a repair. If the switch is sound again, clear them:
            {{- $links := printf "mlx:outage_held:info{job=%q,device=%q} unless on (instance, device) mlx:device_neighbor:info" $labels.job $labels.device }}
            {{- if $labels.switch_id }}
            {{- $links = printf "mlx:outage_held:info and on (job, instance, device) mlx:device_neighbor:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }}{{ end }}
            {clear_outage}.
        """,
        dashboard=FLEET_DASHBOARD,
    ),
]
