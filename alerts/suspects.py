"""Finds the host that others' errors point to, and tells it from its victims.

A dead host cannot report its own death, but its peers log timeouts that name its address.
For example, n1 and n3 both log retry_exc_err with the address of n2, which no longer answers
scrapes. One page says that n2 is down, and the timeouts of n1 and n3 raise nothing.

A host is accused once another blames it, and a suspect once there are enough accusers or its own
state confirms one. A suspect is then dead, failing, or merely suspected. Its accusers are victims.

What must always hold: a log alone never pages for a live host after one crash, and a fault that
has a page about its link gets no second page from here.
"""

from alerts.batch_hosts import NAMED, merged, unless_named
from alerts.findings import HOST_WINDOWS, SCRAPED
from alerts.model import AlertRule, Record
from alerts.templates import ERRORS_DASHBOARD
from mlx_exporter.catalogue.blame import ACCUSERS

_PEERS = "mlx_cqe_peer_last_error_timestamp_seconds"


def _each_accuser_once(series: str, blamed: str) -> str:
    """A host's own exporter and central sources can all read its log. Its own series is kept."""
    return f"""(
                {series}{{origin_host=""}}
                or topk by ({blamed}, origin_host) (1, {series}{{origin_host!=""}})
                unless on ({blamed}, origin_host) label_replace(
                  {series}{{origin_host=""}} * on (job, instance) group_left (short_name)
                    topk by (job, instance) (1, mlx_host_name_info),
                  "origin_host", "$1", "short_name", "(.+)"
                )
              )"""


RULES: list[Record | AlertRule] = [
    Record(
        "mlx:cqe_peer_error:timestamp",
        comment="The addresses that each host has blamed in the last ten minutes.",
        expr=merged(
            "max",
            f"{_PEERS} > time() - 600\n{unless_named(_PEERS)}",
            f'{NAMED}{{peer!=""}} > time() - 600',
        ),
    ),
    Record(
        "mlx:blamed_address:info",
        comment="""
            Which host has each address that was blamed in the last ten minutes. The rule reads itself,
            because a dead host no longer says which addresses are its own. An address is:
            - Known, if its host has claimed it in the last 30 minutes.
            - Remembered, for as long as it is blamed without a break and its host does not answer.
            - Forgotten, once nobody blames it.
        """,
        expr="""
            label_replace(
              (
                last_over_time(mlx_host_address_info[30m])
                or (group without (peer) (mlx:blamed_address:info) unless on (job, instance) up == 1)
              )
              and on (address) label_replace(mlx:cqe_peer_error:timestamp, "address", "$1", "peer", "(.+)"),
              "peer", "$1", "address", "(.+)"
            )
        """,
    ),
    Record(
        "mlx:cqe_blame:timestamp",
        comment="""
            One series for each host and the instance that it blames, by however many addresses. An
            address that several instances claim identifies nobody, and no host blames itself.
        """,
        expr="""
            max without (peer) (
              (mlx:cqe_peer_error:timestamp unless on (instance, origin_host, peer) mlx:blamed_address:info)
              * on (peer) group_left (suspect)
              group by (peer, suspect) (
                label_replace(mlx:blamed_address:info, "suspect", "$1", "instance", "(.+)")
                and on (peer) count by (peer) (group by (peer, instance) (mlx:blamed_address:info)) == 1
              )
            )
        """,
    ),
    Record(
        "mlx:cqe_blame:info",
        expr="group without () (mlx:cqe_blame:timestamp)",
    ),
    Record(
        "mlx:cqe_accused:hosts",
        comment="How many hosts blame each instance. It has the labels of the accused.",
        expr=f"""
            group without (address, peer) (mlx:blamed_address:info)
            * on (instance) group_left ()
            label_replace(
              count by (suspect) (group by (suspect, instance, origin_host) {_each_accuser_once("mlx:cqe_blame:info", "suspect")}),
              "instance", "$1", "suspect", "(.+)"
            )
        """,
    ),
    Record(
        "mlx:cqe_silent_peer:hosts",
        comment="""
            Accused hosts that do not answer scrapes. One that answered for two more minutes after
            the error was only restarted.
        """,
        expr="""
            mlx:cqe_accused:hosts
            unless on (job, instance) up == 1
            unless on (instance) mlx:exporter_lost:timestamp - 120 > on (instance) group_left ()
              label_replace(max by (suspect) (mlx:cqe_blame:timestamp), "instance", "$1", "suspect", "(.+)")
        """,
    ),
    Record(
        "mlx:cqe_suspect:hosts",
        comment="One accuser is enough if the host is silent, or its link has a page.",
        expr=f"""
            mlx:cqe_accused:hosts >= {ACCUSERS}
            or mlx:cqe_silent_peer:hosts
            or (mlx:cqe_accused:hosts and on (job, instance) mlx:link_paged:info)
        """,
    ),
    Record(
        "mlx:cqe_dead_peer:hosts",
        comment="""
            Suspects that are unreachable. The rule reads itself, because the victims soon go quiet. A
            host enters and leaves in one of two ways:
            - It is silent. It stays until it answers a scrape again.
            - It has lost a port that has no page yet, and has not dropped in the last 90 s, which could be
            the start of flapping. It stays until its ports are back, or its link has a page.
        """,
        expr=f"""
            mlx:cqe_silent_peer:hosts
            or (mlx:cqe_dead_peer:hosts and on (job, instance) up == 0)
            or (
              (
                mlx:cqe_suspect:hosts
                  and on (job, instance) (
                    mlx:link_lost:info and on (job, instance, device) {SCRAPED}{{needed="true", level="warning"}}
                  )
                  unless on (job, instance) (
                    mlx:link_drops:increase5m
                    unless mlx:link_drops:increase5m <= mlx:link_drops:increase5m offset 90s
                  )
                or mlx:cqe_dead_peer:hosts and on (job, instance) mlx:port_dropped:timestamp
              )
              unless on (job, instance) mlx:link_paged:info
            )
        """,
    ),
    Record(
        "mlx:cqe_victim:info",
        comment="""
            Hosts that blame a suspect, or whose link is in an outage or in maintenance. With the status as a label, a
            join holds back only their timeouts, and not their other errors.
        """,
        expr="""
            mlx:cqe_blame:info
            and on (suspect) label_replace(mlx:cqe_suspect:hosts, "suspect", "$1", "instance", "(.+)")
            or
            group without (device) (
              label_replace(mlx:rail_member:info, "suspect", "rail $1", "device", "(.+)")
            )
            or label_replace(mlx:maintenance:info, "suspect", "maintenance", "", "")
        """,
        labels={"status": "retry_exc_err"},
    ),
    Record(
        "mlx:cqe_dead_peer_victim:info",
        comment="The victims whose suspect already has a page.",
        expr="""
            mlx:cqe_victim:info
            and on (suspect) label_replace(
              mlx:cqe_dead_peer:hosts or mlx:link_paged:info, "suspect", "$1", "instance", "(.+)"
            )
        """,
    ),
    Record(
        "mlx:cqe_live_suspect:hosts",
        comment="""
            Suspects that no page explains. The victims of a dead host exit, and are then blamed by
            their own peers, so they are left out.
        """,
        expr="""
            mlx:cqe_suspect:hosts
            unless on (instance) (
              mlx:cqe_dead_peer:hosts or mlx:link_paged:info or mlx:cqe_dead_peer_victim:info{origin_host=""}
            )
        """,
    ),
    AlertRule(
        "MlxCqePeerDown",
        "critical",
        "fabric",
        expr=f"mlx:cqe_dead_peer:hosts unless on (job, instance) {HOST_WINDOWS}",
        summary="""
            {{ $devices := printf "mlx:port_dropped:timestamp{instance=%q}" $labels.instance -}}
            {instance}
            {{- with query $devices }} has lost{{ range . | sortByLabel "device" }} {{ . | label "device" }}{{ end }}
            {{- else }} is down{{ end }}, and its peers' RDMA requests fail{facts_of_devices}
        """,
        description="""
            {{ $value }} of its peers got no acknowledgement from it, and it no longer answers
            scrapes or has lost a port. Their own alerts are held back. See if it is alive,
            then run {doctor}.
        """,
    ),
    AlertRule(
        "MlxCqePeerSuspect",
        "warning",
        "fabric",
        expr="mlx:cqe_live_suspect:hosts",
        summary="Several hosts blame {instance} for RDMA timeouts",
        description="""
            {{ $value }} hosts got no acknowledgement from {instance}, which is up. A process
            on it may have crashed. Their own alerts are held back. Read its job's log, then
            run {doctor}.
        """,
    ),
    Record(
        "mlx:cqe_failing_peer:hosts",
        comment="""
            Live suspects that deserve a page: their link shows faults, or they were suspects for over
            22 minutes of the last hour. One crash makes a suspect for 10 minutes, so two do not reach that.
            The rule reads itself, so that a page does not end when the link drops again. A host is:
            - Waiting, for five minutes after a drop, in case the link turns out to flap. It also waits for ten
            minutes after MlxCqePeerDown, so that a lost port pages once.
            - Failing, from then on, for as long as the condition holds.
        """,
        expr="""
            mlx:cqe_live_suspect:hosts
            and on (job, instance) (
              count_over_time(mlx:cqe_live_suspect:hosts[1h:1m]) > 22 or mlx:link_trouble:info
            )
            unless on (job, instance) (
              (mlx:link_drops:increase5m or last_over_time(mlx:cqe_dead_peer:hosts[10m]))
              unless on (job, instance) mlx:cqe_failing_peer:hosts
            )
        """,
    ),
    AlertRule(
        "MlxCqePeerFailing",
        "critical",
        "fabric",
        expr="mlx:cqe_failing_peer:hosts",
        summary="""
            {{ $devices := printf "mlx:device_trouble:info{instance=%q}" $labels.instance -}}
            {instance} keeps failing its peers' RDMA requests
            {{- with query $devices }} on{{ range . | sortByLabel "device" }} {{ . | label "device" }}{{ end }}{{ end }}
            {facts_of_devices}
        """,
        description="""
            {{ $value }} hosts got no acknowledgement from {instance}. This lasts or recurs,
            or its link shows faults. Run {doctor}.
        """,
    ),
    AlertRule(
        "MlxCqeUnknownPeer",
        "warning",
        "fabric",
        comment="It keeps no label of the accusers, since any could split the count.",
        expr=f"""
            count by (peer) (
              group by (peer, instance, origin_host) {_each_accuser_once("mlx:cqe_peer_error:timestamp", "peer")}
              unless on (peer) mlx:blamed_address:info
              unless on (instance, origin_host) mlx:cqe_victim:info
            ) >= {ACCUSERS}
        """,
        summary="Several hosts blame {peer} for RDMA timeouts",
        description="""
            {{ $value }} hosts got no acknowledgement from {peer}, an address that no exporter
            has claimed in the last 30 minutes. Find its host: `getent hosts`, or
            `ibnetdiscover` for a LID.
        """,
        dashboard=ERRORS_DASHBOARD,
    ),
]
